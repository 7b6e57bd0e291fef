#include "tests/harness/scenes.h"

#include <sys/syscall.h>

struct synthetic *scene_new(const char *program)
{
	struct trace_info info = {.name = "made", .cpu_count = 8};

	snprintf(info.target, sizeof(info.target), "%s", program);
	struct synthetic *capture = at_test_end((void (*)(void *))synthetic_free, synthetic_new_with(&info));

	synthetic_zones(capture,
			ZONES_OF_WAITS | ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_HEAP) | ZONE_BIT(ZONE_PROFILE));
	synthetic_process(capture, 0, SCENE_PID, program);
	return capture;
}

void scene_name_lock(struct synthetic *capture, uint64_t lock, const char *name)
{
	synthetic_add(capture, ENTRY(capture->end_ns, SCENE_PID, EV_OBJECT_NAME, ARGS(lock), TEXT(name)));
}

void scene_sleep(struct synthetic *capture, uint64_t time_ns, uint32_t tid, const char *stack)
{
	synthetic_add(capture,
		      ENTRY(time_ns, tid, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .syscall = SYS_clock_nanosleep),
			    .stack = synthetic_stack(capture, stack)));
}

void scene_wake(struct synthetic *capture, uint64_t time_ns, uint32_t tid)
{
	synthetic_add(capture, ENTRY(time_ns, tid, NAMED(WAKEUP, .context = WAKE_TIMER)));
	synthetic_add(capture, ENTRY(time_ns, tid, EV_SWITCH_IN, ARGS(0)));
}

void scene_wait(struct synthetic *capture, uint64_t time_ns, uint32_t tid, uint64_t lock, uint32_t holder,
		const char *stack)
{
	uint32_t frames = synthetic_stack(capture, stack);

	synthetic_add(capture, ENTRY(time_ns, tid, NAMED(SWITCH_OUT, .state = THREAD_SLEEPING, .syscall = SYS_futex),
				     .stack = frames));
	synthetic_add(capture,
		      ENTRY(time_ns, tid, NAMED(LOCK_WAIT_BEGIN, .object = lock, .kind = LOCK_MUTEX, .holder = holder),
			    .stack = frames));
}

void scene_release(struct synthetic *capture, uint64_t time_ns, uint32_t waiter, uint64_t lock, uint32_t releaser,
		   const char *stack)
{
	uint32_t frames = synthetic_stack(capture, stack);

	synthetic_add(capture, ENTRY(time_ns, waiter,
				     NAMED(WAKEUP, .context = WAKE_TASK, .waker = releaser, .waker_pid = SCENE_PID),
				     .stack = frames));
	synthetic_add(capture,
		      ENTRY(time_ns, waiter, NAMED(LOCK_WAKE, .object = lock, .releaser = releaser), .stack = frames));
	synthetic_add(capture, ENTRY(time_ns, waiter, EV_SWITCH_IN, ARGS(0)));
	synthetic_add(capture, ENTRY(time_ns, waiter, EV_LOCK_WAIT_END, ARGS(lock)));
}

const char *scene_open(struct synthetic *capture, uint64_t end_ns)
{
	capture->end_ns = end_ns;
	unlink("page.html");
	tracectl_ok("export", "html", synthetic_finish(capture), "-o", "page.html");
	page_open("page.html");
	return capture->path;
}
