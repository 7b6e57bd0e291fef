/* Records the beginning of each hidden wait that is long already and has not ended: see waits.h. */
#include "bpf/zones/waits.h"

/* After this long, the interrupt that was to read a stack is not coming. */
#define INTERRUPT_PATIENCE_NS 5000000

struct look {
	struct scratch scratch;
	struct wait wait; /* a copy: the thread may run and begin another at any moment */
};

/* The worker runs one look at a time. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct look);
} looks SEC(".maps");

static __always_inline bool has_been_woken(struct task_struct *task)
{
	__u32 state = *(volatile __u32 *)&task->__state;

	return state == 0 || state == TASK_WAKING;
}

/* Returns whether the wait has been recorded. */
static __always_inline bool look_at(struct look *look, struct thread *thread, struct task_struct *task, __u64 stamp)
{
	struct wait *wait = &look->wait;
	struct scratch *scratch = &look->scratch;
	bool has_ended = phase_of(stamp) == WAIT_ENDED;
	enum reach reach = has_ended ? REACH_NONE : REACH_OTHER;
	__u64 now_ns = bpf_ktime_get_boot_ns();

	*wait = *live_wait(thread, task);
	wait->stamp = stamp;
	if (has_ended ? now_ns < wait->ended_ns + INTERRUPT_PATIENCE_NS : !wait_is_long(wait, now_ns))
		return false;
	walk_waiter(scratch, thread, wait, task, reach);
	if (!has_ended && !is_still_in(wait, task))
		return false;
	if (!wait_take(live_wait(thread, task), stamp, has_ended ? WAIT_NONE : WAIT_RECORDED))
		return false;
	record_deferred_begin(scratch, thread, wait, task, reach);
	if (!has_ended && has_been_woken(task) && is_still_in(wait, task))
		record_noted_wake(scratch, thread, wait, latest_wake(thread, task));
	return true;
}

/* It writes to the rings, because a visit whose output does not fit is made again, and a wait is taken only once. */
SEC("iter.s/task")
int sched_open_wait(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	__u32 zero = 0;

	if (!task || !in_scope(task->tgid) || !(control.zones & ZONES_OF_WAITS))
		return 0;
	struct thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	struct look *look = bpf_map_lookup_elem(&looks, &zero);

	if (!thread || !look || thread->exited)
		return 0;
	__u64 stamp = *(volatile __u64 *)&live_wait(thread, task)->stamp;

	if ((wait_is(stamp, task, WAIT_HIDDEN) || wait_is(stamp, task, WAIT_ENDED)) &&
	    !look_at(look, thread, task, stamp))
		control.has_hidden_waits = true;
	return 0;
}
