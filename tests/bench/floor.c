/* The floor as a contender: empty BPF programs on the hooks and at the sites that tracerd uses. */
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "daemon/probe/sites.h"
#include "floor.skel.h"
#include "tests/bench/bench.h"

struct floor {
	struct floor_bpf *bpf;
	VEC(int) links;
};

const char *libc_path(void)
{
	Dl_info info;

	assert_true(dladdr((void *)getppid, &info));
	return info.dli_fname;
}

uint64_t libc_site(const char *function)
{
	_cleanup_(elf_file_freep) struct elf_file *libc = NULL;
	_close_ int fd = open(libc_path(), O_RDONLY | O_CLOEXEC);
	struct elf_symbol symbol;
	struct error error;
	struct site site;
	uint64_t offset;

	check(elf_file_open(fd, &libc, &error) >= 0, "%s", error.text);
	check(elf_file_lookup(libc, function, &symbol), "%s has no %s", libc_path(), function);
	/* Each of the benchmark's functions takes one argument. */
	assert_int_equal(site_choose(libc, (struct extent){symbol.address, symbol.address + symbol.size}, 1, &site), 0);
	assert_true(elf_file_code_offset(libc, site.address, &offset));
	return offset;
}

static void link_site(struct floor *floor, pid_t pid, uint64_t offset, bool is_return)
{
	struct {
		uint32_t prog, target, type, flags;
		uint64_t path, offsets, refs, cookies;
		uint32_t cnt, mflags, pid, pad;
	} a = {bpf_program__fd(floor->bpf->progs.on_call),
	       0,
	       48,
	       0,
	       (uintptr_t)libc_path(),
	       (uintptr_t)&offset,
	       0,
	       0,
	       1,
	       is_return,
	       pid};
	int fd = syscall(SYS_bpf, 28, &a, sizeof(a));

	check(fd >= 0, "link: %m");
	vec_push(&floor->links, fd);
}

static void floor_remove(void *pointer)
{
	struct floor *floor = pointer;

	VEC_FOREACH(link, &floor->links)
		close(*link);
	vec_free(&floor->links);
	floor_bpf__destroy(TAKE_PTR(floor->bpf));
}

static struct floor *floor_attach(const struct job *job, pid_t pid, bool counting)
{
	struct floor *floor = at_test_end(floor_remove, at_test_end(free, xcalloc(1, sizeof(*floor))));

	floor->bpf = floor_bpf__open();
	assert_non_null(floor->bpf);
	floor->bpf->rodata->counted_pid = counting ? pid : 0;
	bpf_program__set_expected_attach_type(floor->bpf->progs.on_call, 48);
	assert_int_equal(floor_bpf__load(floor->bpf), 0);
	if (!job->probes[0].function)
		assert_int_equal(floor_bpf__attach(floor->bpf), 0);
	for (const struct probe *probe = job->probes; probe->function; probe++) {
		link_site(floor, pid, libc_site(probe->function), false);
		if (probe->has_return)
			link_site(floor, pid, libc_site(probe->function), true);
	}
	return floor;
}

static void begin(struct turn *turn)
{
	turn->state = floor_attach(turn->job, turn->work->pid, false);
}

/* Empty programs leave nothing to check, so a short run follows with counting ones in the same places. */
static double end(struct turn *turn)
{
	struct process *work = workload_start(ARGV(PROGRAM("work"), turn->job->name, "20"));
	struct floor *counting;
	uint64_t expected, hits;

	floor_remove(turn->state);
	counting = floor_attach(turn->job, work->pid, true);
	workload_go(work);
	process_expect(work, "done\n");
	expected = truth(work, "operations") * job_hits(turn->job);
	hits = counting->bpf->bss->hits;
	floor_remove(counting);
	process_wait_ok(work);
	assert_in_range(hits, expected, expected + 200);
	return 1;
}

struct contender with_floor(const char *name)
{
	require_bpf();
	return (struct contender){.name = name, .begin = begin, .end = end};
}
