#include "proto/events.h"
#include "tests/harness/viewers.h"

#define CPU_LIMIT 4096

/* The types that have a name of LTTng's. Those with NULL are not written one for one. */
static const struct {
	enum event_type type;
	const char *name, *other_name;
} lttng_names[] = {
	{EV_SYSCALL_ENTRY, "syscall_entry_"},
	{EV_SYSCALL_EXIT, "syscall_exit_"},
	{EV_WAKEUP, " sched_waking: ", " sched_wakeup_new: "},
	{EV_MIGRATE, " sched_migrate_task: "},
	{EV_PRIORITY_INHERIT, " sched_pi_setprio: "},
	{EV_THREAD_START, " sched_process_fork: "},
	{EV_PROCESS_EXEC, " sched_process_exec: "},
	{EV_AFTER_CALLOC, " lttng_ust_libc:calloc: "},
	{EV_AFTER_REALLOC, " lttng_ust_libc:realloc: "},
	{EV_AFTER_MEMALIGN, " lttng_ust_libc:memalign: "},
	{EV_BEFORE_FREE, " lttng_ust_libc:free: "},
	{EV_FUNCTION_ENTRY, ":func_entry: "},
	{EV_AFTER_MALLOC},
	{EV_AFTER_VALLOC},
	{EV_FUNCTION_EXIT},
	{EV_SWITCH_IN},
	{EV_SWITCH_OUT},
	{EV_SYNC_THREAD},
	{EV_THREAD_EXIT},
	{EV_IRQ_ENTRY},
	{EV_IRQ_EXIT},
	{EV_SOFTIRQ_ENTRY},
	{EV_SOFTIRQ_EXIT},
};

struct process *babeltrace(const char *trace)
{
	require_program("babeltrace2");
	return run_ok(ARGV("babeltrace2", "--clock-cycles", "--no-delta", trace));
}

uint64_t count_text(const char *text, const char *part)
{
	uint64_t count = 0;

	for (; part && (text = strstr(text, part)); text++)
		count++;
	return count;
}

static uint64_t field(const char *line, const char *name)
{
	assert_contains(line, name);
	return strtoull(strstr(line, name) + strlen(name), NULL, 10);
}

/* Trace Compass knows a syscall's thread only from the switches before it, so this replays them. */
static void assert_switches_follow_on(const char *capture, char *events)
{
	struct cpu {
		uint64_t running;
		struct reader *reader;
	} *cpus = at_test_end(free, xcalloc(CPU_LIMIT, sizeof(*cpus)));

	for (const char *line; (line = strsep(&events, "\n")) && *line;) {
		struct cpu *cpu = &cpus[field(line, " cpu_id = ") % CPU_LIMIT];
		const struct entry *entry;

		if (strstr(line, " sched_switch: ")) {
			check(field(line, " prev_tid = ") == cpu->running, "another thread was running before %s",
			      line);
			cpu->running = field(line, " next_tid = ");
		} else if (strstr(line, "syscall_entry_")) {
			cpu->reader = cpu->reader ?: capture_open(capture);
			while ((entry = reader_next(cpu->reader)) &&
			       (entry->type != EV_SYSCALL_ENTRY || entry->cpu != cpu - cpus))
				;
			check(entry && entry->tid == cpu->running, "another thread made %s", line);
		}
	}
}

void assert_ctf_agrees(const char *dir, const char *capture)
{
	const uint64_t *counts = summary_of(capture)->counts;
	const char *events = babeltrace(dir)->out;

	for (const struct event *event = event_next(NULL); event; event = event_next(event)) {
		const char *name = fmt(" tracerd:%s: ", event->name), *other_name = NULL;

		for (size_t i = 0; i < ARRAY_SIZE(lttng_names); i++) {
			if (lttng_names[i].type == event->type) {
				name = lttng_names[i].name;
				other_name = lttng_names[i].other_name;
			}
		}
		uint64_t found = count_text(events, name) + count_text(events, other_name);

		check(!name || found == counts[event->type], "%s of the %s entries %s are in the traces", number(found),
		      number(counts[event->type]), event->name);
	}
	assert_int_equal(count_text(events, " lttng_ust_libc:malloc: "),
			 counts[EV_AFTER_MALLOC] + counts[EV_AFTER_VALLOC]);
	assert_int_equal(count_text(events, ":func_exit: "), counts[EV_FUNCTION_ENTRY]);
	assert_true(count_text(events, " sched_process_exit: ") >= counts[EV_THREAD_EXIT]);
	assert_switches_follow_on(capture, babeltrace(fmt("%s/kernel", dir))->out);
}
