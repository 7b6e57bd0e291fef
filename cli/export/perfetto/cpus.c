#include "cli/export/perfetto/cpus.h"

#include "lib/text/escape.h"

#define CPU_LIMIT 1024 /* Perfetto refuses more */
#define DEFAULT_PRIORITY 120

/* As the sched_switch tracepoint reports them. */
enum task_state {
	TASK_RUNNABLE = 0,
	TASK_SLEEPING = 0x1,
	TASK_UNINTERRUPTIBLE = 0x2,
	TASK_STOPPED = 0x4,
	TASK_TRACED = 0x8,
	TASK_DEAD = 0x10,
	/* Perfetto has no state for "unknown". Only kernel threads are ever parked, so this cannot mislead. */
	TASK_PARKED = 0x40,
	TASK_PREEMPTED = 0x100,
};

/* One side of a switch. Without a thread it is the idle one. */
struct task {
	const struct thread *thread;
	int priority;
	enum task_state state;
};

/* A thread that is blocked when it is first seen. Only a switch can tell Perfetto that, so it gets a run of no length,
 * on a CPU on which nothing has run yet. */
struct arrival {
	struct task task;
	uint64_t time_ns;
};

struct cpu {
	/* The last run. Its end is written once the thread's next state is known, and at the latest before the next. */
	struct task leaving;
	uint64_t left_ns;
	bool state_known;
	/* The first run. Its beginning is written last, to follow the arrivals that have its time. */
	bool used;
	struct task first;
	uint64_t first_ns;
};

/* What Perfetto takes a thread to be doing. */
struct shown {
	enum activity activity;
	uint32_t leaving_cpu; /* counted from 1, while the thread's next state is awaited there */
};

struct cpus {
	struct stream *stream;
	struct cpu cpu[CPU_LIMIT];
	uint32_t count;
	struct map threads; /* struct shown by index */
	VEC(struct arrival) arrivals;
	struct out names[2];
};

struct cpus *cpus_new(struct stream *stream)
{
	struct cpus *cpus = xcalloc(1, sizeof(*cpus));

	cpus->stream = stream;
	cpus->count = 1;
	cpus->threads = MAP_OF(struct shown);
	cpus->names[0] = cpus->names[1] = OUT_TO_MEMORY;
	return cpus;
}

void cpus_free(struct cpus *cpus)
{
	map_free(&cpus->threads);
	vec_free(&cpus->arrivals);
	out_free(&cpus->names[0]);
	out_free(&cpus->names[1]);
	free(cpus);
}

static void write_event(struct cpus *cpus, uint32_t cpu, Perfetto__CpuEvent *event, uint64_t time_ns)
{
	Perfetto__CpuEvents bundle = PERFETTO__CPU_EVENTS__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	event->time_ns = cpus->stream->boottime_ns + time_ns;
	bundle.cpu = cpu;
	bundle.n_events = 1;
	bundle.events = &event;
	packet.cpu_events = &bundle;
	stream_write(cpus->stream, &packet);
}

static char *name_of(const struct thread *thread, struct out *buffer)
{
	if (!thread)
		return "swapper";
	buffer->used = 0;
	out_escaped(buffer, thread->name);
	return (char *)out_string(buffer);
}

static void write_switch(struct cpus *cpus, uint32_t cpu, struct task previous, struct task next, uint64_t time_ns)
{
	Perfetto__Switch change = PERFETTO__SWITCH__INIT;
	Perfetto__CpuEvent event = PERFETTO__CPU_EVENT__INIT;

	change.previous_name = name_of(previous.thread, &cpus->names[0]);
	change.previous_tid = previous.thread ? previous.thread->tid : 0;
	change.previous_priority = previous.priority;
	change.previous_state = previous.state;
	change.next_name = name_of(next.thread, &cpus->names[1]);
	change.next_tid = next.thread ? next.thread->tid : 0;
	change.next_priority = next.priority;
	event.current_tid = change.previous_tid;
	event.context_switch = &change;
	write_event(cpus, cpu, &event, time_ns);
}

static const struct task idle = {.priority = DEFAULT_PRIORITY};

static void write_waking(struct cpus *cpus, const struct interval *interval)
{
	Perfetto__Waking waking = PERFETTO__WAKING__INIT;
	Perfetto__CpuEvent event = PERFETTO__CPU_EVENT__INIT;

	waking.name = name_of(interval->thread, &cpus->names[0]);
	waking.tid = interval->thread->tid;
	event.waking = &waking;
	event.current_tid = interval->wake.tid; /* the idle thread for a timer or an interrupt */
	write_event(cpus, interval->cpu < CPU_LIMIT ? interval->cpu : 0, &event, interval->span.begin_ns);
}

static enum task_state state_of(const struct interval *interval)
{
	if (interval->activity == ACTIVITY_RUNNABLE)
		return interval->preempted ? TASK_PREEMPTED : TASK_RUNNABLE;
	if (interval->activity != ACTIVITY_BLOCKED)
		return TASK_PARKED;
	switch (interval->state) {
	case THREAD_UNINTERRUPTIBLE:
		return TASK_UNINTERRUPTIBLE;
	case THREAD_STOPPED:
		return TASK_STOPPED;
	case THREAD_TRACED:
		return TASK_TRACED;
	case THREAD_DEAD:
		return TASK_DEAD;
	default:
		return TASK_SLEEPING;
	}
}

/* If the thread's last run still waits for the state that followed it, this is that state. */
static void settle(struct cpus *cpus, struct shown *shown, enum task_state state, enum activity activity)
{
	if (!shown->leaving_cpu)
		return;

	struct cpu *cpu = &cpus->cpu[TAKE(shown->leaving_cpu, 0) - 1];

	cpu->leaving.state = state;
	cpu->state_known = true;
	shown->activity = activity;
}

/* Takes the CPU's last run, with the state that its thread went into. */
static struct task take_leaving(struct cpus *cpus, struct cpu *cpu)
{
	if (cpu->leaving.thread && !cpu->state_known) {
		/* None of its intervals has ended since, so the open one is the next. */
		const struct interval *next = model_open_interval(cpu->leaving.thread);

		settle(cpus, map_get(&cpus->threads, cpu->leaving.thread->index), state_of(next), next->activity);
	}
	return TAKE(cpu->leaving, idle);
}

static void add_run(struct cpus *cpus, const struct interval *interval)
{
	struct cpu *cpu = &cpus->cpu[interval->cpu];
	struct task task = {.thread = interval->thread, .priority = interval->priority};
	struct task previous = take_leaving(cpus, cpu);
	/* Runs overlap only where a switch was lost. */
	uint64_t begin_ns = MAX(interval->span.begin_ns, cpu->left_ns);

	if (previous.thread && cpu->left_ns < begin_ns)
		write_switch(cpus, interval->cpu, TAKE(previous, idle), idle, cpu->left_ns);
	if (!cpu->used && span_ns(&interval->span) > 0) {
		cpu->first = task;
		cpu->first_ns = begin_ns;
	} else {
		write_switch(cpus, interval->cpu, previous, task, begin_ns);
	}
	cpu->used = true;
	cpu->leaving = task;
	cpu->left_ns = MAX(interval->span.end_ns, begin_ns);
	cpu->state_known = false;
	cpus->count = MAX(cpus->count, interval->cpu + 1);
}

/* Writes the end of the thread's last run now, because a wake-up with the same time must follow it. */
static void flush_cpu(struct cpus *cpus, uint32_t number)
{
	struct cpu *cpu = &cpus->cpu[number];

	if (cpu->leaving.thread)
		write_switch(cpus, number, take_leaving(cpus, cpu), idle, cpu->left_ns);
}

bool cpus_add(struct cpus *cpus, const struct interval *interval)
{
	bool is_first;
	struct shown *shown = map_put(&cpus->threads, interval->thread->index, &is_first);
	uint32_t left = shown->leaving_cpu;

	settle(cpus, shown, state_of(interval), interval->activity);
	if (left)
		flush_cpu(cpus, left - 1);

	if (interval->activity == ACTIVITY_RUNNING) {
		if (interval->cpu >= CPU_LIMIT)
			return false;
		add_run(cpus, interval);
		shown->leaving_cpu = interval->cpu + 1;
	} else if (interval->activity == ACTIVITY_RUNNABLE && shown->activity != ACTIVITY_RUNNABLE) {
		write_waking(cpus, interval);
	} else if (interval->activity == ACTIVITY_BLOCKED && is_first && span_ns(&interval->span) > 0) {
		struct task task = {
			.thread = interval->thread, .priority = interval->priority, .state = state_of(interval)};

		vec_push(&cpus->arrivals, (struct arrival){.task = task, .time_ns = interval->span.begin_ns});
	}
	shown->activity = interval->activity;
	return true;
}

void cpus_switch(struct cpus *cpus, const struct thread *thread)
{
	struct shown *shown = map_get(&cpus->threads, thread->index);
	const struct interval *next = model_open_interval(thread);

	if (!shown || !next->thread || shown->activity == ACTIVITY_RUNNING || next->activity == ACTIVITY_RUNNING ||
	    (shown->activity == ACTIVITY_UNKNOWN) == (next->activity == ACTIVITY_UNKNOWN))
		return;
	struct interval run = {.span = {.begin_ns = next->span.begin_ns, .end_ns = next->span.begin_ns},
			       .thread = thread,
			       .activity = ACTIVITY_RUNNING,
			       .cpu = next->cpu,
			       .priority = next->priority};

	if (cpus_add(cpus, &run))
		flush_cpu(cpus, run.cpu);
}

void cpus_end_thread(struct cpus *cpus, const struct thread *thread)
{
	struct shown *shown = map_get(&cpus->threads, thread->index);

	if (shown)
		settle(cpus, shown, thread->exited ? TASK_DEAD : TASK_PARKED, ACTIVITY_UNKNOWN);
	map_remove(&cpus->threads, thread->index);
}

static uint64_t free_until(const struct cpu *cpu)
{
	return cpu->used ? cpu->first_ns : UINT64_MAX;
}

void cpus_finish(struct cpus *cpus)
{
	uint32_t freest = 0;

	for (uint32_t number = 0; number < cpus->count; number++)
		if (free_until(&cpus->cpu[number]) > free_until(&cpus->cpu[freest]))
			freest = number;
	VEC_FOREACH(arrival, &cpus->arrivals) {
		const struct cpu *cpu = &cpus->cpu[freest];

		if (cpu->used && (!cpu->first.thread || arrival->time_ns > cpu->first_ns))
			continue;
		write_switch(cpus, freest, idle, arrival->task, arrival->time_ns);
		write_switch(cpus, freest, arrival->task, idle, arrival->time_ns);
	}
	for (uint32_t number = 0; number < cpus->count; number++) {
		if (cpus->cpu[number].first.thread)
			write_switch(cpus, number, idle, cpus->cpu[number].first, cpus->cpu[number].first_ns);
		flush_cpu(cpus, number);
	}
}
