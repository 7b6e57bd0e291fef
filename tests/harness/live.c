/* The frame of a live test program: choosing tests, the scratch directory, what a test owns, and skipping. */
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <linux/bpf.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "tests/harness/internal.h"

#define WAIT_LIMIT_NS (60 * NS_PER_SEC)

struct owned {
	void (*destructor)(void *);
	void *pointer;
};

static VEC(struct owned) owned;
static char build_dir[PATH_MAX], scratch_dir[PATH_MAX];
static bool failed;

static bool env_is(const char *name, const char *value)
{
	const char *text = getenv(name);

	return text && streq(text, value);
}

static void say(const char *label, const char *format, va_list arguments)
{
	fflush(stdout);
	fprintf(stderr, "%s: ", label);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
}

void live_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say("failed", format, arguments);
	va_end(arguments);
	failed = true;
	fail();
	abort();
}

void live_skip(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say("skipped", format, arguments);
	va_end(arguments);
	skip();
	abort();
}

/* Asks the kernel, not the product, so that a broken product fails its tests instead of skipping them. */
static const char *why_no_bpf(void)
{
	const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
	union bpf_attr attr;
	_close_ int fd = -1;

	if (geteuid() != 0)
		return "tracing needs root: run sudo make test";
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return "this kernel has no BTF (/sys/kernel/btf/vmlinux)";
	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
	attr.insn_cnt = ARRAY_SIZE(code);
	attr.insns = (uintptr_t)code;
	attr.license = (uintptr_t) "GPL";
	fd = syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	return fd < 0 ? fmt("the kernel refuses BPF programs: %s", strerror(errno)) : NULL;
}

/* CI's machine is meant to have all that the tests need, so there a skip would hide a test that never runs. */
static void skip_unless_ci(const char *why)
{
	check(!env_is("CI", "true"), "%s; with CI=true that is not a reason to skip", why);
	live_skip("%s", why);
}

void require_bpf(void)
{
	const char *why = why_no_bpf();

	if (why)
		skip_unless_ci(why);
}

bool kernel_has(const char *name)
{
	static json_t *checks; /* doctor takes seconds, so it is asked once */
	json_t *item;

	if (!checks)
		checks = json_incref(json_at(tracectl_json("doctor"), "checks"));
	for (size_t i = 0; (item = json_array_get(checks, i)); i++)
		if (streq(json_text_at(item, "name"), name))
			return streq(json_text_at(item, "result"), "ok");
	live_fail("doctor has no check called %s", name);
}

void require_program(const char *name)
{
	if (run(ARGV("sh", "-c", "command -v \"$0\"", name))->status != 0)
		skip_unless_ci(fmt("%s is not installed", name));
}

void require_file(const char *path, const char *why_absent)
{
	if (access(path, R_OK) < 0)
		skip_unless_ci(why_absent);
}

bool in_guest(void)
{
	return env_is("TRACERD_TEST_GUEST", "1");
}

void require_guest(void)
{
	if (!in_guest())
		live_skip("it affects the whole machine, so it runs only in a guest: make test-kernels");
}

bool in_full_run(void)
{
	return env_is("TRACERD_TEST_FULL", "1");
}

void require_full(void)
{
	if (!in_full_run())
		live_skip("it is slow, so it runs only in make test-full");
}

void *at_test_end(void (*destructor)(void *), void *pointer)
{
	vec_push(&owned, (struct owned){destructor, pointer});
	return pointer;
}

char *fmt(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		abort();
	va_end(arguments);
	return at_test_end(free, text);
}

const char *build_path(const char *relative)
{
	return fmt("%s/%s", build_dir, relative);
}

const char *source_path(const char *relative)
{
	return fmt("%.*s/%s", (int)(strrchr(build_dir, '/') - build_dir), build_dir, relative);
}

const char *scratch_path(const char *relative)
{
	return fmt("%s/%s", scratch_dir, relative);
}

char *file_text(const char *path)
{
	char *text = NULL;
	int r = read_file_at(AT_FDCWD, path, 1024 * MIB, &text, NULL);

	check(r >= 0, "cannot read %s: %s", path, strerror(-r));
	return at_test_end(free, text);
}

void file_write(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	int r = fd < 0 ? -errno : write_all(fd, text, strlen(text));

	closep(&fd);
	check(r >= 0, "cannot write %s: %s", path, strerror(-r));
}

size_t count_lines(const char *text)
{
	size_t count = 0;

	for (; (text = strchr(text, '\n')); text++)
		count++;
	return count;
}

unsigned time_scale(void)
{
	const char *text = getenv("TRACERD_TEST_TIME_SCALE");
	unsigned long scale = text ? strtoul(text, NULL, 10) : 1;

	return MAX(scale, 1);
}

uint64_t wait_deadline(void)
{
	return clock_ns(CLOCK_MONOTONIC) + WAIT_LIMIT_NS * time_scale();
}

void wait_step(uint64_t deadline_ns, const char *what)
{
	check(clock_ns(CLOCK_MONOTONIC) < deadline_ns, "timed out waiting for: %s", what);
	pass_time(10 * time_scale());
}

int live_setup(void **state)
{
	const char *tmp = getenv("TMPDIR");

	(void)state;
	failed = false;
	snprintf(scratch_dir, sizeof(scratch_dir), "%s/tracerd-test.XXXXXX", tmp && *tmp == '/' ? tmp : "/tmp");
	/* Some tests run commands as other users. */
	if (!mkdtemp(scratch_dir) || chmod(scratch_dir, 0755) < 0 || chdir(scratch_dir) < 0) {
		perror(scratch_dir);
		return -1;
	}
	setenv("PWD", scratch_dir, 1);
	return setenv("TRACERD_SOCKET", scratch_path("control.sock"), 1);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	if (remove(path) < 0)
		perror(path);
	return 0;
}

int live_teardown(void **state)
{
	(void)state;
	processes_end_all(failed);
	while (owned.count > 0) {
		struct owned last = owned.items[--owned.count];

		last.destructor(last.pointer);
	}
	if (chdir("/") < 0)
		return -1;
	if (!env_is("TRACERD_TEST_KEEP", "1"))
		return nftw(scratch_dir, remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	fprintf(stderr, "kept %s\n", scratch_dir);
	return 0;
}

/* The program is BUILD/tests/FOLDER/NAME. */
static bool find_build_dir(void)
{
	if (!realpath("/proc/self/exe", build_dir))
		return false;
	for (int level = 0; level < 3; level++) {
		char *slash = strrchr(build_dir, '/');

		if (!slash || slash == build_dir)
			return false;
		*slash = '\0';
	}
	return true;
}

/* Under sudo the product would hand commands and captures to the caller; a test that wants that says so. */
static void prepare_process(void)
{
	unsetenv("DEBUGINFOD_URLS");
	unsetenv("SUDO_UID");
	unsetenv("SUDO_GID");
	unsetenv("SUDO_USER");
	setenv("LC_ALL", "C.UTF-8", 1);
	umask(022);
	signal(SIGPIPE, SIG_IGN);
	setvbuf(stdout, NULL, _IOLBF, 0);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static bool is_chosen(const char *name, int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (fnmatch(argv[i], name, 0) == 0)
			return true;
	return argc < 2;
}

int live_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count)
{
	_free_ struct CMUnitTest *chosen = xcalloc(count, sizeof(*chosen));
	size_t chosen_count = 0;

	if (argc == 2 && streq(argv[1], "--list")) {
		for (size_t i = 0; i < count; i++)
			puts(tests[i].name);
		return 0;
	}
	for (size_t i = 0; i < count; i++)
		if (is_chosen(tests[i].name, argc, argv))
			chosen[chosen_count++] = tests[i];
	if (chosen_count == 0) {
		fprintf(stderr, "%s: no test has such a name; --list shows them\n", argv[0]);
		return 2;
	}
	if (!find_build_dir()) {
		fprintf(stderr, "%s: must stay in its folder of the build directory\n", argv[0]);
		return 2;
	}
	prepare_process();
	return _cmocka_run_group_tests(program_invocation_short_name, chosen, chosen_count, NULL, NULL) != 0;
}
