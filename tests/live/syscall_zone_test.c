/* The syscall zone, held against strace and against what the program passed and got. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "proto/syscalls.h"
#include "tests/harness/live.h"

/* The names in one of the files of `strace -ff`, one a line. */
static const char *strace_names(uint64_t tid)
{
	return shell_ok("sed -n 's/^\\([a-z_0-9]*\\)(.*/\\1/p' strace.%u", (unsigned)tid)->out;
}

static const char *recorded_names(uint64_t tid)
{
	const char *names = "";

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type == EV_SYSCALL_ENTRY && entry->tid == tid) {
			const char *name = syscall_name(entry->as.SYSCALL_ENTRY.number, entry_syscall_abi(entry));

			names = fmt("%s%s\n", names, name ? name : "?");
		}
	}
	return names;
}

/* With return probes, so that the kernel's own syscalls for those would show. */
static void the_list_equals_that_of_strace(void **state)
{
	static const char *const roles[] = {"pid", "thread", "child"};
	struct process *ours, *theirs;

	require_program("strace");
	ours = record_launched("capture", ARGV("--return-probes", "on"), ARGV(WORKLOAD("syscall_list")));
	theirs = run_ok(ARGV("strace", "-ff", "-o", "strace", WORKLOAD("syscall_list")));
	assert_lossless("capture");
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		const char *expected = strace_names(truth(theirs, roles[i]));

		assert_true(count_lines(expected) > 10);
		assert_string_equal(recorded_names(truth(ours, roles[i])), expected);
	}
}

struct call {
	struct entry entry;
	const char *paths[2];
	int64_t result;
};

/* The thread's last call of that number, up to its first rmdir. */
static struct call find_call(uint64_t tid, unsigned number)
{
	struct call call = {0};

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->tid != tid || (entry->type != EV_SYSCALL_ENTRY && entry->type != EV_SYSCALL_EXIT))
			continue;
		if (entry->as.SYSCALL_ENTRY.number == number && entry->type == EV_SYSCALL_ENTRY)
			call.entry = *entry;
		if (entry->as.SYSCALL_EXIT.number == number && entry->type == EV_SYSCALL_EXIT)
			call.result = entry->as.SYSCALL_EXIT.result;
		for (unsigned i = 0; i < 2 && entry->as.SYSCALL_ENTRY.number == number; i++)
			if (entry->type == EV_SYSCALL_ENTRY || *entry_text(entry, i))
				call.paths[i] = entry_text(entry, i);
		if (entry->as.SYSCALL_EXIT.number == SYS_rmdir && entry->type == EV_SYSCALL_EXIT)
			break;
	}
	check(call.entry.type, "syscall %u was not recorded", number);
	return call;
}

static void arguments_paths_and_results(void **state)
{
	struct process *workload =
		record_launched("capture", ARGV("--zones", "syscall"), ARGV(WORKLOAD("syscall_list")));
	uint64_t pid = truth(workload, "pid"), fd = truth(workload, "fd");
	struct call call = find_call(pid, SYS_openat);

	assert_int_equal(call.entry.arg_count, 1 + 4);
	assert_int_equal((int)call.entry.as.SYSCALL_ENTRY.arg0, AT_FDCWD);
	assert_int_equal(call.entry.as.SYSCALL_ENTRY.arg2, O_CREAT | O_RDWR);
	assert_int_equal(call.entry.as.SYSCALL_ENTRY.arg3, 0640);
	assert_string_equal(call.paths[0], "first name");
	assert_int_equal(call.result, fd);

	call = find_call(pid, SYS_mmap);
	assert_int_equal(call.entry.arg_count, 1 + 6);
	assert_memory_equal(&call.entry.as.SYSCALL_ENTRY.arg0, ((uint64_t[]){0, 4096, PROT_READ, MAP_SHARED, fd, 0}),
			    6 * sizeof(uint64_t));
	assert_int_equal(call.result, truth(workload, "page"));

	call = find_call(pid, SYS_rename);
	assert_string_equal(call.paths[0], "first name");
	assert_string_equal(call.paths[1], "second name");
	assert_int_equal(find_call(pid, SYS_rmdir).result, -ENOENT);

	call = find_call(truth(workload, "child"), SYS_execve);
	assert_string_equal(call.paths[0], "/bin/true");
	assert_int_equal(find_call(truth(workload, "thread"), SYS_getppid).entry.arg_count, 1);
}

LIVE_MAIN(LIVE_TEST(the_list_equals_that_of_strace), LIVE_TEST(arguments_paths_and_results))
