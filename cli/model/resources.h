/* What threads wait for besides futexes, and who is at the other end. Part of model.h, which includes it.
 *
 * A resource is one pipe end, socket, file, lock on a file and so on, whichever processes use it. It keeps its address
 * until model_free. Its other ends are looked up beside the recording and arrive some 0.1 s after its first wait, so
 * keep the pointer and read them as late as possible. Captures of older releases have no resources. */
#pragma once

#include "lib/base/vec.h"
#include "proto/taxonomy.h"

struct model;
struct process;
struct thread;

/* A process on this host, traced or not. model_end_process and model_thread give it if it is traced. */
struct other_end {
	uint32_t pid;  /* 0 if there is none, or it is unknown */
	uint32_t tid;  /* 0 unless the very thread is known */
	char name[16]; /* raw text */
};

struct resource {
	uint32_t index; /* 0, 1, 2... in order of appearance */
	enum resource_kind kind;
	uint32_t traits; /* enum resource_trait */
	/* For people, as raw text, and never NULL: "/srv/index.db", "pipe:[4711]", "TCP to 10.0.0.7:5432", a cgroup's
	 * path. All connections to one peer have one name, so group sockets by it. */
	const char *name;
	/* Of a socket: "10.0.0.7:5432", "[::1]:80" or a path. That is the remote end, but for a listener and an
	 * accepted Unix socket its own. Otherwise "". */
	const char *address;
	uint64_t number; /* an inode, a System V id, or the pid that was asked for; else 0 */
	uint64_t amount; /* a memory limit in bytes, a quota in nanoseconds, or a shared futex's offset in its file */
	uint64_t period_ns; /* of a quota */
	/* Those that can end a wait for it: the processes with the pipe's other end or the socket's peer, the holders
	 * of the file lock, the children. Any one of them may be enough, and the waiter's own process can be among
	 * them. They are the latest that were found, and stay when the resource is closed. */
	VEC(struct other_end) ends;
	uint32_t end_count; /* more than ends.count if there were too many to list */
	bool looked_up;     /* with no ends: the peer is on another host, out of sight, or was gone by then */
};

/* What a blocked or runnable interval waits for. All zeros if the capture does not say.
 * - A futex wait has the interval's `object` instead. It has a resource too only if processes share the futex.
 * - A wait in poll, select or epoll has WAIT_POLLED, and the descriptor that matters most, such as a connection that
 *   awaits a reply. If none stands out, it has a RESOURCE_POLL.
 * - A runnable interval has a RESOURCE_QUOTA if it is throttled, and is then never `preempted`. Otherwise it may have a
 *   RESOURCE_CPU, whose `holder` had the CPU. */
struct wait_reason {
	const struct resource *resource;
	enum wait_action action;
	uint32_t flags; /* enum wait_flag */
	int fd;         /* -1 if there is a resource but no descriptor */
	/* Who was in the way of this very wait: the holder of a file lock, a shared mutex or a kernel lock, the one
	 * child, the thread that had the CPU. Prefer it to the resource's ends, as wait_other_end does. */
	struct other_end holder;
	const struct resource
		*limit; /* of a fault or a disk wait: a RESOURCE_MEMORY that is all but used up, or NULL */
};

/* The one process to name for a wait of `waiter`, or NULL: the holder, else an end in another process, else its own. */
const struct other_end *wait_other_end(const struct wait_reason *reason, const struct process *waiter);
/* The latest traced process with the end's pid, or NULL. */
const struct process *model_end_process(const struct model *model, const struct other_end *end);
