/* Notices the garbage collector's pauses. The JVM's performance counters give them exactly for G1 and the serial and
 * parallel collectors. Those of the others include work that stops nobody, and counters can be turned off. Each look
 * then only sees whether a pause is on, and stands for the time since the last. */
#include <stdio.h>
#include <time.h>

#include "daemon/worker/runtimes/java/java.h"
#include "daemon/worker/symbols/locations.h"
#include "proto/events.h"

#define MOST_COUNTER_BYTES (256 * KIB)
#define COUNTERS_FIRST_AT 24
#define COUNTER_NAME_AT 4
#define COUNTER_VALUE_AT 16
#define MOST_WAITING 1024

static const char *const kinds[JAVA_COLLECTORS] = {"young", "full", "marking"};

static uint32_t int_in(struct bytes counters, uint64_t offset)
{
	struct cursor cursor = cursor_at(counters.data, counters.size, offset);

	return cursor_uint(&cursor, sizeof(uint32_t));
}

/* Each counter begins with its own size. Returns where its value is from the start of them all, or 0. */
static uint64_t find_counter(struct bytes counters, const char *name)
{
	for (uint64_t at = int_in(counters, COUNTERS_FIRST_AT), size; (size = int_in(counters, at)); at += size) {
		struct cursor text =
			cursor_at(counters.data, counters.size, at + int_in(counters, at + COUNTER_NAME_AT));

		if (streq(cursor_string(&text), name))
			return at + int_in(counters, at + COUNTER_VALUE_AT);
	}
	return 0;
}

static uint64_t address_of(struct bytes counters, uint64_t start, int collector, const char *last_word)
{
	_free_ char *name = collector < 0 ? xasprintf("sun.gc.%s", last_word)
					  : xasprintf("sun.gc.collector.%d.%s", collector, last_word);
	uint64_t offset = find_counter(counters, name);

	return offset ? start + offset : 0;
}

static void find_counters(const struct runtime *runtime, struct java *java)
{
	uint64_t start = runtime_read_word(runtime, java->at.counters);
	uint64_t size = runtime_read_word(runtime, java->at.counters_end) - start;
	_free_ uint8_t *copy = xcalloc(1, MOST_COUNTER_BYTES);
	struct bytes counters = {copy, MIN(size, MOST_COUNTER_BYTES)};

	if (!(java->flags.g1 || java->flags.serial || java->flags.parallel) ||
	    !runtime_read(runtime, start, copy, counters.size))
		return;
	for (int i = 0; i < JAVA_COLLECTORS; i++)
		java->pauses.collectors[i] =
			(struct java_collector){.count_at = address_of(counters, start, i, "invocations"),
						.time_at = address_of(counters, start, i, "time"),
						.began_at = address_of(counters, start, i, "lastEntryTime"),
						.ended_at = address_of(counters, start, i, "lastExitTime")};
	java->pauses.cause_at = address_of(counters, start, -1, "cause");
	java->pauses.last_cause_at = address_of(counters, start, -1, "lastCause");
}

static bool has_counters(const struct java_pauses *pauses)
{
	return pauses->collectors[0].count_at != 0;
}

static bool read_cause(const struct runtime *runtime, uint64_t address, struct java_pause *pause)
{
	if (java_read_text(runtime, address, pause->cause, sizeof(pause->cause)) && !streq(pause->cause, "No GC"))
		return true;
	pause->cause[0] = '\0';
	return false;
}

/* The counters of time are in nanoseconds, and rise only when a pause ends. One that goes on is told by the look. */
static struct java_pause look_at_counters(const struct runtime *runtime, struct java_collector *collector,
					  uint64_t now_ns)
{
	const struct java_pauses *pauses = &java_of(runtime)->pauses;
	uint64_t count = runtime_read_word(runtime, collector->count_at);

	if (count <= collector->count && !collector->is_open && pauses->looked_ns[0])
		return (struct java_pause){};
	uint64_t began_ns = runtime_read_word(runtime, collector->began_at);
	uint64_t ended_ns = runtime_read_word(runtime, collector->ended_at);
	uint64_t total_ns = runtime_read_word(runtime, collector->time_at);
	struct java_pause pause = {.count = count - MIN(count, collector->count)};
	uint64_t told_ns = collector->total_ns + collector->open_ns;

	if (pause.count == 0 && began_ns > ended_ns) {
		pause.ns = now_ns - pauses->looked_ns[0];
		pause.length_ns = collector->open_ns += pause.ns;
	} else {
		/* One that began before the capture counts only from there. */
		pause.ns = MIN(total_ns - MIN(total_ns, told_ns), now_ns - pauses->looked_ns[1]);
		pause.length_ns = began_ns > ended_ns ? 0 : ended_ns - began_ns;
		collector->open_ns = 0;
	}
	collector->is_open = began_ns > ended_ns;
	collector->count = count;
	collector->total_ns = total_ns;
	/* The JVM moves the cause from one counter to the other a moment after the pause. */
	if (collector->is_open || !read_cause(runtime, pauses->last_cause_at, &pause))
		read_cause(runtime, pauses->cause_at, &pause);
	return pause;
}

static struct java_pause look_at_heap(const struct runtime *runtime, struct java_collector *collector, uint64_t now_ns)
{
	const struct java *java = java_of(runtime);
	uint64_t heap = runtime_read_word(runtime, java->at.heap);
	bool is_paused = java->at.heap_is_paused && java_read(runtime, heap + java->at.heap_is_paused, 1) == 1;
	uint64_t count = java_read(runtime, heap + java->at.heap_collections, sizeof(uint32_t));
	struct java_pause pause = {.count = count - MIN(count, collector->count),
				   .ns = is_paused ? now_ns - java->pauses.looked_ns[0] : 0};

	collector->count = count;
	collector->open_ns = is_paused && pause.count == 0 ? collector->open_ns + pause.ns : pause.ns;
	pause.length_ns = collector->open_ns;
	return pause;
}

void java_look_for_pauses(struct runtime *runtime, uint64_t now_ns)
{
	struct java_pauses *pauses = &java_of(runtime)->pauses;
	bool is_first = !pauses->looked_ns[0];

	if (is_first)
		find_counters(runtime, java_of(runtime));
	for (size_t i = 0; i < (has_counters(pauses) ? JAVA_COLLECTORS : 1); i++) {
		struct java_collector *collector = &pauses->collectors[i];
		struct java_pause pause =
			(has_counters(pauses) ? look_at_counters : look_at_heap)(runtime, collector, now_ns);

		pause.seen_ns = now_ns;
		pause.kind = has_counters(pauses) ? kinds[i] : "";
		if (is_first)
			collector->open_ns = 0;
		else if ((pause.count || pause.ns) && pauses->seen.count < MOST_WAITING)
			vec_push(&pauses->seen, pause);
	}
	pauses->looked_ns[1] = pauses->looked_ns[0] ?: now_ns;
	pauses->looked_ns[0] = now_ns;
}

void java_tick(struct runtime *runtime, struct locator *locator, struct traced_process *process, uint32_t zones)
{
	struct java_pauses *pauses = &java_of(runtime)->pauses;
	struct slicer *slicer = locator->tracees->slicer;
	struct traced_thread **any = map_next(&process->threads, NULL);
	const struct traced_thread *thread = tracees_thread(locator->tracees, process->pid) ?: any ? *any : NULL;

	if (!thread || !(zones & ZONE_BIT(ZONE_SCHED))) {
		pauses->looked_ns[0] = pauses->seen.count = 0;
		return;
	}
	java_look_for_pauses(runtime, clock_ns(CLOCK_BOOTTIME));
	while (pauses->seen.count > 0 && pauses->seen.items[0].seen_ns <= slicer->origin_ns + slicer->now_ns) {
		const struct java_pause *pause = pauses->seen.items;

		slicer_emit(slicer,
			    (struct entry){ENTRY_OF(COLLECTOR_PAUSE, .count = pause->count, .time = pause->ns,
						    .length = pause->length_ns, .is_estimated = !has_counters(pauses)),
					   .data = {bytes_of(pause->kind), bytes_of(pause->cause)}, .data_count = 2,
					   .tid = thread->tid});
		vec_remove(&pauses->seen, 0);
	}
}
