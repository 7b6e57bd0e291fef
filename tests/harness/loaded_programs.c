#include "tests/harness/loaded_programs.h"

#include <bpf/bpf.h>

struct program_counts worker_program_counts(const struct process *daemon, const char *prefix)
{
	struct program_counts counts = {};
	pid_t worker;

	assert_int_equal(children_of(daemon->pid, &worker, 1), 1);
	char *ids = shell_ok("sed -n 's/^prog_id:\t//p' /proc/%d/fdinfo/* 2>/dev/null | sort -u", worker)->out;
	check(*ids, "the worker holds no BPF program");
	for (uint32_t id; (id = strtoul(ids, &ids, 10));) {
		_close_ int fd = bpf_prog_get_fd_by_id(id);
		struct bpf_prog_info info = {};
		uint32_t size = sizeof(info);

		check(fd >= 0 && bpf_obj_get_info_by_fd(fd, &info, &size) == 0, "cannot look at program %u: %m", id);
		if (!starts_with(info.name, prefix))
			continue;
		counts.runs += info.run_cnt;
		counts.skips += info.recursion_misses;
	}
	return counts;
}
