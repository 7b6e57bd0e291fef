#include "daemon/worker/stream/stalls.h"

#include <fnmatch.h>

#include "lib/arch/host.h"
#include "proto/events.h"
#include "proto/syscalls.h"

/* What a wait in a syscall says of the thread. */
enum call_role {
	ROLE_UNKNOWN,
	ROLE_EVENT_LOOP,
	ROLE_IDLE,  /* for work, unless the thread has an event loop for that */
	ROLE_INPUT, /* likewise; but the syscall condition counts it, because so are replies and files read */
	ROLE_DELAY,
};

static enum call_role role_of_name(const char *name)
{
	static const struct {
		const char *pattern;
		enum call_role role;
	} roles[] = {
		{"epoll_*wait*", ROLE_EVENT_LOOP},
		{"accept*", ROLE_EVENT_LOOP},
		{"*poll", ROLE_IDLE},
		{"ppoll_*", ROLE_IDLE},
		{"*select*", ROLE_IDLE},
		{"futex*", ROLE_IDLE},
		{"wait*", ROLE_IDLE},
		{"pause", ROLE_IDLE},
		{"*sigsuspend", ROLE_IDLE},
		{"*sigtimedwait*", ROLE_IDLE},
		{"io_*getevents*", ROLE_IDLE},
		{"restart_syscall", ROLE_IDLE},
		{"read", ROLE_INPUT},
		{"readv", ROLE_INPUT},
		{"recv*", ROLE_INPUT},
		{"msgrcv", ROLE_INPUT},
		{"mq_timedreceive*", ROLE_INPUT},
		{"sem*op*", ROLE_INPUT},
		{"io_uring_enter", ROLE_INPUT},
		{"splice", ROLE_INPUT},
	};

	for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
		if (fnmatch(roles[i].pattern, name, 0) == 0)
			return roles[i].role;
	return ROLE_DELAY;
}

bool syscall_waits_for_work(const char *name)
{
	enum call_role role = role_of_name(name);

	return role == ROLE_EVENT_LOOP || role == ROLE_IDLE;
}

/* Only the stream's thread asks. */
static enum call_role role_of(const struct off_cpu *off_cpu)
{
	static uint8_t known[2][SYSCALL_SLOTS];

	if (off_cpu->syscall < 0 || off_cpu->syscall >= SYSCALL_SLOTS)
		return ROLE_DELAY;
	uint8_t *role = &known[off_cpu->is_compat][off_cpu->syscall];

	if (*role == ROLE_UNKNOWN)
		*role = role_of_name(syscall_name(off_cpu->syscall, host_syscall_abi(off_cpu->is_compat)) ?: "");
	return *role;
}

/* What the thread waits for shows that it has work in hand. An event loop that awaits a reply is free for others. */
static bool is_held_up(const struct traced_reason *reason)
{
	if (!reason->key || (reason->flags & WAIT_AMONG_OTHERS))
		return false;
	return (reason->flags & WAIT_FOR_REPLY) || reason->action == ACTION_WRITE || reason->action == ACTION_CONNECT;
}

static bool waits_for_work(struct traced_thread *thread)
{
	enum call_role role = role_of(&thread->off_cpu);

	if (role == ROLE_EVENT_LOOP) {
		thread->has_event_loop = true;
		return true;
	}
	if (role == ROLE_DELAY || thread->state == THREAD_UNINTERRUPTIBLE || is_held_up(&thread->reason))
		return false;
	if (thread->wait.futex)
		return !lock_kind_contends(thread->wait.kind);
	return !thread->has_event_loop;
}

static bool is_blocked(const struct off_cpu *off_cpu)
{
	return off_cpu->blocked_ns && !off_cpu->runnable_ns;
}

static bool tell_delay(struct traced_thread *thread, const struct dictionary *dictionary, uint64_t now_ns)
{
	uint64_t begin_ns = thread->off_cpu.told_ns;

	if (now_ns <= begin_ns)
		return false;
	thread->off_cpu.told_ns = now_ns;
	return stall_see_wait(&thread->stalls, dictionary, thread->stack, begin_ns, now_ns);
}

bool stalls_tick(struct traced_thread *thread, const struct dictionary *dictionary, uint64_t now_ns)
{
	return is_blocked(&thread->off_cpu) && !waits_for_work(thread) && tell_delay(thread, dictionary, now_ns);
}

static bool end_block(struct traced_thread *thread, const struct dictionary *dictionary, uint64_t now_ns,
		      bool are_waits_sampled)
{
	struct off_cpu *off_cpu = &thread->off_cpu;

	if (!is_blocked(off_cpu))
		return false;
	if (!waits_for_work(thread))
		return tell_delay(thread, dictionary, now_ns);
	uint64_t idle_ns = are_waits_sampled ? 0 : now_ns - MIN(now_ns, off_cpu->blocked_ns);

	/* How many turns it stands for is known once the thread runs. */
	stall_see_idle(&thread->stalls, dictionary, thread->stack, idle_ns, 0);
	off_cpu->was_idle = true;
	return false;
}

static void end_wait(struct traced_thread *thread, const struct dictionary *dictionary, const struct entry *switch_in)
{
	const struct off_cpu *off_cpu = &thread->off_cpu;

	if (off_cpu->was_idle)
		stall_see_idle(&thread->stalls, dictionary, 0, 0, MAX(switch_in->as.SWITCH_IN.weight, 1));
	else if (off_cpu->runnable_ns && switch_in->time_ns > off_cpu->runnable_ns)
		stall_see_preemption(&thread->stalls, switch_in->time_ns - off_cpu->runnable_ns);
}

bool stalls_see(struct traced_thread *thread, const struct dictionary *dictionary, const struct entry *entry,
		bool are_waits_sampled)
{
	if (entry->type == EV_CPU_SAMPLE)
		return stall_see_sample(&thread->stalls, dictionary, entry->stack, entry->time_ns,
					entry->as.CPU_SAMPLE.period);
	if (entry->type != EV_WAKEUP && entry->type != EV_SWITCH_IN)
		return false;
	bool has_stalled = end_block(thread, dictionary, entry->time_ns, are_waits_sampled);

	if (entry->type == EV_SWITCH_IN)
		end_wait(thread, dictionary, entry);
	return has_stalled;
}
