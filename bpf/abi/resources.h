/* What BPF tells the worker of the things that threads wait for. Part of records.h.
 *
 * A key is a hash of kernel addresses and numbers. Keys stay in the worker: captures have ids. */
#pragma once

#include <linux/types.h>

/* How a syscall waits, and which of its arguments say for what. The first is a descriptor up to WAITS_IN_URING. */
enum wait_form {
	WAITS_UNKNOWN,
	WAITS_TO_READ,
	WAITS_TO_WRITE,
	WAITS_TO_SYNC,
	WAITS_TO_ACCEPT,
	WAITS_TO_CONNECT,
	WAITS_ON_DESCRIPTOR,
	WAITS_IN_SENDFILE,
	WAITS_IN_SPLICE,
	WAITS_IN_FLOCK,
	WAITS_IN_FCNTL,
	WAITS_IN_EPOLL,
	WAITS_IN_URING,
	WAITS_IN_POLL,
	WAITS_IN_SELECT,
	WAITS_IN_SLEEP,
	WAITS_FOR_SIGNAL,
	WAITS_IN_WAIT4,
	WAITS_IN_WAITID,
	WAITS_IN_VFORK,
	WAITS_IN_SEMOP,
	WAITS_ON_QUEUE,
	WAITS_IN_MSYNC,
	WAITS_IN_SYNC,
	WAITS_IN_RESTART,
};

/* What the worker needs besides the kind to give a resource its name. */
enum resource_form {
	FORM_PLAIN,
	FORM_UNNAMED, /* a pipe that is no FIFO; anonymous memory */
	FORM_PSEUDO,  /* a descriptor with no inode of its own, whose path is its type */
	FORM_URING,
	FORM_POLL_SET, /* of poll or select */
	FORM_UDP,
	FORM_MUTEX,
	FORM_RWSEM,
	FORM_MMAP_LOCK,
	FORM_INODE_LOCK,
	FORM_POSITION_LOCK,
};

/* The worker looks for open files that answer to these keys. The listeners count only if nothing has the first. */
enum end_key {
	END_PEER,
	END_LISTENER,
	END_WILDCARD_LISTENER,
	END_KEY_COUNT,
};

/* The record's data is a path, struct endpoints, or the name of a Unix socket. */
struct resource_facts {
	__u64 key; /* its identity; 0 if nothing is known */
	__u64 end_keys[END_KEY_COUNT];
	__u64 number, amount;
	__u32 period_us;
	__u16 traits; /* enum resource_trait */
	__u8 kind;    /* enum resource_kind */
	__u8 form;    /* enum resource_form */
};

/* IPv4 addresses are mapped into IPv6. Ports are in the host's byte order. */
struct endpoints {
	__u64 local[2], remote[2];
	__u32 local_port, remote_port;
};

/* RECORD_WAIT_FOR, and RECORD_LIMIT, which follows one and has only a resource. */
struct wait_args {
	struct resource_facts resource;
	__s32 fd;
	__u32 unused;
	__u32 action; /* enum wait_action */
	__u32 flags;  /* enum wait_flag */
	__u32 holder_pid, holder_tid;
	char holder_name[16];
};

enum request_sign {
	REQUEST_NONE,
	REQUEST_PENDING,
	REQUEST_POSSIBLE, /* a Unix socket whose peer is an event loop too, and so shows nothing */
};

/* RECORD_CONNECTION: what a look has seen of one connection. */
struct connection_args {
	struct resource_facts resource;
	__u64 loop_key; /* of the RESOURCE_POLL that watches it; 0 if none is known to */
	__s32 fd;
	__u16 flags; /* enum wait_flag; without WAIT_POLLED, a thread is blocked on this socket alone */
	__u8 action;
	__u8 sign;            /* enum request_sign */
	__u32 sent, received; /* segments with data */
	__u64 sent_ago_ns;    /* 0 if unknown */
	__u32 received_ago_ticks;
	__u32 unused;
};

/* RECORD_LOOK_END, after the connections of one look. */
struct look_args {
	__u64 since_last_ns;
};

/* What the iterator `find_ends` writes for each open file that answers to a key in the map "wanted_ends". */
struct found_end {
	__u64 key;
	__u32 pid, unused;
	char name[16];
};

#define MAX_WANTED_ENDS 4096
