/* The floor as a contender: empty BPF programs on the hooks and at the sites that tracerd uses. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <fcntl.h>

#include "daemon/worker/arch/sites.h"
#include "daemon/worker/attach/links.h"
#include "floor.skel.h"
#include "tests/bench/bench.h"

struct floor {
	struct floor_bpf *bpf;
	bool multi;
	link_list links;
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
	_close_ int libc = open(libc_path(), O_RDONLY | O_CLOEXEC);
	struct uprobe_request request = {bpf_program__fd(floor->bpf->progs.on_call),
					 floor->multi,
					 is_return,
					 libc,
					 pid,
					 &(struct uprobe){offset},
					 1};

	assert_int_equal(links_attach(&request, &floor->links), 0);
}

static void link_tracepoint(struct floor *floor, const struct bpf_program *program)
{
	int link = bpf_raw_tracepoint_open(NULL, bpf_program__fd(program));

	check(link >= 0, "cannot attach %s: %m", bpf_program__name(program));
	vec_push(&floor->links, link);
}

void floor_remove(void *pointer)
{
	struct floor *floor = pointer;

	links_close(&floor->links);
	links_wait();
	floor_bpf__destroy(TAKE_PTR(floor->bpf));
}

static struct floor *floor_load(pid_t counted_pid)
{
	struct floor *floor = at_test_end(floor_remove, at_test_end(free, xcalloc(1, sizeof(*floor))));

	floor->multi = links_multi_works() == 0;
	floor->bpf = floor_bpf__open();
	assert_non_null(floor->bpf);
	floor->bpf->rodata->counted_pid = counted_pid;
	if (floor->multi)
		bpf_program__set_expected_attach_type(floor->bpf->progs.on_call, UPROBE_MULTI_ATTACH_TYPE);
	assert_int_equal(floor_bpf__load(floor->bpf), 0);
	return floor;
}

struct floor *floor_on_scheduler(void)
{
	struct floor *floor = floor_load(0);

	link_tracepoint(floor, floor->bpf->progs.on_sched_switch);
	link_tracepoint(floor, floor->bpf->progs.on_sched_waking);
	return floor;
}

static struct floor *floor_attach(const struct job *job, pid_t pid, bool counting)
{
	struct floor *floor = floor_load(counting ? pid : 0);

	if (!job->probes[0].function) {
		link_tracepoint(floor, floor->bpf->progs.on_sys_enter);
		link_tracepoint(floor, floor->bpf->progs.on_sys_exit);
	}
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
