/* The step of the build that refuses uprobe programs with large stack frames. The objects are never loaded. */
#include "tests/harness/live.h"

static const char prelude[] = "#define SEC(name) __attribute__((section(name), used))\n"
			      "#define APART __attribute__((noinline))\n"
			      "#define USE(bytes) volatile long room[bytes / 8]; "
			      "_Pragma(\"unroll\") for (int i = 0; i < bytes / 8; i++) room[i] = i\n"
			      "static long (*loop)(int, void *, void *, long) = (void *)181;\n"
			      "static long (*read_user)(void *, int, void *) = (void *)112;\n";

static struct process *check_program(const char *source)
{
	require_program("clang");
	file_write("program.c", fmt("%s%s\n", prelude, source));
	run_ok(ARGV("clang", "-target", "bpf", "-mcpu=v3", "-O2", "-w", "-c", "program.c"));
	return run(ARGV(build_path("check-uprobe-stack"), "program.o"));
}

static void a_large_frame_is_refused_however_it_is_reached(void **state)
{
	static const char *const sources[] = {
		"SEC(\"uprobe\") int large(void *regs) { USE(56); return 0; }",
		"SEC(\"uretprobe\") int large(void *regs) { USE(56); return 0; }",
		"SEC(\"uprobe\") int large(void *regs) { char room[56]; return read_user(room, 56, regs); }",
		"APART int large(void) { USE(56); return room[0]; }\n"
		"SEC(\"uprobe\") int entry(void *regs) { return large(); }",
		"APART static int large(void) { USE(56); return room[0]; }\n"
		"APART static int middle(void) { return large() + 1; }\n"
		"SEC(\"uprobe\") int entry(void *regs) { return middle(); }",
		"APART int first(int value) { return value + 1; }\n"
		"static long large(int index, void *context) { USE(56); return 0; }\n"
		"SEC(\"uprobe\") int entry(void *regs) { return loop(1, large, 0, 0); }",
	};

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		struct process *checker = check_program(sources[i]);

		check(checker->status == 1, "this was let through:\n%s", sources[i]);
		assert_contains(checker->err, "large, reached from the uprobe program");
		assert_contains(checker->err, "uses 56 bytes");
	}
}

static void small_frames_and_other_programs_pass(void **state)
{
	assert_int_equal(check_program("APART int small(void) { USE(48); return room[0]; }\n"
				       "SEC(\"uprobe\") int entry(void *regs) { USE(48); return small(); }\n"
				       "SEC(\"tp_btf/sys_exit\") int hook(void *args) { USE(256); return 0; }")
				 ->status,
			 0);
}

static void an_object_with_nothing_to_check_is_refused(void **state)
{
	assert_refused(check_program("SEC(\"raw_tp\") int hook(void *args) { return 0; }"), 1, "no uprobe program");
}

LIVE_MAIN(LIVE_TEST(a_large_frame_is_refused_however_it_is_reached), LIVE_TEST(small_frames_and_other_programs_pass),
	  LIVE_TEST(an_object_with_nothing_to_check_is_refused))
