/* Times the ptrace hold of a launched command. Only the scheduler sees all of it: a process also waits while the
 * launcher serves another, and for both of them to be woken. It also sums the command's other waits for a CPU, which
 * the worker may have caused. */
#include "bpf/core/scope.h"

#define JOBCTL_LISTENING (1UL << 22)
/* The running median moves by this fraction of itself for each turn, from at most the second. */
#define MEDIAN_STEPS 32
#define FIRST_STOP_NS 20000

/* A stop also costs CPU time: two switches, a signal, and cold caches. The loader is stopped twice for each syscall and
 * does little between the stops, so the median of the turns from one stop to the next is taken for that cost. */
static __always_inline void count_stop(struct cpu_state *cpu, __u64 turn_ns, bool is_stopped_again)
{
	__u64 step_ns = cpu->stop_ns / MEDIAN_STEPS + 1;

	if (is_stopped_again && !cpu->stop_ns)
		cpu->stop_ns = turn_ns < FIRST_STOP_NS ? turn_ns : FIRST_STOP_NS;
	else if (is_stopped_again)
		cpu->stop_ns += turn_ns > cpu->stop_ns ? step_ns : -step_ns;
	cpu->stopping_ns += turn_ns < cpu->stop_ns ? turn_ns : cpu->stop_ns;
}

/* The worker's look at the processes' clocks misses most of a short life, so their CPU time is summed here too. */
static __always_inline void leave_cpu(struct thread *thread, struct task_struct *task)
{
	struct cpu_state *cpu = this_cpu();
	__u64 turn_ns = task->se.sum_exec_runtime - thread->ran_ns;
	__u64 run_delay_ns = bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
	bool is_stopped = (task->__state & __TASK_TRACED) && is_held(task);

	if (!cpu)
		return;
	thread->ran_ns += turn_ns;
	cpu->ran_ns += turn_ns;
	if (thread->held_since_ns)
		count_stop(cpu, turn_ns, is_stopped);
	else if (!is_peer(task->tgid))
		cpu->run_delay_ns += run_delay_ns - thread->run_delay_ns;
	thread->run_delay_ns = run_delay_ns;
	thread->held_since_ns = is_stopped ? bpf_ktime_get_boot_ns() : 0;
}

static __always_inline void get_cpu(struct thread *thread, struct task_struct *task)
{
	struct cpu_state *cpu = this_cpu();

	/* What job control has stopped would not have run anyway. */
	if (cpu && thread->held_since_ns && !(task->jobctl & JOBCTL_LISTENING))
		cpu->held_ns += bpf_ktime_get_boot_ns() - thread->held_since_ns;
}

SEC("tp_btf/sched_switch")
int hold_switch(__u64 *args)
{
	struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	/* Not by scope, which a process leaves before its last turn is over. */
	struct thread *leaving = bpf_task_storage_get(&threads, previous, NULL, 0);
	struct thread *coming = bpf_task_storage_get(&threads, next, NULL, 0);

	if (leaving)
		leave_cpu(leaving, previous);
	if (coming)
		get_cpu(coming, next);
	return 0;
}
