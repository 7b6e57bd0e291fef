#include "daemon/worker/arch/shadow_stack.h"

#include <bpf/btf.h>
#include <stdio.h>

#include "lib/base/base.h"

bool shadow_stacks_are_offered(void)
{
	FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
	_free_ char *line = NULL;
	bool offered = true;
	size_t size = 0;

	if (!cpuinfo)
		return true;
	while (getline(&line, &size, cpuinfo) > 0) {
		if (starts_with(line, "flags")) {
			offered = strstr(line, " user_shstk") != NULL;
			break;
		}
	}
	fclose(cpuinfo);
	return offered;
}

/* The fix added this function, so its name also finds the older kernels that have been given the fix. */
bool shadow_stacks_follow_return_probes(void)
{
	struct btf *btf = btf__load_vmlinux_btf();
	bool follows = btf && btf__find_by_name_kind(btf, "shstk_update_last_frame", BTF_KIND_FUNC) > 0;

	btf__free(btf);
	return follows;
}
