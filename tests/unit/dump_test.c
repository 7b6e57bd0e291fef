/* tracectl dump and info, on captures made by hand. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "proto/events.h"
#include "tests/unit/command.h"

#define ADD(...) synthetic_add(capture, ENTRY(__VA_ARGS__))
#define DUMP(...) TRACECTL("dump", synthetic_finish(capture), ##__VA_ARGS__)
#define PAYLOAD(type, ...) .payload = {(const uint8_t *)(type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})}
#define HOSTILE "\x1b[2J\n\"\\\xff\xc2\x9b"

static struct synthetic *server(void)
{
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_HEAP));
	synthetic_process(capture, 0, 100, "server");
	synthetic_thread(capture, 0, 100, 101, "worker");
	synthetic_process(capture, 0, 200, "helper");
	ADD(3412871, 100, EV_SYSCALL_ENTRY, ARGS(SYS_openat, AT_FDCWD, 8, O_RDONLY, 0), TEXT("dump.rdb"), .cpu = 1);
	ADD(3415000, 101, NAMED(AFTER_MALLOC, .size = 64, .result = 0x1000),
	    .stack = synthetic_stack(capture, "grow<work<main"));
	ADD(3419002, 100, NAMED(SYSCALL_EXIT, .number = SYS_openat, .result = -ENOENT), .cpu = 1);
	ADD(5000000, 200, EV_BEFORE_FREE, ARGS(0x2000), .location = synthetic_location(capture, "drop"));
	return capture;
}

TEST(a_line_an_entry)
{
	CAPTURE(capture, server());

	assert_string_equal(output_of(DUMP("--from", "1ms")),
			    "0.003412871 cpu1 server/100 SYSCALL_ENTRY openat(AT_FDCWD, \"dump.rdb\", O_RDONLY)\n"
			    "0.003415000 cpu0 worker/101 AFTER_MALLOC  size=64 result=0x1000 at grow < work < main\n"
			    "0.003419002 cpu1 server/100 SYSCALL_EXIT  openat = -1 ENOENT (6.1 us)\n"
			    "0.005000000 cpu0 helper/200 BEFORE_FREE   pointer=0x2000 at drop\n");
	assert_holds(output_of(DUMP("--frames", "1")), "result=0x1000 at grow < ...\n");
	assert_holds(output_of(DUMP("--frames", "0")), "result=0x1000\n");
}

TEST(an_object_an_entry)
{
	CAPTURE(capture, server());

	assert_string_equal(
		output_of(DUMP("--json", "--from", "1ms", "--pid", "100")),
		"{\"time\":3412871,\"cpu\":1,\"pid\":100,\"tid\":100,\"thread\":\"server\",\"type\":\"SYSCALL_ENTRY\","
		"\"args\":{\"name\":\"openat\",\"number\":257,\"arg0\":\"0xffffffffffffff9c\",\"arg1\":\"0x8\","
		"\"arg2\":\"0x0\",\"arg3\":\"0x0\",\"path\":\"dump.rdb\"},\"stack\":[],\"stack_kinds\":[]}\n"
		"{\"time\":3415000,\"cpu\":0,\"pid\":100,\"tid\":101,\"thread\":\"worker\",\"type\":\"AFTER_MALLOC\","
		"\"args\":{\"size\":64,\"result\":\"0x1000\"},\"stack\":[\"grow\",\"work\",\"main\"],"
		"\"stack_kinds\":[\"native\",\"native\",\"native\"]}\n"
		"{\"time\":3419002,\"cpu\":1,\"pid\":100,\"tid\":100,\"thread\":\"server\",\"type\":\"SYSCALL_EXIT\","
		"\"args\":{\"name\":\"openat\",\"number\":257,\"result\":-2,\"error\":\"ENOENT\"},"
		"\"duration_ns\":6131,\"stack\":[],\"stack_kinds\":[]}\n");
}

#define assert_selects(count, ...) assert_int_equal(json_array_size(json_lines_of(DUMP("--json", __VA_ARGS__))), count)

TEST(filters)
{
	CAPTURE(capture, server());

	assert_selects(2, "--type", "SYSCALL_*");
	assert_selects(2, "--type", "after-malloc,LOG_ENTRY_BEFORE_FREE");
	assert_selects(3, "--type", "*_ENTRY", "--zones", "heap");
	assert_selects(2, "--tid", "101,200", "--zones", "heap");
	assert_selects(2, "--from", "0.003415000", "--to", "0.003419002");
	/* The entry that the filter hides still gives the duration. */
	assert_holds(output_of(DUMP("--type", "SYSCALL_EXIT")), "(6.1 us)");
	assert_holds(DUMP("--type", "WAKEUP")->err, "No entry matches");
	assert_holds(DUMP("--from", "1h")->err, "select nothing");
}

TEST(mistakes_are_refused)
{
	CAPTURE(capture, server());

	assert_refusal(DUMP("--type", "malloc"), 2, "'*MALLOC*'");
	assert_refusal(DUMP("--type", "SWICH_IN"), 2, "SWITCH_IN");
	assert_refusal(DUMP("--type", ""), 2, "--type");
	assert_refusal(DUMP("--zones", "locks"), 2, "lockwait");
	assert_refusal(DUMP("--tid", "me"), 2, "\"me\"");
	assert_refusal(DUMP("--from", "5"), 2, "no unit");
	assert_refusal(DUMP("--from", "2s", "--to", "1s"), 2, "later than");
	assert_refusal(DUMP("--debug-dir", "/nonexistent"), 1, "/nonexistent");
	assert_refusal(TRACECTL("dump", capture->scratch), 1, capture->scratch);
	assert_refusal(TRACECTL("info", "/dev/null"), 1, "/dev/null");
	assert_refusal(RUN("sh", "-c", "\"$0\" dump \"$1\" >/dev/full", command_tracectl(), capture->path), 1,
		       "incomplete");
}

TEST(a_loss_shows_and_nothing_is_paired_across_it)
{
	CAPTURE(capture, server());
	json_int_t events, lost, mallocs;
	const char *heap;
	int complete;

	ADD(6000000, 100, EV_SYSCALL_ENTRY, ARGS(SYS_getpid));
	ADD(7000000, 0, EV_DATA_LOSS, ARGS(12, LOSS_RING_FULL, 8000000));
	ADD(9000000, 100, NAMED(SYSCALL_EXIT, .number = SYS_getpid, .result = 100), .flags = ENTRY_LATE);
	assert_holds(output_of(DUMP()), "DATA_LOSS     count=12 cause=ring-full until=0.008000000\n"
					"0.009000000 cpu0 server/100 SYSCALL_EXIT  getpid = 100 [late]\n");
	assert_holds(DUMP("--type", "AFTER_MALLOC")->err, "lost 12 events");
	assert_holds(output_of(TRACECTL("info", capture->path)), "15 recorded, 12 lost");
	assert_int_equal(json_unpack(json_lines_of(TRACECTL("info", capture->path, "--json")),
				     "[{s:I, s:I, s:b, s:{s:I}, s:{s:s}}]", "events", &events, "lost", &lost,
				     "complete", &complete, "counts", "AFTER_MALLOC", &mallocs, "zones", "heap", &heap),
			 0);
	assert_true(events == 15 && lost == 12 && complete && mallocs == 1 && streq(heap, "on"));
}

TEST(payloads_have_their_type)
{
	CAPTURE(capture, server());

	ADD(6000000, 100, NAMED(USER_DATA, .id = 1, .element = ELEMENT_INT16, .count = 5), PAYLOAD(int16_t, 1, -2));
	ADD(6000000, 100, NAMED(USER_DATA, .id = 1, .element = ELEMENT_FLOAT, .count = 2),
	    PAYLOAD(float, 0.1F, __builtin_inff()));
	ADD(6000000, 100, NAMED(USER_DATA, .id = 1, .element = ELEMENT_WCHAR, .count = 3),
	    PAYLOAD(uint32_t, 'a', 0x20ac, 0x1f600));
	ADD(6000000, 100, NAMED(SYSCALL_EXIT, .number = SYS_read, .result = 2), PAYLOAD(char, 'a', 0));
	const char *text = output_of(DUMP());

	assert_holds(text, "payload=[1, -2]...\n");
	assert_holds(text, "payload=[0.1, inf]\n");
	assert_holds(text, "payload=\"a\u20ac\U0001f600\"\n");
	assert_holds(text, "read = 2 payload=\"a\\x00\"\n");
	assert_holds(output_of(DUMP("--json")), "\"payload\":[0.1,null]");
}

static size_t count_plain_lines(const char *text)
{
	size_t lines = 0;

	for (const char *at = text; *at; at++) {
		if (*at != '\n' && (*at < ' ' || *at > '~'))
			fail_msg("byte 0x%02x is in:\n%s", (uint8_t)*at, text);
		lines += *at == '\n';
	}
	return lines;
}

/* Every type, with the largest numbers and with text that would break a line, a string or a terminal. */
TEST(hostile_names_stay_text)
{
	CAPTURE(capture, synthetic_new_with(&(struct trace_info){
				 .uid = 1, .name = HOSTILE, .target = HOSTILE, .host = HOSTILE, .kernel = HOSTILE}));
	struct entry entry = {.tid = 100, .stack = synthetic_stack(capture, HOSTILE), .payload = bytes_of(HOSTILE)};
	size_t count = 2;

	synthetic_process(capture, 0, 100, HOSTILE);
	for (const struct event *event = event_next(NULL); event; event = event_next(event), count++) {
		entry.type = event->type;
		entry.arg_count = event->arg_count;
		entry.data_count = event->string_count;
		for (unsigned i = 0; i < event->arg_count; i++)
			entry.arg[i] = INT64_MAX;
		for (unsigned i = 0; i < event->string_count; i++)
			entry.data[i] = bytes_of(HOSTILE);
		synthetic_add(capture, &entry);
	}
	const struct outcome *dump = DUMP();

	assert_int_equal(count_plain_lines(output_of(dump)), count);
	assert_holds(dump->out, " \\x1b[2J\\n\"\\\\xff\\u009b/100 ");
	count_plain_lines(dump->err);
	assert_int_equal(json_array_size(json_lines_of(DUMP("--json"))), count);
	assert_int_equal(count_plain_lines(output_of(TRACECTL("export", "csv", capture->path, "-o", "-"))), 1 + count);
	count_plain_lines(output_of(TRACECTL("info", capture->path)));
	assert_string_equal(
		json_string_value(json_object_get(
			json_array_get(json_lines_of(TRACECTL("info", capture->path, "--json")), 0), "host")),
		"\x1b[2J\n\"\\\\xff\xc2\x9b");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_line_an_entry),
		cmocka_unit_test(an_object_an_entry),
		cmocka_unit_test(filters),
		cmocka_unit_test(mistakes_are_refused),
		cmocka_unit_test(a_loss_shows_and_nothing_is_paired_across_it),
		cmocka_unit_test(payloads_have_their_type),
		cmocka_unit_test(hostile_names_stay_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
