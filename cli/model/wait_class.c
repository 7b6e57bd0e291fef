/* The kernel's facts decide first: the thread's state, the object and the syscall. Where they leave a thread looking
 * idle, its stack may show that it is not. */
#include "cli/model/known_frames.h"
#include "proto/syscalls.h"

#define MOST_REMEMBERED_STACKS 170000

/* What a syscall says of a wait in it, for captures and calls that name no object. */
enum call_sort {
	SORT_OTHER,
	SORT_SLEEP,
	SORT_CHILD,
	SORT_LOCK,
	SORT_SEND,
	SORT_FILE,
	SORT_REQUESTS,
};

/* Each list has a space on both sides of every name. */
static const char *const calls_by_sort[] = {
	[SORT_SLEEP] = " nanosleep clock_nanosleep clock_nanosleep_time64 ",
	[SORT_CHILD] = " wait4 waitid waitpid vfork clone clone3 ",
	[SORT_LOCK] = " flock fcntl fcntl64 ",
	[SORT_SEND] = " write writev sendto sendmsg sendmmsg sendfile connect msgsnd mq_timedsend ",
	[SORT_FILE] = (" read readv pread64 preadv preadv2 pwrite64 pwritev pwritev2 fsync fdatasync sync syncfs msync "
		       "sync_file_range fallocate ftruncate readahead copy_file_range "),
	[SORT_REQUESTS] = " accept accept4 epoll_wait epoll_pwait epoll_pwait2 ",
};

const char *wait_class_name(enum wait_class class)
{
	static const char *const names[WAIT_CLASS_COUNT] = {
		[WAIT_NONE] = "none",     [WAIT_LOCK] = "lock",           [WAIT_DISK] = "disk",
		[WAIT_PAGING] = "paging", [WAIT_PEER] = "peer",           [WAIT_SLEEP] = "sleep",
		[WAIT_CHILD] = "child",   [WAIT_THROTTLED] = "throttled", [WAIT_NO_CPU] = "no-cpu",
		[WAIT_KERNEL] = "kernel", [WAIT_STOPPED] = "stopped",     [WAIT_IDLE] = "idle",
	};

	return names[class];
}

static uint64_t resource_hash(uint64_t hash, const struct resource *resource)
{
	if (!resource)
		return hash;
	/* A thread that starts one command after another waits for them all, and their pipes, in the same way. */
	if (resource->kind == RESOURCE_CHILD || resource_is_unnamed_pipe(resource))
		return hash_mix(hash, UINT64_MAX - resource->kind);
	if (!resource_is_socket(resource))
		return hash_mix(hash, resource->index + 1);
	for (const char *at = resource->name; *at; at++)
		hash = hash_mix(hash, (uint8_t)*at);
	return hash;
}

uint64_t doing_hash(uint64_t hash, const struct doing *doing)
{
	uint64_t kind = (uint64_t)doing->class << 16 | doing->action << 8 | doing_is_nagle(doing);

	hash = cause_hash(hash, &doing->cause);
	hash = hash_mix(hash, kind << 32 | doing->stack);
	return resource_hash(hash, doing->resource);
}

static enum call_sort sort_of_call(struct classifier *classifier, int64_t number, struct syscall_abi abi)
{
	bool added;

	if (number < 0 || number >= SYSCALL_LIMIT)
		return SORT_OTHER;
	classifier->calls_by_number.value_size = sizeof(enum call_sort);
	enum call_sort *sort = map_put(&classifier->calls_by_number, (uint64_t)number << 1 | abi.compat, &added);
	const char *name = added ? syscall_name(number, abi) : NULL;

	if (!name)
		return *sort;
	_free_ char *word = xasprintf(" %s ", name);

	for (size_t i = 0; i < ARRAY_SIZE(calls_by_sort); i++)
		if (calls_by_sort[i] && strstr(calls_by_sort[i], word))
			*sort = i;
	return *sort;
}

static const struct known_frame *known_frame_of(struct classifier *classifier, uint32_t stack)
{
	bool added;

	if (classifier->frames_by_stack.count >= MOST_REMEMBERED_STACKS)
		map_free(&classifier->frames_by_stack);
	classifier->frames_by_stack.value_size = sizeof(const struct known_frame *);
	const struct known_frame **known = map_put(&classifier->frames_by_stack, stack, &added);

	if (added)
		*known = known_frame_in(names_stack(classifier->names, stack));
	return *known;
}

static enum wait_class class_of_call(enum call_sort sort, bool uninterruptible)
{
	if (sort == SORT_CHILD)
		return WAIT_CHILD;
	if (uninterruptible)
		return sort == SORT_FILE || sort == SORT_SEND ? WAIT_DISK : WAIT_KERNEL;
	if (sort == SORT_SLEEP)
		return WAIT_SLEEP;
	if (sort == SORT_LOCK)
		return WAIT_LOCK;
	return sort == SORT_SEND ? WAIT_PEER : WAIT_IDLE;
}

static enum wait_class class_of_channel(const struct doing *doing)
{
	if (doing->action == ACTION_WRITE || doing->action == ACTION_CONNECT || doing_is_nagle(doing))
		return WAIT_PEER;
	/* An event loop with one request outstanding is free to serve others. Its replies are timed apart. */
	if (doing->flags & WAIT_AMONG_OTHERS)
		return WAIT_IDLE;
	return doing->flags & WAIT_FOR_REPLY ? WAIT_PEER : WAIT_IDLE;
}

static enum wait_class class_of_resource(const struct doing *doing, enum wait_class by_call)
{
	bool uninterruptible = doing->cause.state == THREAD_UNINTERRUPTIBLE;

	if (doing->action == ACTION_FAULT || doing->action == ACTION_RECLAIM)
		return WAIT_PAGING;
	switch (doing->resource->kind) {
	case RESOURCE_FILE:
		return doing->flags & WAIT_POLLED ? WAIT_IDLE : WAIT_DISK;
	case RESOURCE_DISK:
		return WAIT_DISK;
	case RESOURCE_MAPPING:
	case RESOURCE_MEMORY:
		return WAIT_PAGING;
	case RESOURCE_FILE_LOCK:
	case RESOURCE_KERNEL_LOCK:
		return WAIT_LOCK;
	case RESOURCE_CHILD:
		return WAIT_CHILD;
	case RESOURCE_TIMER:
		return WAIT_SLEEP;
	case RESOURCE_PIPE:
	case RESOURCE_UNIX:
	case RESOURCE_TCP:
	case RESOURCE_SOCKET:
	case RESOURCE_TERMINAL:
	case RESOURCE_SYSV_QUEUE:
		return uninterruptible ? WAIT_KERNEL : class_of_channel(doing);
	default:
		return doing->flags & WAIT_IO && uninterruptible ? WAIT_DISK : by_call;
	}
}

static bool is_bare_futex_or_semaphore(const struct doing *doing)
{
	if (doing->resource)
		return doing->resource->kind == RESOURCE_SYSV_SEMAPHORE;
	return doing->cause.object && (doing->cause.kind == LOCK_FUTEX || doing->cause.kind == LOCK_SEMAPHORE);
}

static void consult_stack(struct classifier *classifier, struct doing *doing)
{
	if (doing->class != WAIT_IDLE && doing->class != WAIT_SLEEP && doing->class != WAIT_PEER)
		return;
	const struct known_frame *known = known_frame_of(classifier, doing->stack);

	/* The kernel's word that a reply is awaited is worth more than a loop's name. */
	if (!known || (doing->class == WAIT_PEER && known->class == WAIT_IDLE))
		return;
	if (known->by_name_alone && !is_bare_futex_or_semaphore(doing))
		return;
	doing->known = known;
	doing->class = known->class;
	if (known->parks && known->class != WAIT_IDLE && known->class != WAIT_PEER) {
		doing->cause.object = NULL;
		doing->resource = NULL;
	}
}

static enum wait_class class_of_futex(enum lock_kind kind)
{
	if (kind == LOCK_JOIN)
		return WAIT_CHILD;
	return lock_kind_contends(kind) ? WAIT_LOCK : WAIT_IDLE;
}

struct doing classify_interval(struct classifier *classifier, const struct interval *interval)
{
	struct doing doing = {.thread = interval->thread, .cause = cause_of(interval)};
	const struct wait_reason *reason = &interval->reason;

	doing.cause.preempted = false;
	if (interval->activity == ACTIVITY_RUNNABLE) {
		bool throttled = reason->resource && reason->resource->kind == RESOURCE_QUOTA;

		doing.class = throttled ? WAIT_THROTTLED : WAIT_NO_CPU;
		doing.resource = throttled ? reason->resource : NULL;
	}
	if (interval->activity != ACTIVITY_BLOCKED)
		return doing;
	doing.stack = interval->stack;
	if (interval->state == THREAD_STOPPED || interval->state == THREAD_TRACED) {
		doing.class = WAIT_STOPPED;
		return doing;
	}
	if (interval->object) {
		doing.class = class_of_futex(doing.cause.kind);
	} else {
		doing.class = class_of_call(sort_of_call(classifier, interval->syscall, interval->abi),
					    interval->state == THREAD_UNINTERRUPTIBLE);
		doing.resource = reason->resource;
		doing.limit = reason->limit;
		doing.action = reason->action;
		doing.flags = reason->flags;
		if (doing.resource)
			doing.class = class_of_resource(&doing, doing.class);
	}
	consult_stack(classifier, &doing);
	return doing;
}

struct doing classify_lock_wait(struct classifier *classifier, const struct lock_wait *wait)
{
	struct doing doing = {
		.thread = wait->thread,
		.cause = {.object = wait->kind == LOCK_JOIN ? NULL : wait->object,
			  .syscall = NO_SYSCALL,
			  .activity = ACTIVITY_BLOCKED,
			  .state = THREAD_SLEEPING,
			  .kind = wait->kind},
		.stack = wait->stack,
		.class = class_of_futex(wait->kind),
	};

	consult_stack(classifier, &doing);
	return doing;
}

bool classify_takes_requests(struct classifier *classifier, const struct doing *doing)
{
	if (doing->class != WAIT_IDLE)
		return false;
	if (doing->resource && (doing->resource->traits & (RESOURCE_ACCEPTED | RESOURCE_LISTENING)))
		return true;
	return sort_of_call(classifier, doing->cause.syscall, doing->cause.abi) == SORT_REQUESTS;
}

bool classify_call_brings_request(struct classifier *classifier, uint64_t number, struct syscall_abi abi)
{
	return sort_of_call(classifier, (int64_t)number, abi) == SORT_REQUESTS;
}

void classifier_free(struct classifier *classifier)
{
	map_free(&classifier->frames_by_stack);
	map_free(&classifier->calls_by_number);
}
