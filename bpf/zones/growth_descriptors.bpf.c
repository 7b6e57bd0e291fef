/* The growth zone's descriptors. No tracepoint tells of a new one, so the hook is the exit of every syscall.
 *
 * A close can go unseen: the hook may be detached, and exec and io_uring close descriptors too. So each recorded one
 * is kept in a map, and the worker has them all compared with the processes' own tables a few times a second. */
#include "bpf/waits/sockets.h"
#include "bpf/zones/growth.h"

#define MOST_KEPT (1 << 15)
#define NAMING_TRIES 4

#define F_DUPFD 0
#define F_DUPFD_CLOEXEC 1030
#define CLOSE_RANGE_CLOEXEC 0x4
#define SOL_SOCKET 1
#define SCM_RIGHTS 1
#define SCM_MAX_FD 253
#define MOST_CONTROL_MESSAGES 3

/* The end of a 64-bit struct msghdr, and a struct cmsghdr. */
#define MESSAGE_CONTROL_AT 32
struct control_buffer {
	__u64 address, size;
};

struct control_message {
	__u64 size;
	__s32 level, type;
};

struct descriptor_key {
	__u32 tgid, fd;
};

struct kept_descriptor {
	__u64 files, file; /* addresses in the kernel */
	__u64 inode;
	__u32 pid;
	__u32 naming_tries; /* that are left, for a socket */
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MOST_KEPT);
	__type(key, struct descriptor_key);
	__type(value, struct kept_descriptor);
} kept_descriptors SEC(".maps");

/* To go through the map takes most of a millisecond even when it is empty. This is set after an entry is made. */
static __u32 may_keep_any;

static __always_inline struct file *file_in(__u64 files, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ((struct files_struct *)files, fdt);
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(__u64), BPF_CORE_READ(table, fd) + fd);
	return file;
}

static __always_inline bool is_still_open(const struct kept_descriptor *kept, __u32 fd)
{
	struct file *file = file_in(kept->files, fd);

	return (__u64)file == kept->file && BPF_CORE_READ(file, f_inode, i_ino) == kept->inode;
}

static __always_inline void record_closed(struct scratch *scratch, __u32 tid, __u32 pid, __u32 fd, __u64 count)
{
	record_begin(scratch, tid, pid, EVENT_OF(DESCRIPTOR_GONE));
	scratch->as.DESCRIPTOR_GONE.pid = pid;
	scratch->as.DESCRIPTOR_GONE.fd = fd;
	scratch->as.DESCRIPTOR_GONE.count = count;
	emit(scratch, 0, ZONE_GROWTH);
}

/* Unless the number `is_reused`, another thread may have been given it and recorded it already. */
__noinline int drop_descriptor(struct thread *thread, __u32 fd, __u32 is_reused)
{
	struct descriptor_key key = {.tgid = current_tgid(), .fd = fd};
	struct kept_descriptor *kept = bpf_map_lookup_elem(&kept_descriptors, &key);

	if (!thread || !kept || (!is_reused && is_still_open(kept, fd)))
		return false;
	__u64 began_ns = bpf_ktime_get_boot_ns();
	struct growth_cost *cost = growth_cost_of(GROWTH_DESCRIPTORS);

	bpf_map_delete_elem(&kept_descriptors, &key);
	record_closed(&thread->scratch, thread->tid, thread->pid, fd, 1);
	if (cost)
		cost->sample_ns += time_since(began_ns);
	return true;
}

/* Returns whether its path says more than its kind. */
static __always_inline bool classify(struct descriptor_args *descriptor, struct file *file)
{
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u64 magic = BPF_CORE_READ(inode, i_sb, s_magic);
	__u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;

	descriptor->form = magic == ANON_INODE_FS_MAGIC || magic == PID_FS_MAGIC ? FORM_PSEUDO : FORM_PLAIN;
	if (descriptor->form == FORM_PSEUDO)
		descriptor->kind = RESOURCE_OTHER;
	else if (type == S_IFSOCK)
		descriptor->kind = socket_kind(sock_of(file));
	else if (type == S_IFIFO)
		descriptor->kind = RESOURCE_PIPE;
	else
		descriptor->kind = type == S_IFCHR && is_terminal(inode) ? RESOURCE_TERMINAL : RESOURCE_FILE;
	return type != S_IFSOCK && magic != PIPEFS_MAGIC;
}

/* Returns whether it has timed itself. */
__noinline int add_descriptor(struct thread *thread, __u32 fd)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 weight = growth_sample(GROWTH_DESCRIPTORS);

	if (!thread || !weight)
		return drop_descriptor(thread, fd, true);
	__u64 began_ns = bpf_ktime_get_boot_ns(), files = (__u64)BPF_CORE_READ(task, files);
	struct file *file = file_in(files, fd);

	if (!file)
		return false;
	struct scratch *scratch = thread_record(thread, EV_DESCRIPTOR_MADE, RECORD_ARG_COUNT(descriptor));
	bool has_path = classify(&scratch->as.descriptor, file);
	struct descriptor_key key = {.tgid = task->tgid, .fd = fd};
	struct kept_descriptor kept = {.files = files,
				       .file = (__u64)file,
				       .inode = BPF_CORE_READ(file, f_inode, i_ino),
				       .pid = thread->pid,
				       .naming_tries = has_path ? 0 : NAMING_TRIES};

	scratch->as.descriptor.fd = fd;
	scratch->as.descriptor.weight = weight;
	if (bpf_map_update_elem(&kept_descriptors, &key, &kept, BPF_ANY) != 0)
		scratch->head.flags = ENTRY_UNPAIRED;
	may_keep_any = true;
	record_place(scratch, ZONE_GROWTH, FRAMES_BEFORE_PATH);
	return growth_emit(scratch, record_file_path(scratch, has_path ? (__u64)file : 0), GROWTH_DESCRIPTORS,
			   began_ns);
}

struct descriptor_array {
	struct thread *thread;
	__u64 address;
	bool is_timed;
};

static long add_from_array(__u32 index, struct descriptor_array *array)
{
	__u32 fd;

	if (bpf_probe_read_user(&fd, sizeof(fd), (__u32 *)array->address + index) != 0)
		return 1;
	array->is_timed |= add_descriptor(array->thread, fd) != 0;
	return 0;
}

/* The kernel has just written the numbers there. */
static __always_inline bool add_array(struct thread *thread, __u64 address, __u64 count)
{
	struct descriptor_array array = {.thread = thread, .address = address};

	bpf_loop(count < SCM_MAX_FD ? count : SCM_MAX_FD, add_from_array, &array, 0);
	return array.is_timed;
}

/* Where a received message has its descriptors, or 0. */
static __always_inline __u64 find_rights(__u64 message, __u64 *count)
{
	struct control_buffer buffer = {};
	struct control_message head;
	__u64 at = 0;

	bpf_probe_read_user(&buffer, sizeof(buffer), (void *)message + MESSAGE_CONTROL_AT);
	for (int i = 0; i < MOST_CONTROL_MESSAGES && at + sizeof(head) <= buffer.size; i++) {
		if (bpf_probe_read_user(&head, sizeof(head), (void *)buffer.address + at) != 0 ||
		    head.size < sizeof(head))
			return 0;
		*count = (head.size - sizeof(head)) / sizeof(__u32);
		if (head.level == SOL_SOCKET && head.type == SCM_RIGHTS)
			return buffer.address + at + sizeof(head);
		at += (head.size + 7) & ~7ULL;
	}
	return 0;
}

/* Returns whether it has timed itself. It is inline because Linux 6.1 allows only eight frames. */
static __always_inline bool follow_descriptors(struct thread *thread, __u32 form, __u32 result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	union syscall_args call;
	__u64 array = 0, count = 2;

	if (!thread)
		return false;
	syscall_arguments(user_regs(task), in_compat_syscall(task), &call);
	__u32 first = call.at[0], second = call.at[1];

	switch (form) {
	case DESCRIPTOR_BY_FCNTL:
		return (second == F_DUPFD || second == F_DUPFD_CLOEXEC) && add_descriptor(thread, result);
	case DESCRIPTOR_BY_SIGNALFD:
		return result != first && add_descriptor(thread, result);
	case DESCRIPTOR_CLOSED:
		return drop_descriptor(thread, first, false);
	case DESCRIPTORS_CLOSED:
		if (!(call.at[2] & CLOSE_RANGE_CLOEXEC))
			record_closed(&thread->scratch, thread->tid, thread->pid, first, (__u64)second - first + 1);
		return false;
	case DESCRIPTORS_BY_PIPE:
		array = call.at[0];
		break;
	case DESCRIPTORS_BY_SOCKETPAIR:
		array = call.at[3];
		break;
	case DESCRIPTORS_IN_MESSAGE:
		array = find_rights(call.at[1], &count);
		break;
	default:
		return add_descriptor(thread, result);
	}
	return array && add_array(thread, array, count);
}

static __always_inline int on_syscall_returned(__u64 *args)
{
	if (!growth_hit(GROWTH_DESCRIPTORS))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 form = copy_rules(syscall_number((struct pt_regs *)args[0]), in_compat_syscall(task))->descriptor_form;

	/* A close that fails has closed the descriptor all the same. */
	if (!form || ((__s64)args[1] < 0 && form != DESCRIPTOR_CLOSED))
		return 0;
	__u64 began_ns = timing_begin();

	if (!follow_descriptors(current_thread(), form, args[1]))
		growth_time_hook(GROWTH_DESCRIPTORS, began_ns);
	return 0;
}

PROGRAM_WITH_SPARE("tp_btf/sys_exit", growth_descriptor, SPARED_DESCRIPTOR, on_syscall_returned)

/* One thread of the worker at a time runs growth_check. */
static struct scratch look_scratch;

/* A socket gets its peer after it is made. Only those that live long enough to be checked are named. */
__noinline int name_socket(struct kept_descriptor *kept, __u32 fd)
{
	if (!kept)
		return 0;
	struct sock *sock = sock_of((struct file *)kept->file);
	struct wait_args *wait = &look_scratch.as.wait;

	kept->naming_tries = sock ? kept->naming_tries - 1 : 0;
	if (!sock)
		return 0;
	record_begin(&look_scratch, 0, kept->pid, EV_DESCRIPTOR_PEER, RECORD_ARG_COUNT(wait));
	__builtin_memset(wait, 0, sizeof(*wait));
	wait->fd = fd;
	int size = describe_socket(&look_scratch, (__u64)sock);

	if (size <= 0)
		return 0;
	if (wait->resource.traits != RESOURCE_LISTENING)
		kept->naming_tries = 0;
	return emit(&look_scratch, size, ZONE_GROWTH);
}

/* A process that is exiting keeps what it had. */
static long check_descriptor(void *map, const struct descriptor_key *key, struct kept_descriptor *kept,
			     void *context __attribute__((unused)))
{
	struct files_struct *files = (struct files_struct *)kept->files;
	bool is_open = is_still_open(kept, key->fd), lives = in_scope(key->tgid) && BPF_CORE_READ(files, count.counter);

	if (lives && is_open) {
		may_keep_any = true;
		if (kept->naming_tries)
			name_socket(kept, key->fd);
		return 0;
	}
	if (lives)
		record_closed(&look_scratch, 0, kept->pid, key->fd, 1);
	bpf_map_delete_elem(map, key);
	return 0;
}

/* The worker runs this by hand. */
SEC("raw_tp")
int growth_check(void *context __attribute__((unused)))
{
	if (__sync_lock_test_and_set(&may_keep_any, false))
		bpf_for_each_map_elem(&kept_descriptors, check_descriptor, NULL, 0);
	return 0;
}
