/* The kernel types that bpf/waits/ needs. It is a part of vmlinux.h. */
#pragma once

struct list_head {
	struct list_head *next, *prev;
};

typedef struct {
	__s64 counter;
} atomic_long_t;

typedef struct {
	int counter;
} atomic_t;

typedef struct refcount_struct {
	atomic_t refs;
} refcount_t;

struct mutex {
	atomic_long_t owner;
};

struct rw_semaphore {
	atomic_long_t owner;
};

struct super_block {
	unsigned long s_magic;
};

struct nsproxy {
	struct ipc_namespace *ipc_ns;
};

struct file_lock_context {
	struct list_head flc_flock, flc_posix;
};

/* From Linux 6.9. */
struct file_lock_core {
	struct list_head flc_list, flc_blocked_requests, flc_blocked_member;
	void *flc_owner;
	int flc_pid;
	struct file *flc_file;
};

struct file_lock___before_core {
	struct list_head fl_list, fl_blocked_requests, fl_blocked_member;
	void *fl_owner;
	unsigned int fl_pid;
	struct file *fl_file;
};

struct wait_queue_head {
	struct list_head head;
};

struct wait_queue_entry {
	void *private;
	struct list_head entry;
};

struct poll_wqueues {
	struct task_struct *polling_task;
	int inline_index;
};

struct epitem {
	struct eventpoll *ep;
};

struct eppoll_entry {
	struct epitem *base;
	struct wait_queue_entry wait;
};

struct socket_wq {
	struct wait_queue_head wait;
};

struct socket {
	struct file *file;
	struct sock *sk;
	struct socket_wq wq;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct in6_addr {
};

struct sock_common {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num;
	unsigned short skc_family;
	unsigned char skc_state;
	possible_net_t skc_net;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct sk_buff_head {
	__u32 qlen;
};

typedef struct {
	int owned;
} socket_lock_t;

struct sock {
	socket_lock_t sk_lock;
	struct sock_common __sk_common;
	struct sk_buff_head sk_receive_queue;
	refcount_t sk_wmem_alloc;
	__u16 sk_type, sk_protocol;
	__u32 sk_max_ack_backlog;
	long sk_rcvtimeo, sk_sndtimeo;
	struct socket *sk_socket;
};

struct inet_connection_sock {
	struct {
		__u8 pending;
		__u32 lrcvtime;
	} icsk_ack;
};

struct tcp_sock {
	__u32 snd_una, snd_nxt, snd_wl1, snd_wnd, write_seq, rcv_nxt, mss_cache, lsndtime, data_segs_in, data_segs_out;
	__u64 bytes_acked, bytes_sent, bytes_retrans, first_tx_mstamp;
	__u8 nonagle : 4;
};

/* A struct sockaddr_un of `len` bytes follows it. */
struct unix_address {
	refcount_t refcnt;
	int len;
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

struct rq {
	__u64 clock;
};

struct cfs_rq {
	struct rq *rq;
	int throttle_count;
	__u64 throttled_clock_pelt_time;
};

struct cfs_bandwidth {
	__s64 period;
	__u64 quota;
	int nr_throttled;
	struct list_head throttled_cfs_rq;
};

struct page_counter {
	atomic_long_t usage;
	unsigned long high, max;
};

struct task_group {
	struct cfs_bandwidth cfs_bandwidth;
};

struct mem_cgroup {
	struct page_counter memory;
};

struct kernfs_node___before_rcu {
	struct kernfs_node *parent;
};

enum cgroup_subsys_id {
	memory_cgrp_id,
};

struct bpf_iter__task_file {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	__u32 fd;
	struct file *file;
};

struct pipe_inode_info {
	unsigned int head, tail;
};
