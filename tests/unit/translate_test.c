/* The translator: records go in, and the capture that it has written is read back. */
#include <fcntl.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/worker/stream/translate.h"
#include "lib/text/out.h"
#include "lib/trace/reader.h"
#include "proto/events.h"
#include "tests/unit/elf_fixture.h"

#define ORIGIN_NS NS_PER_SEC
/* No process has this id, so its files are looked for by their paths. */
#define ABSENT_PID 5000000

static struct bench {
	struct settings settings;
	struct trace_info info;
	struct notifier notifier;
	struct inbox inbox;
	struct files *files;
	struct spooler *spooler;
	struct translator translator;
	char *path;
	int64_t now_ns; /* of the next record, from the capture's start */
} bench;

static int stay_the_same_user(void *context)
{
	return 0;
}

static int set_up(void **state)
{
	bench = (struct bench){.info = {.uid = 1, .cpu_count = 1}, .files = files_new(), .now_ns = -10};
	bench.settings.slice_bytes = 16 * MIB;
	bench.notifier.fd = eventfd(0, EFD_CLOEXEC);
	bench.path = xstrdup(fixture_scratch("capture-XXXXXX"));
	assert_non_null(mkdtemp(bench.path));
	_close_ int dir_fd = open(bench.path, O_DIRECTORY | O_CLOEXEC);
	struct capture_config config = {
		.settings = &bench.settings, .dir_fd = dir_fd, .file_mode = 0600, .become_owner = stay_the_same_user};

	assert_int_equal(spooler_open(&config, &bench.info, &bench.notifier, &bench.spooler, NULL), 0);
	translator_init(&bench.translator, &(struct translator_config){.settings = &bench.settings,
								       .info = &bench.info,
								       .origin_ns = ORIGIN_NS,
								       .files = bench.files,
								       .inbox = &bench.inbox,
								       .spooler = bench.spooler,
								       .notifier = &bench.notifier});
	return 0;
}

static int tear_down(void **state)
{
	translator_free(&bench.translator);
	spooler_free(bench.spooler);
	files_free(bench.files);
	vec_free(&bench.inbox.records);
	close(bench.notifier.fd);
	free(bench.path);
	return 0;
}

static void feed(struct record head, union record_args args, const char *text)
{
	record_list list = {};

	head.time_ns = ORIGIN_NS + bench.now_ns++;
	record_add(&list, &head, &args, text);
	RECORD_FOREACH(record, &list)
		translator_add(&bench.translator, record);
	vec_free(&list);
}

/* `member` is that of union record_args. */
#define FEED(record_type, process, thread, text, member, ...)                                                        \
	feed(                                                                                                        \
		(struct record){                                                                                     \
			.type = (record_type), .pid = (process), .tid = (thread), .args = RECORD_ARG_COUNT(member)}, \
		(union record_args){.member = {__VA_ARGS__}}, text)

/* A process's start time is its id. */
static void add_thread(unsigned origin, uint32_t pid, uint32_t tid, const char *name)
{
	FEED(RECORD_THREAD, pid, tid, name, thread, .origin = origin, .parent = pid, .ns_pid = pid, .ns_tid = tid,
	     .start_time = tid, .process_start_time = pid);
}

static void add_child(uint32_t parent, uint32_t pid, uint64_t start_time)
{
	FEED(RECORD_THREAD, pid, pid, "child", thread, .origin = ORIGIN_FORK, .parent_pid = parent, .ns_pid = pid,
	     .ns_tid = pid, .start_time = start_time, .process_start_time = start_time);
}

static void map_file(uint32_t pid, uint64_t start, const char *path)
{
	FEED(RECORD_MAP, pid, pid, path, map, .start = start, .end = start + 0x1000);
}

static void enter_syscall(uint32_t tid, unsigned number)
{
	FEED(EV_SYSCALL_ENTRY, tid, tid, NULL, SYSCALL_ENTRY, .number = number);
}

static void set_zone(enum zone zone, enum zone_state state)
{
	FEED(EV_ZONE_STATE, 0, 0, "", ZONE_STATE, .zone = zone, .state = state);
}

static void cut(void)
{
	feed((struct record){.type = RECORD_CUT, .cpu = RECORD_NO_CPU}, (union record_args){}, NULL);
}

/* What has been fed so far is the scene before the capture. */
static void begin(void)
{
	bench.now_ns = 100;
}

static void begin_with(uint32_t pid)
{
	add_thread(ORIGIN_JOINED, pid, pid, "first");
	begin();
}

/* As " TYPE time=1 tid=2 argument=3 text ". */
static char *describe(const struct entry *entry)
{
	const struct event *event = &event_table[entry->type];
	struct out text = OUT_TO_MEMORY;

	out_printf(&text, " %s time=%" PRIu64 " tid=%u %s ", event->name, entry->time_ns, entry->tid,
		   entry->flags & ENTRY_LATE ? "late" : "in-order");
	for (unsigned i = 0; i < MIN(entry->arg_count, event->arg_count); i++)
		out_printf(&text, "%s=%" PRId64 " ", event->args[i].name, (int64_t)entry->arg[i]);
	for (unsigned i = 0; i < entry->data_count; i++)
		out_printf(&text, "%.*s ", (int)entry->data[i].size, (const char *)entry->data[i].data);
	return out_take(&text);
}

static void assert_words(const char *description, const char *words)
{
	for (const char *at = words; *at; at += strspn(at, " ")) {
		int length = (int)strcspn(at, " ");
		_free_ char *word = xasprintf(" %.*s ", length, at);

		if (!strstr(description, word))
			fail_msg("expected \"%s\", got \"%s\"", words, description);
		at += length;
	}
}

/* Ends the capture. It must have just these entries, each with all the words given for it. */
#define assert_entries(...) check_entries((const char *const[]){__VA_ARGS__, NULL})
static void check_entries(const char *const *expected)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;

	translator_finish(&bench.translator, ORIGIN_NS + bench.now_ns);
	spooler_close(bench.spooler, 0);
	assert_int_equal(reader_open(bench.path, &reader, NULL), 0);
	for (const struct entry *entry; (entry = reader_next(reader)); expected++) {
		_free_ char *description = describe(entry);

		assert_words(description, *expected ?: "nothing");
	}
	if (*expected)
		fail_msg("\"%s\" is missing", *expected);
	assert_true(reader_summary(reader)->complete);
}

#define FIRST_RESYNC "SYNC_PROCESS time=0", "SYNC_THREAD time=0", "SYNC_END time=0"

static void records_before_the_start_only_set_the_scene(void **state)
{
	add_thread(ORIGIN_JOINED, 10, 10, "first");
	add_thread(ORIGIN_FOUND, 10, 10, "first");
	add_thread(ORIGIN_CLONE, 10, 11, "brief");
	FEED(RECORD_THREAD_EXIT, 10, 11, NULL, exit, .is_last = false);
	enter_syscall(10, 7);
	begin();
	assert_entries("SYNC_PROCESS pid=10 start_time=10 first", "SYNC_THREAD tid=10 pid=10 parent=-1 syscall=7",
		       "SYNC_END");
}

static void a_process_lives_and_exits(void **state)
{
	begin_with(10);
	add_child(10, 20, 77);
	FEED(RECORD_THREAD, 20, 21, "helper", thread, .origin = ORIGIN_CLONE, .parent = 20, .ns_tid = 2,
	     .start_time = 78, .process_start_time = 77, .stack_size = 4096);
	FEED(EV_THREAD_NAME, 20, 21, "helper", name, .only_if_new = true);
	FEED(EV_THREAD_NAME, 20, 21, "renamed", name, .only_if_new = true);
	FEED(RECORD_THREAD_EXIT, 20, 20, NULL, exit, .is_last = false);
	FEED(RECORD_THREAD_EXIT, 20, 21, NULL, exit, .is_last = true, .status = 7 << 8);
	FEED(RECORD_THREAD_EXIT, 10, 10, NULL, exit, .is_last = true, .status = 0x80 | 11);
	assert_entries(FIRST_RESYNC,
		       "PROGRAM_START time=100 pid=20 parent=10 ns_pid=20 start_time=77 generation=0 child",
		       "THREAD_START tid=20 parent=-1",
		       "THREAD_START tid=21 parent=20 pid=20 ns_tid=2 start_time=78 stack_size=4096 helper",
		       "THREAD_NAME tid=21 renamed", "THREAD_EXIT tid=20", "THREAD_EXIT tid=21",
		       "PROGRAM_EXIT pid=20 exit_code=7 signal=0", "THREAD_EXIT tid=10",
		       "PROGRAM_EXIT pid=10 exit_code=0 signal=11");
}

static void exec_from_another_thread_leaves_only_the_first_id(void **state)
{
	begin_with(10);
	add_thread(ORIGIN_CLONE, 10, 11, "other");
	FEED(EV_PROCESS_EXEC, 10, 10, "next", exec, .pid = 10, .old_tid = 11, .stack_size = 8192);
	cut();
	assert_entries(FIRST_RESYNC, "THREAD_START tid=11", "THREAD_EXIT tid=10",
		       "PROCESS_EXEC tid=10 old_tid=11 generation=1 next", "SYNC_PROCESS pid=10 generation=1 next",
		       "SYNC_THREAD tid=10 parent=-1 start_time=10 stack_size=8192 next", "SYNC_END");
}

static void a_reused_id_ends_the_one_whose_exit_was_lost(void **state)
{
	begin_with(10);
	add_thread(ORIGIN_CLONE, 10, 11, "old");
	add_child(10, 11, 500);
	add_child(10, 11, 500);
	add_child(10, 11, 600);
	assert_entries(FIRST_RESYNC, "THREAD_START tid=11 pid=10", "THREAD_EXIT tid=11",
		       "PROGRAM_START pid=11 start_time=500", "THREAD_START tid=11 pid=11", "THREAD_EXIT tid=11",
		       "PROGRAM_START pid=11 start_time=600", "THREAD_START start_time=600");
}

static void a_late_record_keeps_its_time_and_is_marked(void **state)
{
	begin_with(10);
	enter_syscall(10, 1);
	bench.now_ns = 99;
	enter_syscall(10, 2);
	enter_syscall(10, 3);
	assert_entries(FIRST_RESYNC, "number=1 time=100 in-order", "number=2 time=99 late",
		       "number=3 time=100 in-order");
}

static void waking_a_thread_that_has_exited_is_no_event(void **state)
{
	begin_with(10);
	FEED(EV_WAKEUP, 10, 11, NULL, WAKEUP, .waker = 10);
	FEED(EV_WAKEUP, 10, 10, NULL, WAKEUP, .waker = 10);
	assert_entries(FIRST_RESYNC, "WAKEUP tid=10");
}

static void each_slice_begins_with_all_that_holds(void **state)
{
	set_zone(ZONE_SCHED, ZONE_ON);
	begin_with(10);
	for (int i = 0; i < 2; i++)
		FEED(EV_NOTE, 0, 0, "beware", NOTE, .kind = NOTE_WARNING);
	enter_syscall(10, 7);
	cut();
	FEED(EV_SYSCALL_EXIT, 10, 10, NULL, SYSCALL_EXIT, .number = 7);
	cut();
	assert_entries("ZONE_STATE", FIRST_RESYNC, "NOTE beware", "SYSCALL_ENTRY", "ZONE_STATE", "NOTE beware",
		       "SYNC_PROCESS", "SYNC_THREAD syscall=7", "SYNC_END", "SYSCALL_EXIT", "ZONE_STATE", "NOTE beware",
		       "SYNC_PROCESS", "SYNC_THREAD syscall=-1", "SYNC_END");
}

static void images_are_inherited_replaced_and_unmapped(void **state)
{
	begin_with(ABSENT_PID);
	map_file(ABSENT_PID, 0x10000, "/absent/a");
	map_file(ABSENT_PID, 0x10000, "/absent/a");
	map_file(ABSENT_PID, 0x10800, "/absent/b");
	/* /proc showed this hole before the library came. */
	FEED(RECORD_UNMAP, ABSENT_PID, ABSENT_PID, NULL, unmap, .end = UINT64_MAX, .empty_ns = ORIGIN_NS);
	add_child(ABSENT_PID, 20, 77);
	FEED(RECORD_UNMAP, 20, 20, NULL, unmap, .start = 0x10800, .end = 0x11800, .empty_ns = UINT64_MAX);
	FEED(RECORD_THREAD_EXIT, 20, 20, NULL, exit, .is_last = true);
	cut();
	FEED(EV_PROCESS_EXEC, ABSENT_PID, ABSENT_PID, "next", exec, .old_tid = ABSENT_PID);
	cut();
	assert_entries(FIRST_RESYNC, "IMAGE_LOAD low=65536 high=69632 /absent/a", "IMAGE_UNLOAD /absent/a",
		       "IMAGE_LOAD /absent/b", "PROGRAM_START", "THREAD_START", "IMAGE_UNLOAD tid=20 /absent/b",
		       "THREAD_EXIT", "PROGRAM_EXIT", "SYNC_PROCESS", "SYNC_THREAD", "SYNC_IMAGE /absent/b", "SYNC_END",
		       "PROCESS_EXEC", "SYNC_PROCESS", "SYNC_THREAD", "SYNC_END");
}

static void a_loss_forgets_only_what_its_zone_had_said(void **state)
{
	begin_with(10);
	enter_syscall(10, 7);
	FEED(EV_DATA_LOSS, 0, 0, NULL, DATA_LOSS, .count = 3, .cause = LOSS_RECURSION, .until = ORIGIN_NS + 150,
	     .zone = ZONE_HEAP);
	cut();
	enter_syscall(10, 8);
	FEED(EV_DATA_LOSS, 0, 0, NULL, DATA_LOSS, .count = 4, .cause = LOSS_RING_FULL, .until = ORIGIN_NS + 160);
	cut();
	assert_entries(FIRST_RESYNC, "SYSCALL_ENTRY", "DATA_LOSS count=3 until=150", "SYNC_PROCESS",
		       "SYNC_THREAD syscall=7", "SYNC_END", "SYSCALL_ENTRY", "DATA_LOSS count=4 until=160",
		       "SYNC_PROCESS", "SYNC_THREAD syscall=-1", "SYNC_END");
}

static void a_shed_zone_leaves_no_call_in_progress(void **state)
{
	set_zone(ZONE_SYSCALL, ZONE_ON);
	begin_with(10);
	enter_syscall(10, 7);
	set_zone(ZONE_SYSCALL, ZONE_SHED);
	cut();
	assert_entries("ZONE_STATE", FIRST_RESYNC, "SYSCALL_ENTRY", "ZONE_STATE", "ZONE_STATE", "SYNC_PROCESS",
		       "SYNC_THREAD syscall=-1", "SYNC_END");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(records_before_the_start_only_set_the_scene),
		TEST(a_process_lives_and_exits),
		TEST(exec_from_another_thread_leaves_only_the_first_id),
		TEST(a_reused_id_ends_the_one_whose_exit_was_lost),
		TEST(a_late_record_keeps_its_time_and_is_marked),
		TEST(waking_a_thread_that_has_exited_is_no_event),
		TEST(each_slice_begins_with_all_that_holds),
		TEST(images_are_inherited_replaced_and_unmapped),
		TEST(a_loss_forgets_only_what_its_zone_had_said),
		TEST(a_shed_zone_leaves_no_call_in_progress),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
