/* Finds who is at the other end: goes through the open files of all processes, and tells of those that answer to a key
 * that the worker wants. That is many times quicker than /proc, opens nothing, and sees into every network namespace.
 */
#include "bpf/waits/sockets.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_WANTED_ENDS);
	__type(key, __u64);
	__type(value, __u8);
} wanted_ends SEC(".maps");

struct visit {
	struct seq_file *output;
	struct task_struct *task;
};

/* The worker runs one iteration at a time. */
static __u64 last_task;
static __u32 its_first_fd;

static __always_inline bool is_wanted(__u64 key)
{
	return bpf_map_lookup_elem(&wanted_ends, &key);
}

static __noinline int offer(const struct visit *visit, __u64 key)
{
	struct task_struct *leader = visit->task->group_leader;
	struct found_end end = {.key = key};

	if (!is_wanted(key))
		return false;
	end.pid = task_pid(visit->task);
	bpf_core_read_str(end.name, sizeof(end.name), &leader->comm);
	bpf_seq_write(visit->output, &end, sizeof(end));
	return true;
}

static __always_inline void offer_socket(const struct visit *visit, struct sock *sock)
{
	__u32 kind = socket_kind(sock);
	struct endpoints ends = {};

	if (kind == RESOURCE_UNIX) {
		struct sock *peer = unix_peer(sock);

		offer(visit, peer ? socket_key(peer) : unix_listener_key(unix_address_of(sock)));
	} else if (kind == RESOURCE_TCP) {
		read_endpoints(&ends, (__u64)sock);
		if (socket_state(sock) == TCP_LISTEN) {
			offer(visit, listener_key(sock, ends.local, ends.local_port));
			return;
		}
		__u64 key = connection_key(sock, &ends, false);

		if (offer(visit, key))
			bpf_map_update_elem(&tcp_peers, &key, &sock, BPF_ANY);
	}
}

static __always_inline void offer_lock(const struct visit *visit, struct file *file, __u64 task, bool is_flock)
{
	__u64 key = file_lock_key(BPF_CORE_READ(file, f_inode), is_flock);

	if (is_wanted(key) && holds_file_lock(task, (__u64)file, is_flock))
		offer(visit, key);
}

static __always_inline void offer_child(const struct visit *visit)
{
	struct task_struct *task = visit->task, *leader = BPF_CORE_READ(task, group_leader);
	struct task_struct *parent = BPF_CORE_READ(leader, real_parent);

	offer(visit, child_key(parent, 0));
	offer(visit, child_key(parent, pid_seen_by(leader, parent)));
}

SEC("iter/task_file")
int find_ends(struct bpf_iter__task_file *context)
{
	struct visit visit = {.output = context->meta->seq, .task = context->task};
	struct file *open_file = context->file;
	__u32 fd = context->fd;

	if (!has_part(PART_REASONS) || !visit.task || !open_file) {
		last_task = 0;
		return 0;
	}
	__u64 task = address_of(visit.task);
	__u32 type = open_file->f_inode->i_mode & S_IFMT, mode = open_file->f_mode;
	bool is_pseudo = open_file->f_inode->i_sb->s_magic == ANON_INODE_FS_MAGIC,
	     has_locks = open_file->f_inode->i_flctx;

	/* A process is offered as a child with its first file, which the kernel visits again if the output did not fit.
	 */
	if (task != last_task) {
		last_task = task;
		its_first_fd = fd;
	}
	if (fd == its_first_fd)
		offer_child(&visit);
	struct file *file = (struct file *)address_of(open_file);

	if (type == S_IFSOCK)
		offer_socket(&visit, sock_of(file));
	if (type == S_IFIFO && (mode & FMODE_READ))
		offer(&visit, pipe_key(BPF_CORE_READ(file, f_inode), false));
	if (type == S_IFIFO && (mode & FMODE_WRITE))
		offer(&visit, pipe_key(BPF_CORE_READ(file, f_inode), true));
	if (is_pseudo)
		offer(&visit, pseudo_key((__u64)BPF_CORE_READ(file, private_data)));
	if (has_locks) {
		offer_lock(&visit, file, task, true);
		offer_lock(&visit, file, task, false);
	}
	return 0;
}
