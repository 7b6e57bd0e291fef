/* What is written is read back, with the right process for each entry and the right words for each gap. */
#include <stdio.h>

#include "lib/trace/bounds.h"
#include "tests/harness/synthetic.h"

#define CAPTURE _cleanup_(synthetic_freep) struct synthetic *capture = ((void)state, synthetic_new())

static const char *innermost(const struct reader *reader, const struct entry *entry)
{
	const struct dictionary *dictionary = reader_dictionary(reader);

	return dictionary_location(dictionary, dictionary_stack(dictionary, entry->stack)->frames[0])->symbol;
}

static void a_whole_capture_has_no_warning(void **state)
{
	CAPTURE;
	uint32_t stack = synthetic_stack(capture, "grow<main");

	synthetic_zones(capture, ZONE_BIT(ZONE_HEAP));
	synthetic_process(capture, 0, 100, "server");
	for (uint64_t i = 0; i < 100000; i++)
		synthetic_add(capture, ENTRY(i, 100, NAMED(AFTER_MALLOC, .size = i, .result = ~i), .stack = stack));
	struct reader *reader = synthetic_read(capture);
	uint64_t seen = 0;

	assert_string_equal(reader_summary(reader)->info.host, "host");
	for (const struct entry *entry; (entry = reader_next(reader));) {
		if (entry->type != EV_AFTER_MALLOC)
			continue;
		assert_true(entry->time_ns == seen && entry->as.AFTER_MALLOC.size == seen &&
			    entry->as.AFTER_MALLOC.result == ~seen && entry->pid == 100);
		assert_string_equal(innermost(reader, entry), "grow");
		seen++;
	}
	const struct trace_summary *summary = read_to_end(reader);

	assert_true(summary->complete);
	assert_int_equal(summary->warnings.count, 0);
	assert_int_equal(seen, 100000);
	assert_int_equal(summary->counts[EV_AFTER_MALLOC], 100000);
	assert_int_equal(summary->stacks, 100000);
	assert_int_equal(summary->to_ns, 99999);
	assert_int_equal(summary->zones[ZONE_HEAP], ZONE_ON);
	assert_int_equal(summary->zones_with_gaps, 0);
}

static void a_slice_reads_alone(void **state)
{
	CAPTURE;
	_cleanup_(reader_freep) struct reader *reader = NULL;
	uint32_t stack = synthetic_stack(capture, "grow<main");

	synthetic_add(capture, ENTRY(1, 101, EV_CPU_SAMPLE, .stack = stack));
	builder_next_slice(capture->builder, 50);
	synthetic_add(capture, ENTRY(50, 101, NAMED(SYNC_THREAD, .pid = 100), TEXT("worker"), .flags = ENTRY_RESYNC));
	synthetic_add(capture, ENTRY(60, 101, EV_CPU_SAMPLE, .stack = stack));
	_free_ char *path = xasprintf("%s/slice-000002.pb.zst", synthetic_finish(capture));

	assert_int_equal(reader_open(path, &reader, NULL), 0);
	assert_string_equal(reader_summary(reader)->info.name, "test");
	assert_int_equal(reader_next(reader)->type, EV_SYNC_THREAD);
	const struct entry *entry = reader_next(reader);

	assert_int_equal(entry->pid, 100);
	assert_int_equal(entry->as.CPU_SAMPLE.period, 0);
	assert_string_equal(innermost(reader, entry), "grow");
	assert_string_equal(dictionary_image(reader_dictionary(reader), capture->image)->path, "/usr/bin/app");
	assert_true(read_to_end(reader)->complete);
	assert_int_equal(reader_summary(reader)->from_ns, 50);
}

static void ids_follow_reuse_and_exec(void **state)
{
	CAPTURE;

	/* Each sample carries the pid that it should get. */
	synthetic_process(capture, 0, 100, "old");
	synthetic_thread(capture, 1, 100, 101, "worker");
	synthetic_add(capture, ENTRY(2, 101, EV_CPU_SAMPLE, ARGS(100)));
	synthetic_add(capture, ENTRY(3, 100, EV_THREAD_EXIT));
	synthetic_add(capture,
		      ENTRY(4, 100, NAMED(PROCESS_EXEC, .pid = 100, .old_tid = 101, .generation = 1), TEXT("new")));
	synthetic_add(capture, ENTRY(5, 100, EV_CPU_SAMPLE, ARGS(100)));
	synthetic_process(capture, 6, 101, "child");
	synthetic_add(capture, ENTRY(7, 101, EV_CPU_SAMPLE, ARGS(101)));
	synthetic_add(capture, ENTRY(8, 101, EV_THREAD_EXIT));
	synthetic_add(capture, ENTRY(8, 101, EV_CPU_SAMPLE, ARGS(101)));
	synthetic_thread(capture, 9, 100, 101, "again");
	synthetic_add(capture, ENTRY(10, 101, EV_THREAD_NAME, TEXT("renamed")));
	synthetic_add(capture, ENTRY(11, 101, EV_CPU_SAMPLE, ARGS(100)));
	synthetic_add(capture, ENTRY(12, 555, EV_CPU_SAMPLE, ARGS(0)));
	struct reader *reader = synthetic_read(capture);

	for (const struct entry *entry; (entry = reader_next(reader));)
		if (entry->type == EV_CPU_SAMPLE)
			assert_int_equal(entry->pid, entry->as.CPU_SAMPLE.period);
	assert_int_equal(reader_summary(reader)->counts[EV_CPU_SAMPLE], 6);
	assert_string_equal(reader_thread_name(reader, 100), "new");
	assert_string_equal(reader_thread_name(reader, 101), "renamed");
	assert_string_equal(reader_thread_name(reader, 555), "");
}

static void what_was_missed_is_said_once(void **state)
{
	CAPTURE;

	synthetic_add(capture, ENTRY(0, 0, NAMED(ZONE_STATE, .zone = ZONE_IRQ, .state = ZONE_UNAVAILABLE),
				     TEXT("no tracepoint")));
	synthetic_zones(capture, ZONE_BIT(ZONE_HEAP) | ZONE_BIT(ZONE_PTHREAD));
	for (uint64_t i = 1; i <= 3; i++) {
		uint64_t now = i * NS_PER_SEC;

		synthetic_add(capture, ENTRY(now, 0, EV_DATA_LOSS, ARGS(10, LOSS_RING_FULL, now)));
		synthetic_add(capture,
			      ENTRY(now, 0,
				    NAMED(ZONE_STATE, .zone = ZONE_PTHREAD, .state = ZONE_SHED, .cost_ppm = 930000),
				    TEXT("too dear")));
		synthetic_add(capture, ENTRY(now, 0,
					     NAMED(COVERAGE_GAP, .zone = ZONE_HEAP, .pid = 200 + i,
						   .since = now - i * NS_PER_MS),
					     TEXT("forked")));
		synthetic_add(capture, ENTRY(now, 0, EV_NOTE, ARGS(NOTE_WARNING), TEXT("100% stripped")));
		synthetic_add(capture, ENTRY(now, 0, EV_NOTE, ARGS(NOTE_ALLOCATOR), TEXT("jemalloc")));
		synthetic_add(capture, ENTRY(now, 0, NAMED(SETTINGS, .level = LEVEL_TIMESTAMPS, .rate = 10 * i)));
	}
	synthetic_add(capture, ENTRY(5, 0, EV_DATA_LOSS, ARGS(1, LOSS_DISK_STALL), .flags = ENTRY_LATE));
	const struct trace_summary *summary = read_to_end(synthetic_read(capture));

	assert_warning(summary, "zone irq was unavailable: no tracepoint");
	assert_warning(summary, "zone pthread was shed from 1.000 s (it cost about 93.0%): too dear");
	assert_warning(summary, "100% stripped");
	assert_warning(summary, "lost 30 events between 1.000 s and 3.000 s: the kernel's buffers were full");
	assert_warning(summary, "lost 1 event at 0.000 s: the disk");
	assert_warning(summary, "zone heap did not see process 201 and others 3 times for up to 3.000 ms: forked");
	assert_warning(summary, "sampled with --rate 30");
	assert_warning(summary, "1 event arrived late");
	assert_int_equal(summary->warnings.count, 8);
	assert_int_equal(summary->lost, 31);
	assert_int_equal(summary->zones[ZONE_PTHREAD], ZONE_SHED);
	assert_true(summary->zones_with_gaps & ZONE_BIT(ZONE_HEAP));
	assert_string_equal(summary->allocator, "jemalloc");
	assert_true(summary->complete);
}

static void a_flood_of_warnings_hides_no_loss(void **state)
{
	CAPTURE;
	char text[32];

	for (uint64_t i = 0; i < 1000; i++) {
		snprintf(text, sizeof(text), "reason %d", (int)i);
		synthetic_add(capture, ENTRY(i, 0, EV_NOTE, ARGS(NOTE_WARNING), TEXT(text)));
		synthetic_add(capture,
			      ENTRY(i, 0, NAMED(COVERAGE_GAP, .zone = ZONE_HEAP, .pid = i, .since = i), TEXT(text)));
	}
	synthetic_add(capture, ENTRY(1000, 0, EV_DATA_LOSS, ARGS(0, LOSS_IMPORTED)));
	const struct trace_summary *summary = read_to_end(synthetic_read(capture));

	assert_in_range(summary->warnings.count, WARNINGS_MAX, 2 * WARNINGS_MAX);
	assert_warning(summary, "900 more warnings");
	assert_warning(summary, "976 times: other reasons");
	assert_warning(summary, "lost an unknown number of events");
}

static void the_dictionary_shares_stacks_and_never_reuses_an_id(void **state)
{
	CAPTURE;
	struct dictionary *dictionary = builder_dictionary(capture->builder);
	uint32_t frames[STACK_MAX_FRAMES + 1] = {1, 2},
					   first = dictionary_add_stack(dictionary, &(struct stack){frames, 2});
	uint32_t deep = dictionary_add_stack(dictionary, &(struct stack){frames, ARRAY_SIZE(frames)});
	size_t before = dictionary_bytes(dictionary);

	assert_int_equal(dictionary_add_stack(dictionary, &(struct stack){frames, 2}), first);
	assert_int_not_equal(dictionary_add_stack(dictionary, &(struct stack){frames, 2, true}), first);
	assert_true(dictionary_stack(dictionary, deep)->incomplete);
	dictionary_forget(dictionary);
	assert_true(dictionary_bytes(dictionary) < before);
	assert_null(dictionary_stack(dictionary, first));
	assert_non_null(dictionary_image(dictionary, capture->image));
	assert_true(dictionary_add_stack(dictionary, &(struct stack){frames, 2}) > deep);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_whole_capture_has_no_warning),
		cmocka_unit_test(a_slice_reads_alone),
		cmocka_unit_test(ids_follow_reuse_and_exec),
		cmocka_unit_test(what_was_missed_is_said_once),
		cmocka_unit_test(a_flood_of_warnings_hides_no_loss),
		cmocka_unit_test(the_dictionary_shares_stacks_and_never_reuses_an_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
