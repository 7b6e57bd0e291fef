#include "cli/model/known_frames.h"

#include <fnmatch.h>

#include "proto/syscalls.h"

/* A function further out than this is the program's own, which happens to have led to some wait. Inlined
 * frames do not count. */
#define INNERMOST_FRAMES 16
/* A function that is only named like a lock must be closer still to the wait. */
#define NEAREST_FRAMES 4
#define LONGEST_NAME 256

#define LOCK(glob, text)                                              \
	{                                                             \
		.pattern = (glob), .class = WAIT_LOCK, .name = (text) \
	}
#define PARKED_LOCK(glob, text)                                                      \
	{                                                                            \
		.pattern = (glob), .class = WAIT_LOCK, .name = (text), .parks = true \
	}
#define NAMED_LIKE_A_LOCK(glob)                                                              \
	{                                                                                    \
		.pattern = (glob), .class = WAIT_LOCK, .name = "lock", .by_name_alone = true \
	}
#define OTHER(glob, kind, text)                                                   \
	{                                                                         \
		.pattern = (glob), .class = (kind), .name = (text), .parks = true \
	}

/* The first row that matches wins, so the more telling function of a stack comes first, and the locks come before the
 * loops in which a thread waits for work. */
static const struct known_frame table[] = {
	/* PostgreSQL sleeps on a semaphore of each process for its light locks, and on a latch for all else. */
	PARKED_LOCK("LWLockAcquire*", "LWLock"),
	PARKED_LOCK("LWLockWaitForVar", "LWLock"),
	PARKED_LOCK("PGSemaphoreLock", "LWLock"),
	PARKED_LOCK("perform_spin_delay", "spinlock"),
	PARKED_LOCK("*XactLockTableWait", "row lock"),
	PARKED_LOCK("LockTuple", "row lock"),
	PARKED_LOCK("LockRelation*", "table lock"),
	PARKED_LOCK("pg_advisory_*lock*", "advisory lock"),
	PARKED_LOCK("ProcSleep", "database lock"),
	PARKED_LOCK("LockBufferForCleanup", "buffer pin"),
	OTHER("SyncRepWaitForLSN", WAIT_PEER, "synchronous standby"),
	OTHER("secure_write", WAIT_PEER, "client"),
	OTHER("pg_sleep", WAIT_SLEEP, "pg_sleep"),

	/* MySQL, MariaDB and SQLite */
	PARKED_LOCK("lock_wait_suspend_thread*", "row lock"),
	PARKED_LOCK("lock_wait(*", "row lock"),
	PARKED_LOCK("sync_array_wait_event*", "InnoDB latch"),
	PARKED_LOCK("MDL_context::acquire_lock*", "metadata lock"),
	PARKED_LOCK("sqliteDefaultBusyCallback", "database lock"),

	/* Rust: the standard library, whose paths differ between versions, and parking_lot. */
	LOCK("std::sys*Mutex*::lock_contended*", "Rust mutex"),
	LOCK("std::sys*RwLock*::read_contended*", "Rust read lock"),
	LOCK("std::sys*RwLock*::write_contended*", "Rust write lock"),
	PARKED_LOCK("parking_lot::raw_mutex::RawMutex::lock_slow*", "Rust mutex"),
	PARKED_LOCK("parking_lot::raw_rwlock::RawRwLock::*_slow*", "Rust rwlock"),
	PARKED_LOCK("parking_lot::raw_rwlock::RawRwLock::wait_for_readers*", "Rust rwlock"),

	/* C and C++ libraries. musl's locks are bare futexes to the recorder. */
	LOCK("*pthread_mutex_*lock", "mutex"),
	LOCK("*pthread_rwlock_*lock", "rwlock"),
	LOCK("__cxa_guard_acquire", "static initialiser"),
	LOCK("g_mutex_lock*", "GLib mutex"),
	LOCK("GOMP_critical_*start", "OpenMP critical section"),
	LOCK("gomp_mutex_lock_slow", "OpenMP lock"),
	LOCK("omp_set_*lock", "OpenMP lock"),
	LOCK("QBasicMutex::lockInternal*", "Qt mutex"),
	LOCK("ngx_shmtx_lock", "nginx shared mutex"),
	LOCK("*SpinLock::SlowLock*", "spinlock"),
	LOCK("folly::SharedMutexImpl*::futexWaitForZeroBits*", "folly mutex"),
	PARKED_LOCK("absl::*Mutex::Lock()*", "Abseil mutex"),
	PARKED_LOCK("absl::*Mutex::ReaderLock()*", "Abseil mutex"),

	/* Language runtimes */
	PARKED_LOCK("ObjectMonitor::EnterI*", "Java monitor"),
	PARKED_LOCK("ObjectMonitor::enter*", "Java monitor"),
	OTHER("java.lang.Thread.sleep*", WAIT_SLEEP, "Thread.sleep"),
	LOCK("take_gil", "GIL"),
	LOCK("PyEval_RestoreThread", "GIL"),
	PARKED_LOCK("runtime.lock2", "Go runtime lock"),

	/* V8's collector waits for its helpers in the midst of a turn of the event loop. */
	OTHER("v8::platform::DefaultJobState::Join*", WAIT_PEER, "V8's helper threads"),
	OTHER("v8::internal::Heap::*Garbage*", WAIT_PEER, "V8's helper threads"),
	OTHER("v8::internal::*Sweeper::*", WAIT_PEER, "V8's helper threads"),
	/* node's execSync has an event loop of its own, and Atomics.wait with a time limit is how JavaScript sleeps. */
	OTHER("node::SyncProcessRunner::*", WAIT_CHILD, "child process"),
	OTHER("v8::base::ConditionVariable::WaitFor*", WAIT_SLEEP, "timed wait"),

	/* Threads that wait for work. Python builds its queues and events from the same lock as threading.Lock. */
	OTHER("secure_read", WAIT_IDLE, "next query"),
	OTHER("WaitLatch*", WAIT_IDLE, "latch"),
	OTHER("std::sync::mp?c::*recv*", WAIT_IDLE, "channel"),
	OTHER("crossbeam_channel::*recv*", WAIT_IDLE, "channel"),
	OTHER("std::sys*Condvar*::wait*", WAIT_IDLE, "condition"),
	OTHER("parking_lot::condvar::Condvar::wait*", WAIT_IDLE, "condition"),
	OTHER("tokio::runtime::*park*", WAIT_IDLE, "next task"),
	OTHER("rayon_core::sleep::*", WAIT_IDLE, "next task"),
	OTHER("g_cond_wait*", WAIT_IDLE, "condition"),
	OTHER("gomp_*barrier_wait*", WAIT_IDLE, "OpenMP barrier"),
	OTHER("runtime.note*sleep*", WAIT_IDLE, "next goroutine"),
	OTHER("runtime.find[Rr]unnable", WAIT_IDLE, "next goroutine"),
	OTHER("runtime.sysmon", WAIT_IDLE, "next goroutine"),
	OTHER("runtime.netpoll", WAIT_IDLE, "next goroutine"),
	OTHER("PyThread_acquire_lock*", WAIT_IDLE, "Python lock or queue"),

	/* A program's own lock. */
	NAMED_LIKE_A_LOCK("*[_:][Ll]ock"),
	NAMED_LIKE_A_LOCK("*::[Ll]ock(*"),
	NAMED_LIKE_A_LOCK("*lock_slow*"),
	NAMED_LIKE_A_LOCK("*lock_contended*"),
	NAMED_LIKE_A_LOCK("*[Mm]utex*[_:]lock_*"),
	NAMED_LIKE_A_LOCK("*[Mm]utex*[Aa]cquire*"),
	NAMED_LIKE_A_LOCK("lock_acquire*"),
};

/* Rust's two manglings give "<a::B>::c" and "a::B::c" for one function. */
static bool matches(const struct known_frame *row, const struct frame_name *frame)
{
	char name[LONGEST_NAME];
	size_t length = 0;

	if (!frame->has_symbol || frame->kind == FRAME_KIND_KERNEL)
		return false;
	for (const char *at = frame->function; *at && length + 1 < sizeof(name); at++)
		if (*at != '<' && *at != '>')
			name[length++] = *at;
	name[length] = '\0';
	return fnmatch(row->pattern, name, 0) == 0;
}

static struct frame_matches matches_of(const struct frame_name *frame)
{
	struct frame_matches found = {
		.is_known = true, .any_row = ARRAY_SIZE(table), .well_known_row = ARRAY_SIZE(table)};

	if (frame->matches && frame->matches->is_known)
		return *frame->matches;
	for (size_t i = ARRAY_SIZE(table); i-- > 0;) {
		if (!matches(&table[i], frame))
			continue;
		found.any_row = i;
		if (!table[i].by_name_alone)
			found.well_known_row = i;
	}
	if (frame->matches)
		*frame->matches = found;
	return found;
}

static uint32_t first_user_frame(struct stack_names stack)
{
	uint32_t first = 0;

	while (first < stack.count && stack.details[first]->kind == FRAME_KIND_KERNEL)
		first++;
	return first;
}

/* Where so many calls from `first` on end. What a signal interrupted says nothing of what its handler waits for. */
static uint32_t end_of_reach(struct stack_names stack, uint32_t first, uint32_t calls)
{
	uint32_t end = first;

	while (end < stack.count && calls > 0 && !streq(stack.details[end]->function, FRAME_SIGNAL))
		calls -= stack.details[end++]->inline_depth == 0;
	return end;
}

/* One more than the index of the outermost frame that matches a well-known row, or 0. */
static uint32_t depth_of(const struct known_frame *row, struct stack_names stack)
{
	uint32_t first = first_user_frame(stack);

	for (uint32_t depth = end_of_reach(stack, first, INNERMOST_FRAMES); depth > first; depth--)
		if (matches(row, stack.details[depth - 1]))
			return depth;
	return 0;
}

const struct known_frame *known_frame_in(struct stack_names stack)
{
	uint32_t first = first_user_frame(stack), near_end = end_of_reach(stack, first, NEAREST_FRAMES);
	uint32_t end = end_of_reach(stack, first, INNERMOST_FRAMES);
	size_t row = ARRAY_SIZE(table);

	_Static_assert(NEAREST_FRAMES <= INNERMOST_FRAMES, "the nearest frames are among the innermost");
	for (uint32_t i = first; i < end; i++) {
		struct frame_matches found = matches_of(stack.details[i]);

		row = MIN(row, i < near_end ? found.any_row : found.well_known_row);
	}
	return row < ARRAY_SIZE(table) ? &table[row] : NULL;
}

uint32_t known_frames_on_top(struct stack_names stack)
{
	const struct known_frame *row = known_frame_in(stack);

	if (!row || row->by_name_alone)
		return 0;
	uint32_t depth = depth_of(row, stack);

	/* Where the kernel's object is the lock, the function that waits for it says nothing more. */
	return row->parks || depth == stack.count ? depth - 1 : depth;
}

bool libc_function_only_waits(const char *function)
{
	static const char *const waiters[] = {"pthread_mutex_*",
					      "pthread_cond_*",
					      "pthread_rwlock_*",
					      "pthread_barrier_*",
					      "pthread_*join*",
					      "sem_*",
					      "*_sem_*wait*",
					      "mtx_*",
					      "cnd_*",
					      "thrd_*",
					      "lll_*",
					      "*sleep",
					      "syscall*",
					      "wait*",
					      "recv",
					      "send",
					      "sig*",
					      "lockf*",
					      "eventfd_*",
					      "open*",
					      "*_nocancel",
					      "pread*",
					      "pwrite*",
					      "pselect",
					      "fcntl*",
					      "mq_*",
					      "futex*"};

	function += strspn(function, "_");
	function += starts_with(function, "GI_") ? strlen("GI_") : 0;
	function += strspn(function, "_");
	function += starts_with(function, "libc_") ? strlen("libc_") : 0;
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		if (fnmatch(waiters[i], function, 0) == 0)
			return true;
	/* The wrappers of syscalls have much the same names on every processor. */
	return syscall_number(function, (struct syscall_abi){.processor = PROCESSOR_X86_64}) >= 0;
}
