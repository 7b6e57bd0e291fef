/* The kernel trace, in the names of lttng-modules 2.11. Trace Compass charges a syscall or a wake-up to whichever
 * thread its CPU last switched to, and a capture has only the switches of traced threads. So where an entry shows a
 * thread on a CPU that the trace does not have it on, a switch is put in. */
#include "cli/export/ctf.h"
#include "cli/foreign/rtems.h"
#include "proto/syscalls.h"

/* prev_state, in the bits of the old kernels that Trace Compass goes by. */
enum switch_state {
	SWITCH_PREEMPTED = 0,
	SWITCH_SLEEPING = 1,
	SWITCH_UNINTERRUPTIBLE = 2,
	SWITCH_DEAD = 64,
	SWITCH_UNKNOWN = 0x100,
};

enum statedump_status {
	STATUS_UNNAMED = 0,
	STATUS_WAIT_CPU = 2,
	STATUS_WAIT = 5,
};

#define UNKNOWN_IRQ (-1)
#define UNKNOWN_SOFTIRQ 10 /* one past the kernel's last */

struct task {
	uint32_t pid, parent_pid;
	uint32_t cpu; /* where it runs, if that CPU agrees */
	int64_t priority;
	enum statedump_status status;
	bool announced, newborn, exited;
};

static struct task *task_of(struct ctf *ctf, uint32_t tid)
{
	return map_put(&ctf->tasks, tid, NULL);
}

static bool is_alive(const struct ctf *ctf, uint32_t tid)
{
	const struct task *task = map_get(&ctf->tasks, tid);

	return tid && task && !task->exited;
}

/* Linux has one id for all idle threads. */
static uint32_t unless_idle(const struct ctf *ctf, uint64_t tid)
{
	return ctf->from_rtems && rtems_is_idle(tid) ? 0 : tid;
}

static const char *name_of(const struct ctf *ctf, uint32_t tid)
{
	return reader_thread_name(ctf->reader, tid);
}

static void emit(struct ctf *ctf, uint32_t cpu, const struct ctf_event *event)
{
	uint32_t tid = ctf->cpus[cpu].tid;
	const struct task *task = map_get(&ctf->tasks, tid);

	if (ctf->writing)
		ctf_write(ctf->kernel_trace,
			  &(struct ctf_place){
				  .time_ns = ctf->now_ns, .cpu = cpu, .tid = tid, .pid = task ? task->pid : 0},
			  event);
}

static void emit_generic(struct ctf *ctf, const struct entry *entry)
{
	if (ctf->writing)
		ctf_write_generic(
			ctf->kernel_trace,
			&(struct ctf_place){
				.time_ns = ctf->now_ns, .cpu = ctf_cpu_of(entry), .tid = entry->tid, .pid = entry->pid},
			entry);
}

/* `name` is for a thread that is not traced, and may be NULL. */
struct party {
	uint32_t tid;
	bool idle;
	const char *name;
};

static const char *party_name(const struct ctf *ctf, struct party party)
{
	return party.name ? party.name : party.tid ? name_of(ctf, party.tid) : party.idle ? "idle" : "(not traced)";
}

static int64_t priority_of(const struct ctf *ctf, uint32_t tid)
{
	const struct task *task = map_get(&ctf->tasks, tid);

	return task ? task->priority : 0;
}

static void emit_switch(struct ctf *ctf, uint32_t cpu, struct party prev, enum switch_state state, struct party next)
{
	emit(ctf, cpu,
	     CTF_EVENT("", "sched_switch", CTF_TEXT("prev_comm", party_name(ctf, prev)), CTF_INT("prev_tid", prev.tid),
		       CTF_INT("prev_prio", priority_of(ctf, prev.tid)),
		       CTF_INT("prev_state", prev.tid ? state : SWITCH_PREEMPTED),
		       CTF_TEXT("next_comm", party_name(ctf, next)), CTF_INT("next_tid", next.tid),
		       CTF_INT("next_prio", priority_of(ctf, next.tid))));
	ctf->cpus[cpu].tid = next.tid;
	ctf->cpus[cpu].idle = next.idle;
}

static struct party running_on(const struct ctf *ctf, uint32_t cpu)
{
	return (struct party){.tid = ctf->cpus[cpu].tid, .idle = ctf->cpus[cpu].idle};
}

static void take_off_cpu(struct ctf *ctf, uint32_t tid, enum switch_state state)
{
	uint32_t cpu = task_of(ctf, tid)->cpu;

	if (ctf->cpus[cpu].tid == tid)
		emit_switch(ctf, cpu, running_on(ctf, cpu), state, (struct party){});
}

static void switch_to(struct ctf *ctf, uint32_t cpu, enum switch_state state, struct party next)
{
	if (next.tid) {
		take_off_cpu(ctf, next.tid, SWITCH_UNKNOWN);
		task_of(ctf, next.tid)->cpu = cpu;
	}
	emit_switch(ctf, cpu, running_on(ctf, cpu), state, next);
}

static void run_on(struct ctf *ctf, uint32_t cpu, uint32_t tid)
{
	if (ctf->cpus[cpu].tid != tid)
		switch_to(ctf, cpu, SWITCH_UNKNOWN, (struct party){.tid = tid, .idle = tid == 0 && ctf->from_rtems});
}

static enum switch_state switch_state_of(uint64_t state)
{
	switch (state) {
	case THREAD_RUNNING:
	case THREAD_RUNNABLE:
		return SWITCH_PREEMPTED;
	case THREAD_SLEEPING:
	case THREAD_STOPPED:
	case THREAD_TRACED:
		return SWITCH_SLEEPING;
	case THREAD_UNINTERRUPTIBLE:
		return SWITCH_UNINTERRUPTIBLE;
	case THREAD_DEAD:
		return SWITCH_DEAD;
	default:
		return SWITCH_UNKNOWN;
	}
}

static void add_switch(struct ctf *ctf, const struct entry *entry)
{
	uint32_t cpu = ctf_cpu_of(entry), tid = unless_idle(ctf, entry->tid),
		 next = unless_idle(ctf, entry->as.SWITCH_OUT.next);
	struct task *task = task_of(ctf, entry->tid);

	ctf->cpus[cpu].in_irq = ctf->cpus[cpu].in_softirq = false; /* in case their ends were lost */
	if (task->exited)
		return;
	task->newborn = false;
	task->priority =
		(int64_t)(entry->type == EV_SWITCH_IN ? entry->as.SWITCH_IN.priority : entry->as.SWITCH_OUT.priority);
	task->status = entry->type == EV_SWITCH_IN || entry->as.SWITCH_OUT.state <= THREAD_RUNNABLE ? STATUS_WAIT_CPU
												    : STATUS_WAIT;
	run_on(ctf, cpu, tid);
	if (entry->type == EV_SWITCH_OUT)
		switch_to(ctf, cpu, switch_state_of(entry->as.SWITCH_OUT.state),
			  (struct party){.tid = is_alive(ctf, next) && next != tid ? next : 0,
					 .idle = next == 0 && ctf->from_rtems});
}

static void emit_irq(struct ctf *ctf, uint32_t cpu, bool begins, int64_t irq, struct bytes name, uint64_t handled)
{
	if (begins)
		emit(ctf, cpu, CTF_EVENT("", "irq_handler_entry", CTF_INT("irq", irq), CTF_BYTES("name", name)));
	else
		emit(ctf, cpu, CTF_EVENT("", "irq_handler_exit", CTF_INT("irq", irq), CTF_INT("ret", handled)));
}

static void add_irq(struct ctf *ctf, const struct entry *entry)
{
	ctf->cpus[ctf_cpu_of(entry)].in_irq = entry->type == EV_IRQ_ENTRY;
	emit_irq(ctf, ctf_cpu_of(entry), entry->type == EV_IRQ_ENTRY, (int64_t)entry->as.IRQ_ENTRY.irq, entry->data[0],
		 entry->arg_count > EVENT_ARG_INDEX(IRQ_EXIT, handled) ? entry->as.IRQ_EXIT.handled : 1);
}

static void emit_softirq(struct ctf *ctf, uint32_t cpu, bool begins, uint64_t vector)
{
	emit(ctf, cpu, CTF_EVENT("irq_softirq_", begins ? "entry" : "exit", CTF_UINT("vec", vector)));
}

static void add_softirq(struct ctf *ctf, const struct entry *entry)
{
	ctf->cpus[ctf_cpu_of(entry)].in_softirq = entry->type == EV_SOFTIRQ_ENTRY;
	emit_softirq(ctf, ctf_cpu_of(entry), entry->type == EV_SOFTIRQ_ENTRY, entry->as.SOFTIRQ_ENTRY.vector);
}

/* Without these around a wake-up, the thread that was interrupted would be taken for the waker. */
static void emit_wake_context(struct ctf *ctf, uint32_t cpu, uint64_t context, bool begins)
{
	if (context == WAKE_TIMER)
		emit(ctf, cpu, CTF_EVENT("timer_hrtimer_expire_", begins ? "entry" : "exit", CTF_HEX("hrtimer", 0)));
	else if (context == WAKE_SOFTIRQ && !ctf->cpus[cpu].in_softirq)
		emit_softirq(ctf, cpu, begins, UNKNOWN_SOFTIRQ);
	else if (context >= WAKE_HARDIRQ && !ctf->cpus[cpu].in_irq)
		emit_irq(ctf, cpu, begins, UNKNOWN_IRQ, bytes_of("unknown"), 1);
}

/* A waker that is not traced gets the CPU for the instant of the wake-up. */
static void add_wakeup(struct ctf *ctf, const struct entry *entry)
{
	uint32_t cpu = ctf_cpu_of(entry), waker = entry->as.WAKEUP.context == WAKE_TASK ? entry->as.WAKEUP.waker : 0;
	_free_ char *name = entry->data_count ? xstrndup(entry->data[0].data, entry->data[0].size) : NULL;
	bool visits = waker && !is_alive(ctf, waker);
	struct party visitor = {.tid = waker, .name = name};

	if (visits)
		emit_switch(ctf, cpu, running_on(ctf, cpu), SWITCH_UNKNOWN, visitor);
	else if (entry->as.WAKEUP.context == WAKE_TASK)
		run_on(ctf, cpu, waker);
	struct task *task = task_of(ctf, entry->tid);

	task->status = STATUS_WAIT_CPU;
	emit_wake_context(ctf, cpu, entry->as.WAKEUP.context, true);
	emit(ctf, cpu,
	     CTF_EVENT("", TAKE(task->newborn, false) ? "sched_wakeup_new" : "sched_waking",
		       CTF_TEXT("comm", name_of(ctf, entry->tid)), CTF_INT("tid", entry->tid),
		       CTF_INT("prio", task->priority), CTF_INT("target_cpu", entry->as.WAKEUP.target_cpu)));
	emit_wake_context(ctf, cpu, entry->as.WAKEUP.context, false);
	if (visits)
		emit_switch(ctf, cpu, visitor, map_get(&ctf->tasks, waker) ? SWITCH_DEAD : SWITCH_UNKNOWN,
			    (struct party){});
}

static void add_syscall(struct ctf *ctf, const struct entry *entry)
{
	static const char *const prefixes[2][2] = {{"syscall_entry_", "syscall_exit_"},
						   {"compat_syscall_entry_", "compat_syscall_exit_"}};
	bool compat = entry->flags & ENTRY_COMPAT, exits = entry->type == EV_SYSCALL_EXIT;
	const char *name = syscall_name(entry->as.SYSCALL_ENTRY.number, entry_syscall_abi(entry));
	struct ctf_field fields[CTF_MAX_FIELDS];
	size_t count = 0;

	if (!name)
		fields[count++] = (struct ctf_field)CTF_INT("id", entry->as.SYSCALL_ENTRY.number);
	if (exits && entry->arg_count > EVENT_ARG_INDEX(SYSCALL_EXIT, result))
		fields[count++] = (struct ctf_field)CTF_INT("ret", entry->as.SYSCALL_EXIT.result);
	count = ctf_add_fields(fields, count, entry, exits ? 2 : 1);
	run_on(ctf, ctf_cpu_of(entry), entry->tid);
	emit(ctf, ctf_cpu_of(entry),
	     &(struct ctf_event){.prefix = prefixes[compat][exits],
				 .name = name ?: "unknown",
				 .fields = fields,
				 .field_count = count});
}

static void dump_task(struct ctf *ctf, uint32_t tid, const struct task *task)
{
	if (unless_idle(ctf, tid))
		emit(ctf, 0,
		     CTF_EVENT("", "lttng_statedump_process_state", CTF_INT("tid", tid), CTF_INT("pid", task->pid),
			       CTF_INT("ppid", task->parent_pid), CTF_TEXT("name", name_of(ctf, tid)),
			       CTF_INT("status", task->status), CTF_UINT("cpu", task->cpu)));
}

static void sync_task(struct ctf *ctf, const struct entry *entry)
{
	struct task *task = task_of(ctf, entry->tid);

	if (task->announced && !task->exited)
		return;
	task->announced = true;
	task->exited = false;
	task->pid = entry->pid;
	if (entry->arg_count > EVENT_ARG_INDEX(SYNC_THREAD, state) && entry->as.SYNC_THREAD.state < THREAD_DEAD)
		task->status = entry->as.SYNC_THREAD.state <= THREAD_RUNNABLE ? STATUS_WAIT_CPU : STATUS_WAIT;
	dump_task(ctf, entry->tid, task);
}

/* The process's own entry has come just before, and has left its parent here. */
static void start_task(struct ctf *ctf, const struct entry *entry)
{
	struct task *task = task_of(ctf, entry->tid);
	uint32_t parent = entry->tid == entry->pid ? task->parent_pid
						   : unless_idle(ctf, MAX((int64_t)entry->as.THREAD_START.parent, 0));

	*task = (struct task){.pid = entry->pid,
			      .parent_pid = entry->tid == entry->pid ? parent : 0,
			      .announced = true,
			      .newborn = true};
	emit(ctf, ctf_cpu_of(entry),
	     CTF_EVENT("", "sched_process_fork", CTF_TEXT("parent_comm", name_of(ctf, parent)),
		       CTF_INT("parent_tid", parent), CTF_TEXT("child_comm", name_of(ctf, entry->tid)),
		       CTF_INT("child_tid", entry->tid), CTF_INT("child_pid", entry->pid)));
}

static void end_task(struct ctf *ctf, uint32_t cpu, uint32_t tid)
{
	const struct ctf_field fields[] = {CTF_TEXT("comm", name_of(ctf, tid)), CTF_INT("tid", tid)};

	task_of(ctf, tid)->exited = true;
	emit(ctf, cpu,
	     &(struct ctf_event){
		     .prefix = "sched_process_", .name = "exit", .fields = fields, .field_count = ARRAY_SIZE(fields)});
	take_off_cpu(ctf, tid, SWITCH_DEAD);
	emit(ctf, cpu,
	     &(struct ctf_event){
		     .prefix = "sched_process_", .name = "free", .fields = fields, .field_count = ARRAY_SIZE(fields)});
}

static void add_exec(struct ctf *ctf, const struct entry *entry)
{
	if (entry->as.PROCESS_EXEC.old_tid != entry->tid && is_alive(ctf, entry->as.PROCESS_EXEC.old_tid))
		end_task(ctf, ctf_cpu_of(entry), entry->as.PROCESS_EXEC.old_tid);
	task_of(ctf, entry->tid)->exited = false;
	run_on(ctf, ctf_cpu_of(entry), entry->tid);
	emit(ctf, ctf_cpu_of(entry),
	     CTF_EVENT("", "sched_process_exec", CTF_BYTES("filename", entry->data[1]), CTF_INT("tid", entry->tid),
		       CTF_INT("old_tid", entry->as.PROCESS_EXEC.old_tid)));
}

/* False for an entry that LTTng has no event for. */
static bool add_thread_entry(struct ctf *ctf, const struct entry *entry)
{
	switch (entry->type) {
	case EV_SWITCH_IN:
	case EV_SWITCH_OUT:
		add_switch(ctf, entry);
		return true;
	case EV_WAKEUP:
		add_wakeup(ctf, entry);
		return true;
	case EV_MIGRATE:
		emit(ctf, ctf_cpu_of(entry),
		     CTF_EVENT("", "sched_migrate_task", CTF_TEXT("comm", name_of(ctf, entry->tid)),
			       CTF_INT("tid", entry->tid), CTF_INT("orig_cpu", entry->as.MIGRATE.from_cpu),
			       CTF_INT("dest_cpu", entry->as.MIGRATE.to_cpu)));
		return true;
	case EV_PRIORITY_INHERIT:
		emit(ctf, ctf_cpu_of(entry),
		     CTF_EVENT("", "sched_pi_setprio", CTF_TEXT("comm", name_of(ctf, entry->tid)),
			       CTF_INT("tid", entry->tid), CTF_INT("oldprio", entry->as.PRIORITY_INHERIT.old_priority),
			       CTF_INT("newprio", entry->as.PRIORITY_INHERIT.priority)));
		return true;
	case EV_SYSCALL_ENTRY:
	case EV_SYSCALL_EXIT:
		add_syscall(ctf, entry);
		return true;
	case EV_SYNC_THREAD:
		sync_task(ctf, entry);
		return true;
	case EV_THREAD_START:
		start_task(ctf, entry);
		return true;
	case EV_THREAD_EXIT:
		end_task(ctf, ctf_cpu_of(entry), entry->tid);
		return true;
	case EV_PROCESS_EXEC:
		add_exec(ctf, entry);
		return true;
	case EV_PROGRAM_START:
	case EV_SYNC_PROCESS:
		task_of(ctf, entry->tid)->parent_pid = entry->as.PROGRAM_START.parent;
		return false;
	default:
		return false;
	}
}

/* While waits are sampled, a thread may leave its CPU unrecorded. So it has the CPU only for the instant of an entry.
 */
static void vacate_cpus(struct ctf *ctf, const struct entry *entry)
{
	bool all = entry->type == EV_ZONE_STATE;

	if (coverage_state(reader_coverage(ctf->reader), ZONE_SCHED) != ZONE_SAMPLED)
		return;
	for (uint32_t cpu = all ? 0 : ctf_cpu_of(entry); cpu < (all ? CTF_CPU_LIMIT : ctf_cpu_of(entry) + 1); cpu++)
		if (ctf->cpus[cpu].tid)
			take_off_cpu(ctf, ctf->cpus[cpu].tid, SWITCH_UNKNOWN);
}

void ctf_kernel_add(struct ctf *ctf, const struct entry *entry)
{
	if (entry->type == EV_DATA_LOSS && ctf->writing)
		ctf_discard(ctf->kernel_trace, &(struct ctf_place){.time_ns = ctf->now_ns, .cpu = ctf_cpu_of(entry)},
			    entry->as.DATA_LOSS.count);
	if (entry->type == EV_IRQ_ENTRY || entry->type == EV_IRQ_EXIT)
		add_irq(ctf, entry);
	else if (entry->type == EV_SOFTIRQ_ENTRY || entry->type == EV_SOFTIRQ_EXIT)
		add_softirq(ctf, entry);
	else if (!entry->tid || !add_thread_entry(ctf, entry))
		emit_generic(ctf, entry);
	vacate_cpus(ctf, entry);
}

void ctf_kernel_begin(struct ctf *ctf)
{
	ctf->from_rtems = streq(reader_summary(ctf->reader)->info.source, TRACE_SOURCE_RTEMS);
	ctf->tasks = MAP_OF(struct task);
	ctf->kernel_trace = ctf_trace_new(&ctf->kernel, "kernel");
}

void ctf_kernel_open_window(struct ctf *ctf)
{
	MAP_FOREACH(struct task, task, &ctf->tasks)
		if (task->announced && !task->exited)
			dump_task(ctf, map_key(task), task);
	for (uint32_t cpu = 0; cpu < CTF_CPU_LIMIT; cpu++)
		if (ctf->cpus[cpu].tid)
			emit_switch(ctf, cpu, (struct party){}, SWITCH_UNKNOWN, running_on(ctf, cpu));
}

void ctf_kernel_finish(struct ctf *ctf)
{
	ctf_domain_finish(&ctf->kernel);
	map_free(&ctf->tasks);
}
