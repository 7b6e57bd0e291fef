/* The probes find the code that really runs, however it was linked and wherever its file is. */
#include "tests/harness/marked.h"

#define LIBC "/usr/lib/x86_64-linux-gnu/libc.so.6"

static const struct trace_summary *launch_and_check(const char *program)
{
	return assert_marked_calls("capture", record_launched("capture", NULL, ARGV(program, "plain")), MARKED_ROUNDS);
}

static void not_position_independent(void **state)
{
	launch_and_check(WORKLOAD("odd_lives-no-pie"));
}

static void linked_by_lld(void **state)
{
	launch_and_check(WORKLOAD("odd_lives-lld"));
}

static void static_pie_with_symbols_in_a_debug_file(void **state)
{
	require_program("objcopy");
	shell_ok("objcopy --only-keep-debug '%1$s' program.debug && "
		 "objcopy --strip-all --add-gnu-debuglink=program.debug '%1$s' program",
		 WORKLOAD("odd_lives-static-pie"));
	launch_and_check("./program");
}

static void static_and_stripped_is_said_to_be_untraceable(void **state)
{
	record_launched("capture", NULL, ARGV(WORKLOAD("odd_lives-stripped"), "plain"));
	assert_int_equal(summary_of("capture")->zones[ZONE_HEAP], ZONE_UNAVAILABLE);
	struct process *report = tracectl("report", "heap", "capture");

	assert_contains(fmt("%s%s", report->out, report->err), "static and stripped");
}

static void own_functions_of_a_static_program_get_no_return_probes(void **state)
{
	struct process *workload = record_launched("capture", ARGV("--zones", "heap,pthread", "--return-probes", "on"),
						   ARGV(WORKLOAD("own_libc")));

	assert_int_equal(truth(workload, "diverted"), 0);
	assert_contains(assert_lossless("capture")->allocator, "own_libc");
	assert_int_equal(count_with_arg("capture", AFTER_MALLOC, size, 7001), truth(workload, "calls"));
	assert_int_equal(count_with_arg("capture", AFTER_PTHREAD_MUTEX_UNLOCK, mutex, truth(workload, "mutex")),
			 truth(workload, "calls"));
}

static void thread_sanitizer(void **state)
{
	struct process *workload =
		record_launched("capture", NULL, ARGV("setarch", "-R", WORKLOAD("odd_lives-tsan"), "plain"));

	assert_marked_calls("capture", workload, MARKED_ROUNDS);
}

static void check_operators(const char *preload, const char *allocator)
{
	for (const char *const *mode = ARGV("auto", "on"); *mode; mode++) {
		record_launched(*mode, ARGV("--return-probes", *mode),
				ARGV("env", fmt("LD_PRELOAD=%s", preload), WORKLOAD("new_delete")));
		assert_contains(assert_marked_blocks(*mode, MARKED_ROUNDS)->allocator, allocator);
	}
}

static void new_and_delete_of_glibc(void **state)
{
	check_operators("", "glibc");
}

static void new_and_delete_of_jemalloc(void **state)
{
	check_operators("libjemalloc.so.2", "jemalloc");
}

static void new_and_delete_of_tcmalloc(void **state)
{
	check_operators("libtcmalloc_minimal.so.4", "tcmalloc");
}

static void allocator_loaded_after_the_attach(void **state)
{
	struct process *workload =
		workload_start(ARGV(WORKLOAD("odd_code"), "load-allocator", "libtcmalloc_minimal.so.4"));

	attach("capture", USUAL_ZONES, workload->pid);
	workload_go(workload);
	wait_for_entry("capture", EV_COVERAGE_GAP, "");
	process_wait_ok(workload);
	detach("capture");
	assert_contains(assert_marked_blocks("capture", MARKED_ROUNDS)->allocator, "tcmalloc");
	wait_for_entry("capture", EV_IMAGE_LOAD, "libtcmalloc");
	/* The C library had its probes all along. */
	assert_int_equal(count_with_arg("capture", COVERAGE_GAP, whole, 1), 0);
}

static void file_made_executable_by_mprotect(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("odd_code"), "mprotect", WORKLOAD("churn")));

	attach("capture", USUAL_ZONES, workload->pid);
	workload_go(workload);
	wait_for_entry("capture", EV_IMAGE_LOAD, "churn");
}

static void finish_and_check(const char *capture, struct process *workload)
{
	struct reader *reader;

	process_wait_ok(workload);
	detach(capture);
	assert_marked_calls(capture, workload, MARKED_ROUNDS);
	ENTRY_FOREACH(entry, reader = capture_open(capture))
		if (entry->type == EV_AFTER_MALLOC && entry->as.AFTER_MALLOC.size == MARKED_SIZE)
			check(strstr(entry_stack(reader, entry), "main < "), "%s", entry_stack(reader, entry));
}

static void library_replaced_and_program_deleted(void **state)
{
	shell_ok("cp " LIBC " . && cp '%s' program", WORKLOAD("odd_lives"));
	struct process *workload = workload_start(ARGV("env", "LD_LIBRARY_PATH=.", "./program", "plain"));

	shell_ok("rm program libc.so.6 && cp '%s' libc.so.6", WORKLOAD("odd_lives-lld"));
	attach("capture", USUAL_ZONES, workload->pid);
	workload_go(workload);
	finish_and_check("capture", workload);
}

/* A process keeps its probes through exec, and those of the old program are no longer at instructions. */
static void program_overwritten_in_place_and_run_again(void **state)
{
	require_bpf();
	shell_ok("cp '%s' program", WORKLOAD("odd_lives-no-pie"));
	struct process *workload =
		workload_start(ARGV(TRACECTL, "record", "-o", "capture", "--", "./program", "execs-shell"));

	process_send(workload, fmt("\ncp '%s' program; echo copied; read -r _; exec ./program plain\n",
				   WORKLOAD("odd_lives-lld")));
	process_expect(workload, "copied\n");
	wait_for_entry("capture", EV_NOTE, "has changed on disk");
	assert_marked_calls("capture", process_wait_ok(workload), MARKED_ROUNDS);
}

static void touched_library_is_not_probed_twice(void **state)
{
	shell_ok("cp " LIBC " .");
	struct process *workload = workload_start(ARGV("env", "LD_LIBRARY_PATH=.", WORKLOAD("odd_lives"), "plain"));

	attach("capture", USUAL_ZONES, workload->pid);
	shell_ok("touch -d yesterday libc.so.6");
	wait_for_entry("capture", EV_COVERAGE_GAP, "");
	finish_and_check("capture", workload);
}

/* Its own mount and PID namespaces, and a root on overlayfs whose paths mean nothing outside. */
static struct process *start_container(const char *name, pid_t *pid)
{
	const char *script = "set -e; mkdir $0; mount -t tmpfs none $0; mkdir $0/upper $0/work $0/root; "
			     "mount -t overlay none -o lowerdir=image,upperdir=$0/upper,workdir=$0/work $0/root; "
			     "LD_LIBRARY_PATH=/inside exec chroot $0/root /inside/program plain";
	struct process *container =
		workload_start(ARGV("unshare", "--mount", "--pid", "--fork", "sh", "-c", script, name));

	assert_int_equal(children_of(container->pid, pid, 1), 1);
	return container;
}

static void one_of_two_containers_from_one_image(void **state)
{
	pid_t pid, other_pid;

	require_bpf();
	shell_ok("mkdir -p image/inside image/lib64 && cp " LIBC " image/inside && cp '%s' image/inside/program && "
		 "cp /lib64/ld-linux-x86-64.so.2 image/lib64",
		 WORKLOAD("odd_lives"));
	struct process *container = start_container("one", &pid), *other = start_container("other", &other_pid);

	attach("capture", USUAL_ZONES, pid);
	process_wait_ok(other);
	finish_and_check("capture", container);
	assert_int_equal(count_with_arg("capture", SYNC_PROCESS, pid, pid), 1);
	assert_int_equal(count_with_arg("capture", SYNC_PROCESS, ns_pid, truth(container, "pid")), 1);
}

LIVE_MAIN(LIVE_TEST(not_position_independent), LIVE_TEST(linked_by_lld),
	  LIVE_TEST(static_pie_with_symbols_in_a_debug_file), LIVE_TEST(static_and_stripped_is_said_to_be_untraceable),
	  LIVE_TEST(own_functions_of_a_static_program_get_no_return_probes), LIVE_TEST(thread_sanitizer),
	  LIVE_TEST(new_and_delete_of_glibc), LIVE_TEST(new_and_delete_of_jemalloc),
	  LIVE_TEST(new_and_delete_of_tcmalloc), LIVE_TEST(allocator_loaded_after_the_attach),
	  LIVE_TEST(file_made_executable_by_mprotect), LIVE_TEST(library_replaced_and_program_deleted),
	  LIVE_TEST(program_overwritten_in_place_and_run_again), LIVE_TEST(touched_library_is_not_probed_twice),
	  LIVE_TEST(one_of_two_containers_from_one_image))
