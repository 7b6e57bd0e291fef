/* Descriptors as resources, and which one matters in a call that waits for several. */
#include "bpf/waits/sockets.h"

#define NO_TIMEOUT 0x7fffffffffffffffL
#define POLLOUT 0x4
#define SELECTED_FDS (POLLED_WORDS / 2 * 64)

/* How much a descriptor says about why its thread waits. */
enum rank {
	RANK_NONE,
	RANK_PIPE,
	RANK_CLIENT,
	RANK_FULL, /* it is waited on for writing */
	RANK_AWAITS_REPLY,
};

__noinline __u64 descriptor_file(__u64 task, __u32 fd)
{
	__u64 file = 0;

	if (!has_part(PART_REASONS))
		return 0;
	struct fdtable *table = BPF_CORE_READ((struct task_struct *)task, files, fdt);

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* From now on the process's connections are looked at. */
static __always_inline void watch_process(struct scratch *scratch)
{
	struct watched_process process = {
		.task = waiter_in(scratch)->task, .tid = scratch->head.tid, .pid = scratch->head.pid};
	__u32 tgid = BPF_CORE_READ(waiting_task(scratch), tgid);

	if (!bpf_map_lookup_elem(&watched_processes, &tgid))
		bpf_map_update_elem(&watched_processes, &tgid, &process, BPF_NOEXIST);
}

static __always_inline bool has_timeout(struct sock *sock, __u32 action)
{
	bool receives = action == ACTION_READ || action == ACTION_ACCEPT;

	return (receives ? BPF_CORE_READ(sock, sk_rcvtimeo) : BPF_CORE_READ(sock, sk_sndtimeo)) != NO_TIMEOUT;
}

static __always_inline int describe_socket_wait(struct scratch *scratch, struct sock *sock)
{
	struct wait_args *wait = &scratch->as.wait;
	int size = describe_socket(scratch, (__u64)sock);

	if (wait->resource.kind == RESOURCE_TCP && socket_state(sock) == TCP_SYN_SENT)
		wait->action = ACTION_CONNECT;
	if (wait->action == ACTION_READ && socket_state(sock) == TCP_LISTEN)
		wait->action = ACTION_ACCEPT;
	if (wait->action == ACTION_READ)
		wait->flags |= reading_flags(scratch, (__u64)sock, waiter_in(scratch)->waited_ns);
	if (!(wait->flags & WAIT_POLLED) && has_timeout(sock, wait->action))
		wait->flags |= WAIT_TIMED;
	if (wait->resource.kind == RESOURCE_TCP && wait->action == ACTION_READ)
		watch_process(scratch);
	return size;
}

static __always_inline int describe_pipe(struct scratch *scratch, struct file *file, struct inode *inode)
{
	struct resource_facts *resource = &scratch->as.wait.resource;
	bool writes = scratch->as.wait.action == ACTION_WRITE;

	set_resource(scratch, RESOURCE_PIPE, pipe_key(inode, writes));
	resource->end_keys[END_PEER] = pipe_key(inode, !writes);
	resource->traits = writes ? RESOURCE_WRITE_END : 0;
	if (BPF_CORE_READ(inode, i_sb, s_magic) != PIPEFS_MAGIC)
		return record_file_path(scratch, (__u64)file);
	resource->form = FORM_UNNAMED;
	return 0;
}

__noinline int describe_descriptor(struct scratch *scratch, __u32 fd, __u32 action)
{
	if (UNUSABLE(scratch))
		return 0;
	struct wait_args *wait = &scratch->as.wait;
	struct file *file = (struct file *)descriptor_file(waiter_in(scratch)->task, fd);
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u32 form = waiter_in(scratch)->form, type = BPF_CORE_READ(inode, i_mode) & S_IFMT;

	if (!file)
		return 0;
	wait->fd = fd;
	wait->action = action;
	if (form == WAITS_IN_EPOLL || form == WAITS_IN_URING) {
		set_resource(scratch, RESOURCE_POLL, pseudo_key((__u64)BPF_CORE_READ(file, private_data)));
		wait->resource.form = form == WAITS_IN_URING ? FORM_URING : FORM_PLAIN;
		wait->flags |= WAIT_POLLED;
		watch_process(scratch);
		return 0;
	}
	if (type == S_IFSOCK)
		return describe_socket_wait(scratch, sock_of(file));
	wait->resource.number = BPF_CORE_READ(inode, i_ino);
	if (type == S_IFIFO)
		return describe_pipe(scratch, file, inode);
	__u64 magic = BPF_CORE_READ(inode, i_sb, s_magic);

	if (magic == ANON_INODE_FS_MAGIC || magic == PID_FS_MAGIC) {
		set_resource(scratch, RESOURCE_OTHER,
			     pseudo_key((__u64)BPF_CORE_READ(file, private_data) ?: (__u64)file));
		wait->resource.form = FORM_PSEUDO;
		wait->resource.number = 0;
		wait->resource.end_keys[END_PEER] = wait->resource.key;
	} else if (type == S_IFCHR) {
		set_resource(scratch, is_terminal(inode) ? RESOURCE_TERMINAL : RESOURCE_OTHER,
			     inode_key(inode, RESOURCE_OTHER));
	} else {
		set_resource(scratch, RESOURCE_FILE, inode_key(inode, RESOURCE_FILE));
	}
	return record_file_path(scratch, (__u64)file);
}

__noinline int weigh_descriptor(struct scratch *scratch, __u32 fd, __u32 writes)
{
	if (UNUSABLE(scratch))
		return 0;
	struct waiter *waiter = waiter_in(scratch);
	struct file *file = (struct file *)descriptor_file(waiter->task, fd);
	struct sock *sock = sock_of(file);
	__u32 rank = RANK_NONE;

	if (!sock) {
		if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFIFO)
			rank = RANK_PIPE;
	} else if (socket_state(sock) == TCP_LISTEN) {
		waiter->best.listens = true;
	} else if (socket_kind(sock) == RESOURCE_TCP) {
		if (tcp_is_client((__u64)sock))
			rank = tcp_sent_last((__u64)sock) ? RANK_AWAITS_REPLY : RANK_CLIENT;
	} else if (socket_kind(sock) == RESOURCE_UNIX && unix_role(sock) == RESOURCE_CONNECTED) {
		rank = RANK_CLIENT;
	}
	if (writes)
		rank = RANK_FULL;
	if (waiter->best.count++ == 0 || rank > waiter->best.rank) {
		waiter->best.rank = rank;
		waiter->best.fd = fd;
		waiter->best.writes = writes;
	}
	return 0;
}

static long weigh_polled(__u32 index, struct scratch **context)
{
	__u64 at = index;

	opaque(at);
	__u64 item = waiter_in(*context)->polled[at % POLLED_WORDS];
	__s32 fd = (__s32)item;

	if (fd >= 0)
		weigh_descriptor(*context, fd, (item >> 32 & POLLOUT) != 0);
	return 0;
}

static long weigh_selected(__u32 fd, struct scratch **context)
{
	struct waiter *waiter = waiter_in(*context);
	__u64 at = fd / 64;

	opaque(at);
	at %= POLLED_WORDS / 2;
	__u32 reads = waiter->polled[at] >> fd % 64 & 1, writes = waiter->polled[at + POLLED_WORDS / 2] >> fd % 64 & 1;

	if (reads | writes)
		weigh_descriptor(*context, fd, writes);
	return waiter->best.count > POLLED_WORDS;
}

/* Only the first few descriptors are weighed. The looks at connections find the others that await a reply. */
__noinline int describe_poll(struct scratch *scratch)
{
	if (UNUSABLE(scratch))
		return 0;
	struct wait_args *wait = &scratch->as.wait;
	struct waiter *waiter = waiter_in(scratch);
	struct scratch *context = scratch;
	bool selects = waiter->form == WAITS_IN_SELECT;
	__u32 count = selects ? arguments_in(scratch)->select.count : arguments_in(scratch)->poll.count;
	__u32 limit = selects ? SELECTED_FDS : POLLED_WORDS;

	__builtin_memset(&waiter->best, 0, sizeof(waiter->best));
	if (selects)
		bpf_loop(count < limit ? count : limit, weigh_selected, &context, 0);
	else
		bpf_loop(count < limit ? count : limit, weigh_polled, &context, 0);
	bool saw_all = count <= limit && waiter->best.count <= POLLED_WORDS;

	if (saw_all && waiter->best.count == 0) {
		set_resource(scratch, RESOURCE_TIMER, RESOURCE_TIMER);
		wait->action = ACTION_SLEEP;
		return 0;
	}
	bool alone = saw_all && waiter->best.count == 1;
	__u32 least_rank = saw_all && !waiter->best.listens ? RANK_PIPE : RANK_FULL;

	wait->flags |= WAIT_POLLED;
	if (!alone)
		watch_process(scratch);
	if (!alone && waiter->best.rank < least_rank) {
		set_resource(scratch, RESOURCE_POLL, mix(RESOURCE_POLL, waiter->task));
		wait->resource.form = FORM_POLL_SET;
		return 0;
	}
	int size = describe_descriptor(scratch, waiter->best.fd, waiter->best.writes ? ACTION_WRITE : ACTION_READ);

	if (!alone) {
		wait->flags |= WAIT_AMONG_OTHERS;
		if (wait->flags & WAIT_INFERRED)
			wait->flags &= ~(WAIT_FOR_REPLY | WAIT_INFERRED);
	}
	return size;
}
