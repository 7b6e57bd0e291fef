/* What the files of bpf/waits/ share. Kernel addresses go between their functions as numbers, so that each function is
 * global and is verified once. Those that describe something fill in scratch->as.wait, and return the size of the
 * record's data. */
#pragma once

#include "bpf/waits/reason.h"
#include "bpf/zones/images.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFCHR 0020000
#define S_IFIFO 0010000
#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define ANON_INODE_FS_MAGIC 0x09041934
#define PIPEFS_MAGIC 0x50495045
#define PID_FS_MAGIC 0x50494446

/* Begins each global function: before Linux 6.8 it is verified even if only dead code calls it. */
#define UNUSABLE(scratch) (!has_part(PART_REASONS) || !(scratch))

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define CONTAINER_OF(pointer, type, field) ((type *)((char *)(pointer)-bpf_core_field_offset(type, field)))

/* A process that waits on sockets or in an event loop, by the kernel's own id: see connections.bpf.c. */
struct watched_process {
	__u64 task; /* one of its threads that did */
	__u32 tid, pid;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, struct watched_process);
} watched_processes SEC(".maps") __weak;

/* descriptors.bpf.c */
extern int describe_descriptor(struct scratch *scratch, __u32 fd, __u32 action);
extern int describe_poll(struct scratch *scratch);
extern __u64 descriptor_file(__u64 task, __u32 fd);

/* sockets.bpf.c */
extern int describe_socket(struct scratch *scratch, __u64 sock_address);
/* The enum wait_flag bits of a thread that has waited for so long to read from the socket just described. */
extern __u32 reading_flags(struct scratch *scratch, __u64 sock_address, __u64 waited_ns);

/* file_locks.bpf.c */
extern int describe_file_lock(struct scratch *scratch, __u32 fd, __u32 is_flock);
/* Whether the task, through this open file, has a lock of that sort which others may be waiting for. */
extern int holds_file_lock(__u64 task, __u64 file, __u32 is_flock);

/* memory.bpf.c */
extern int describe_mapping(struct scratch *scratch, __u64 address, __u32 action);
extern int describe_shared_futex(struct scratch *scratch);

/* cgroups.bpf.c */
extern int describe_quota(struct scratch *scratch);
/* NO_RECORD unless a limit is all but used up or, with `only_high`, memory.high is exceeded. */
extern int describe_memory_limit(struct scratch *scratch, __u64 task, __u32 only_high);

/* kernel_locks.bpf.c */
extern int describe_kernel_lock(struct scratch *scratch);

static __always_inline __u64 mix(__u64 key, __u64 value)
{
	key = (key * GOLDEN_RATIO_64 ^ value) * GOLDEN_RATIO_64;
	return key ^ key >> 32;
}

/* An inode's address and its number are both used again, but hardly together with its generation. */
static __always_inline __u64 inode_key(struct inode *inode, __u32 kind)
{
	return mix(mix(mix(kind, (__u64)inode), BPF_CORE_READ(inode, i_ino)), BPF_CORE_READ(inode, i_generation));
}

/* Virtual consoles, serial lines, /dev/tty, /dev/ptmx and pseudo-terminals. */
static __always_inline bool is_terminal(struct inode *inode)
{
	__u32 major = BPF_CORE_READ(inode, i_rdev) >> 20;

	return major == 4 || major == 5 || (major >= 136 && major <= 143);
}

static __always_inline __u64 pipe_key(struct inode *inode, bool write_end)
{
	return mix(inode_key(inode, RESOURCE_PIPE), write_end);
}

static __always_inline __u64 file_lock_key(struct inode *inode, bool is_flock)
{
	return mix(inode_key(inode, RESOURCE_FILE_LOCK), is_flock);
}

/* Of an eventfd, an epoll set and their kin, by the object behind the file. */
static __always_inline __u64 pseudo_key(__u64 object)
{
	return mix(RESOURCE_OTHER + 1, object);
}

/* `pid` is the child's as its parent sees it, or 0 for any child. */
static __always_inline __u64 child_key(struct task_struct *parent, __u32 pid)
{
	return mix(mix(RESOURCE_CHILD, BPF_CORE_READ(parent, tgid)), pid);
}

static __always_inline __u32 pid_seen_by(struct task_struct *task, struct task_struct *viewer)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u64 level = BPF_CORE_READ(viewer, thread_pid, level);
	struct upid *number =
		(void *)pid + bpf_core_field_offset(pid->numbers) + level * bpf_core_type_size(struct upid);

	return BPF_CORE_READ(number, nr);
}

static __always_inline struct task_struct *waiting_task(struct scratch *scratch)
{
	return (struct task_struct *)waiter_in(scratch)->task;
}

/* As task_tid, for a task that the verifier knows nothing of. */
static __always_inline __u32 tid_at(struct task_struct *task)
{
	return fixed.is_nested ? translate_id((__u64)BPF_CORE_READ(task, thread_pid)) : BPF_CORE_READ(task, pid);
}

static __always_inline void set_holder(struct wait_args *wait, struct task_struct *task)
{
	wait->holder_tid = tid_at(task);
	wait->holder_pid = tid_at(BPF_CORE_READ(task, group_leader));
	bpf_core_read_str(wait->holder_name, sizeof(wait->holder_name), &task->comm);
}

static __always_inline void set_resource(struct scratch *scratch, __u32 kind, __u64 key)
{
	scratch->as.wait.resource.kind = kind;
	scratch->as.wait.resource.key = key;
}

static __always_inline bool waits_for_device(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
}
