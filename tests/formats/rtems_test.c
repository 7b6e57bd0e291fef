/* tracectl import, on RTEMS recordings in every form: made here from the format's description, and two real ones. */
#include "lib/text/out.h"
#include "tests/harness/viewers.h"

#define IDLE 0x09010001
#define TASK 0x0a010002
#define TASK_NAME "swi6: task queu"
#define HZ 1000000 /* so a tick is a microsecond, and the 22 bits wrap after 4.19 s */
#define WRAP (1 << 22)

enum item {
	FREQUENCY,
	COUNT,
	HEAD,
	TAIL,
	OVERFLOW,
	CPU,
	CPU_MAXIMUM,
	ID,
	NAME,
	IN,
	OUT,
	HIGH,
	LOW,
	IRQ,
	ALLOC,
	ITEMS
};

static const struct version {
	unsigned number, events[ITEMS];
} versions[] = {
	{4, {21, 72, 73, 75, 74, 78, 79, 196, 0, 215, 216, 228, 229, 35, 31}},
	{5, {21, 72, 73, 75, 74, 78, 79, 196, 197, 216, 217, 229, 230, 35, 31}},
	{9, {44, 110, 111, 113, 112, 118, 119, 277, 278, 302, 303, 320, 321, 59, 55}},
	{10, {4, 6, 0, 0, 8, 9, 10, 11, 12, 305, 306, 322, 323, 71, 67}},
};

struct form {
	const struct version *version;
	unsigned data_bytes;
	bool big_endian, old_names;
	struct out out;
};

static void put_number(struct form *form, uint64_t value, unsigned size)
{
	for (unsigned i = 0; i < size; i++)
		out_char(&form->out, (char)(value >> 8 * (form->big_endian ? size - 1 - i : i)));
}

static void put_event(struct form *form, unsigned event, uint32_t ticks, uint64_t data)
{
	put_number(form, event | ticks % WRAP << 10, 4);
	put_number(form, data, form->data_bytes);
}

static void put(struct form *form, enum item item, uint32_t ticks, uint64_t data)
{
	if (form->version->events[item])
		put_event(form, form->version->events[item], ticks, data);
}

static void put_thread(struct form *form, uint32_t id, const char *name)
{
	put(form, ID, 0, id);
	while (*name) {
		uint64_t chunk = 0;

		for (unsigned i = 0; i < form->data_bytes && *name; i++, name++)
			chunk = form->old_names ? chunk << 8 | *name : chunk | (uint64_t)*name << 8 * i;
		put(form, NAME, 0, chunk);
	}
}

static void put_block(struct form *form, unsigned cpu, unsigned items, unsigned lost)
{
	put(form, CPU, 0, cpu);
	put(form, TAIL, 0, 0);
	put(form, HEAD, 0, items + lost);
	if (lost && form->version->number == 10)
		put(form, OVERFLOW, 0, lost);
}

/* CPU 0 has an item before its anchor and a counter that wraps. CPU 1 has lost 70 items, and comes between. */
static void write_stream(struct form form, const char *path)
{
	form.out = OUT_TO_MEMORY;
	put_number(&form, UINT64_C(0x11111111) * (1 + (form.data_bytes == 8) + 2 * form.big_endian), 4);
	put_number(&form, 0x82e14ec1, 4);
	put_event(&form, 1, 0, form.version->number);
	put(&form, CPU_MAXIMUM, 0, 1);
	put(&form, COUNT, 0, 5);
	put(&form, FREQUENCY, 0, HZ);
	put_thread(&form, IDLE, "IDLE");
	put_thread(&form, TASK, TASK_NAME);
	put_block(&form, 0, 5, 0);
	put(&form, IN, WRAP - 30, IDLE);
	put(&form, LOW, WRAP - 20, 0);
	put(&form, HIGH, WRAP - 20, 7);
	put(&form, OUT, WRAP + 70, IDLE);
	put(&form, IN, WRAP + 70, TASK);
	put_block(&form, 1, 5, 70);
	put(&form, LOW, 1000, 0);
	put(&form, HIGH, 1000, 7);
	put(&form, IRQ, 1020, 33);
	put(&form, ALLOC, 1200, 0xabc);
	put_event(&form, 512 + 7, 1300, form.data_bytes == 8 ? 0x100000005 : 5);

	FILE *file = fopen(path, "we");

	assert_int_equal(fwrite(form.out.data, 1, form.out.used, file), form.out.used);
	fclose(file);
	out_free(&form.out);
}

static struct process *import(const char *path)
{
	shell_ok("rm -rf capture");
	return tracectl_ok("import", path, "-o", "capture");
}

/* The threads' names, and the events with their microsecond and CPU. */
static const char *story(void)
{
	const char *text = "";

	ENTRY_FOREACH(entry, capture_open("capture")) {
		const char *when = fmt("%s%s@%u ", text, number(entry->time_ns / NS_PER_US), entry->cpu);

		if (entry->type == EV_SYNC_THREAD)
			text = fmt("%s%x=%s, ", text, entry->tid, entry_text(entry, 0));
		else if (entry->type == EV_SWITCH_IN || entry->type == EV_SWITCH_OUT)
			text = fmt("%s%s %x, ", when, entry->type == EV_SWITCH_IN ? "in" : "out", entry->tid);
		else if (entry->type == EV_DATA_LOSS || entry->type == EV_IRQ_ENTRY)
			text = fmt("%s%s %s, ", when, entry->type == EV_DATA_LOSS ? "lost" : "irq",
				   number(entry->type == EV_DATA_LOSS ? entry->as.DATA_LOSS.count
								      : entry->as.IRQ_ENTRY.irq));
		else if (entry->type == EV_USER_VALUE)
			text = fmt("%sUSER_%s %llx, ", when, number(entry->as.USER_VALUE.id),
				   (unsigned long long)entry->as.USER_VALUE.value);
		else if (entry->type == EV_RTEMS_EVENT)
			text = fmt("%s%s %llx, ", when, entry_text(entry, 0),
				   (unsigned long long)entry->as.RTEMS_EVENT.data);
	}
	return text;
}

static const char *expected_story(bool has_names, unsigned data_bytes)
{
	return fmt("9010001=%s, a010002=%s, 0@0 in 9010001, 0@1 lost 70, 30@1 irq 33, 100@0 out 9010001, "
		   "100@0 in a010002, 210@1 HEAP_ALLOC abc, 310@1 USER_7 %s, ",
		   has_names ? "IDLE" : "", has_names ? TASK_NAME : "", data_bytes == 8 ? "100000005" : "5");
}

static void every_version_width_order_and_packing(void **state)
{
	for (const struct version *version = versions; version < versions + ARRAY_SIZE(versions); version++) {
		for (unsigned bits = 0; bits < (version->number == 5 ? 8 : 4); bits++) {
			struct form form = {version, bits & 1 ? 8 : 4, bits & 2, bits & 4};

			write_stream(form, "stream");
			assert_lacks(import("stream")->err, "cut off");
			assert_string_equal(story(), expected_story(version->number > 4, form.data_bytes));
		}
	}
}

static void a_stream_is_found_in_its_wrappings(void **state)
{
	write_stream((struct form){&versions[3], 4}, "stream");
	shell_ok("gzip <stream >a; base64 <stream >b; (echo booting; echo '*** BEGIN OF RECORDS BASE64 ZLIB ***';"
		 "base64 <a; echo '*** END OF RECORDS BASE64 ZLIB ***') | sed 's/$/\\r/' >c");
	for (const char *const *name = ARGV("a", "b", "c"); *name; name++) {
		assert_lacks(import(*name)->err, "cut off");
		assert_string_equal(story(), expected_story(true, 4));
	}
}

static void write_text(void)
{
	file_write("text", "*:0:VERSION:a\n*:0:PROCESSOR_MAXIMUM:1\n"
			   "*:0:THREAD_ID:9010001\n*:0:THREAD_NAME:454c4449\n"
			   "*:0:THREAD_ID:a010002\n*:0:THREAD_NAME:6174203a36697773\n*:0:THREAD_NAME:75657571206b73\n"
			   "6.999990000:0:THREAD_SWITCH_IN:9010001\n7.000090000:0:THREAD_SWITCH_OUT:9010001\n"
			   "7.000090000:0:THREAD_SWITCH_IN:a010002\n*:1:PER_CPU_OVERFLOW:46\n"
			   "7.000020000:1:INTERRUPT_ENTRY:21\n7.000200000:1:HEAP_ALLOC:abc\n7.000300000:1:USER_7:5\n");
}

static void text_survives_editors_and_mail(void **state)
{
	const char *const *changes =
		ARGV("cat", "sed 's/$/\\r/'", "sed G", "sed 's/^/> /'", "sed 's/^/>> /; s/$/ \\r/'",
		     "(echo '*** BEGIN OF TEST RECORD 2 ***'; echo 'On Friday at 10:30, you wrote:'; cat; echo '-- ')",
		     "(printf '\\357\\273\\277'; cat)", "iconv -t UTF-16");

	write_text();
	for (; *changes; changes++) {
		shell_ok("%s <text >changed", *changes);
		assert_lacks(import("changed")->err, "skipped");
		assert_string_equal(story(), expected_story(true, 4));
	}
	shell_ok("sed 's/HEAP_ALLOC/HEAP_ALL?C/' text >changed");
	assert_contains(import("changed")->err, "first line 13");
}

static void a_cut_file_imports_up_to_the_cut(void **state)
{
	const char *whole = expected_story(true, 4);
	const char *up_to_the_last = fmt("%.*s", (int)(strstr(whole, "310@1") - whole), whole);

	write_stream((struct form){&versions[2], 4}, "stream");
	write_text();
	shell_ok("truncate -s -3 stream text");
	for (const char *const *name = ARGV("stream", "text"); *name; name++) {
		assert_contains(import(*name)->err, "cut off");
		assert_string_equal(story(), up_to_the_last);
	}
}

static void unknown_versions_and_foreign_files_leave_nothing(void **state)
{
	write_stream((struct form){&(struct version){7}, 8, true}, "seven");
	file_write("eleven", "*:0:VERSION:b\n1.000000000:0:USER_1:1\n");
	file_write("notes", "12:30:lunch:soup\n");
	file_write("empty", "");
	assert_refused(tracectl("import", "seven", "-o", "out"), 1, "version 7");
	assert_refused(tracectl("import", "eleven", "-o", "out"), 1, "version 11");
	assert_refused(tracectl("import", "notes", "-o", "out"), 1, "notes: it is not an RTEMS");
	assert_refused(tracectl("import", "/bin/true", "-o", "out"), 1, "true: it is not an RTEMS");
	assert_refused(tracectl("import", "empty", "-o", "out"), 1, "it is empty");
	assert_refused(tracectl("import", "absent", "-o", "out"), 1, "No such file");
	assert_int_equal(access("out", F_OK), -1);
}

static void the_real_text_has_99_named_threads(void **state)
{
	assert_contains(import_sample("rtems-v5.txt")->err, "cut off");
	assert_int_equal(json_array_size(report_rows("threads", "capture", NULL)), 99);
	assert_contains(story(), "=IDLE, ");
	assert_contains(story(), "=" TASK_NAME ", ");
}

static void the_real_stream_has_4062_switch_ins_in_order(void **state)
{
	uint64_t last_ns = 0, count = 0;

	import_sample("rtems-v4-le32.bin");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		assert_true(entry->time_ns >= last_ns);
		last_ns = entry->time_ns;
		count += entry->type == EV_SWITCH_IN;
	}
	assert_int_equal(count, 4062);
}

LIVE_MAIN(LIVE_TEST(every_version_width_order_and_packing), LIVE_TEST(a_stream_is_found_in_its_wrappings),
	  LIVE_TEST(text_survives_editors_and_mail), LIVE_TEST(a_cut_file_imports_up_to_the_cut),
	  LIVE_TEST(unknown_versions_and_foreign_files_leave_nothing), LIVE_TEST(the_real_text_has_99_named_threads),
	  LIVE_TEST(the_real_stream_has_4062_switch_ins_in_order))
