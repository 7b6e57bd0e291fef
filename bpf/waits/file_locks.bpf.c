/* Locks of flock and fcntl, from the inode's own lists. /proc/locks would tell the same, but reading it holds up every
 * file lock on the machine. */
#include "bpf/waits/parts.h"

#define MAX_LOCKS 256
#define MAX_REQUESTS 8

/* A lock or a request is known by the address of its struct file_lock, which begins with these fields. */
#define LOCK_OFFSET(field)                                                   \
	(bpf_core_type_exists(struct file_lock_core)                         \
		 ? bpf_core_field_offset(struct file_lock_core, flc_##field) \
		 : bpf_core_field_offset(struct file_lock___before_core, fl_##field))

static __always_inline __u64 word_at(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* The head of the list of the locks that have been granted; 0 if the file never had one. */
static __always_inline __u64 granted_locks(struct file *file, bool is_flock)
{
	__u64 context = (__u64)BPF_CORE_READ(file, f_inode, i_flctx);

	if (!context)
		return 0;
	return context + (is_flock ? bpf_core_field_offset(struct file_lock_context, flc_flock)
				   : bpf_core_field_offset(struct file_lock_context, flc_posix));
}

static __always_inline bool is_waited_for(__u64 lock)
{
	__u64 head = lock + LOCK_OFFSET(blocked_requests);

	return word_at(head) != head;
}

/* Whether a request made through this file waits directly behind the lock. */
__noinline int blocks_file(__u64 lock, __u64 file)
{
	if (!has_part(PART_REASONS))
		return false;
	__u64 head = lock + LOCK_OFFSET(blocked_requests), node = word_at(head);

	for (int i = 0; i < MAX_REQUESTS && node && node != head; i++) {
		if (word_at(node - LOCK_OFFSET(blocked_member) + LOCK_OFFSET(file)) == file)
			return true;
		node = word_at(node);
	}
	return false;
}

struct lock_search {
	__u64 head, node, file;
	__u64 owner; /* a table of descriptors */
	__u64 found;
	__u64 rivalled; /* not 0 if another lock could be the one as well */
	bool is_flock;
};

/* The next granted lock, or 0. */
static __always_inline __u64 next_lock(struct lock_search *search)
{
	search->node = word_at(search->node);
	return search->node && search->node != search->head ? search->node - LOCK_OFFSET(list) : 0;
}

/* A request that conflicts with an earlier one waits behind that, and so behind some lock that has waiters. */
static long find_blocker(__u32 index __attribute__((unused)), struct lock_search *search)
{
	__u64 lock = next_lock(search);

	if (!lock)
		return 1;
	if (!is_waited_for(lock))
		return 0;
	bool direct = blocks_file(lock, search->file);

	search->rivalled = direct ? 0 : search->found;
	search->found = lock;
	long stops = direct;

	opaque(stops); /* the verifier must see that it is 0 or 1 */
	return stops & 1;
}

__noinline int describe_file_lock(struct scratch *scratch, __u32 fd, __u32 is_flock)
{
	if (UNUSABLE(scratch))
		return 0;
	struct wait_args *wait = &scratch->as.wait;
	struct file *file = (struct file *)descriptor_file(waiter_in(scratch)->task, fd);
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct lock_search search = {.head = granted_locks(file, is_flock), .file = (__u64)file};

	if (!file)
		return 0;
	set_resource(scratch, RESOURCE_FILE_LOCK, file_lock_key(inode, is_flock));
	wait->resource.end_keys[END_PEER] = wait->resource.key;
	wait->resource.number = BPF_CORE_READ(inode, i_ino);
	wait->resource.traits = is_flock ? RESOURCE_FLOCK : 0;
	wait->fd = fd;
	wait->action = ACTION_LOCK;
	search.node = search.head;
	bpf_loop(MAX_LOCKS, find_blocker, &search, 0);
	/* The lock has only the kernel's own id of its holder. After the wait it may have changed hands. */
	if (search.found && !search.rivalled && !fixed.is_nested && !waiter_in(scratch)->waited_ns)
		wait->holder_pid = (__u32)word_at(search.found + LOCK_OFFSET(pid));
	return record_file_path(scratch, (__u64)file);
}

/* A lock of fcntl belongs to a table of descriptors, and an OFD lock or one of flock to the open file. */
static long find_own(__u32 index __attribute__((unused)), struct lock_search *search)
{
	__u64 lock = next_lock(search);

	if (!lock)
		return 1;
	__u64 owner = word_at(lock + LOCK_OFFSET(owner));

	if (word_at(lock + LOCK_OFFSET(file)) != search->file || (owner != search->file && owner != search->owner))
		return 0;
	/* Locks of other ranges are in nobody's way. */
	if (!search->is_flock && !is_waited_for(lock))
		return 0;
	search->found = lock;
	return 1;
}

__noinline int holds_file_lock(__u64 task, __u64 file, __u32 is_flock)
{
	if (!has_part(PART_REASONS))
		return false;
	struct lock_search search = {
		.head = granted_locks((struct file *)file, is_flock),
		.file = file,
		.owner = (__u64)BPF_CORE_READ((struct task_struct *)task, files),
		.is_flock = is_flock,
	};

	search.node = search.head;
	bpf_loop(MAX_LOCKS, find_own, &search, 0);
	return search.found != 0;
}
