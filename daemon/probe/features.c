#include "daemon/probe/features.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "daemon/probe/trial.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

static int try_platform(struct error *error)
{
	struct utsname system;
	char *rest;

	uname(&system);
	unsigned long major = strtoul(system.release, &rest, 10), minor = strtoul(rest + (*rest == '.'), NULL, 10);

	if (!streq(system.machine, "x86_64"))
		return error_set(error, EOPNOTSUPP, "recording needs x86-64, and this machine is %s", system.machine);
	if (major < 6 || (major == 6 && minor < 1))
		return error_set(error, EOPNOTSUPP,
				 "recording needs Linux 6.1 or later, and this is %s: upgrade the kernel",
				 system.release);
	return 0;
}

static int try_btf(struct error *error)
{
	if (access(BTF_PATH, R_OK) == 0)
		return 0;
	return error_set(error, errno,
			 "the kernel's BTF is missing (" BTF_PATH
			 ": %m): boot a kernel built with CONFIG_DEBUG_INFO_BTF, "
			 "or in a container, mount /sys");
}

static int try_bpf(struct error *error)
{
	const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
	_close_ int program =
		bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", nothing, ARRAY_SIZE(nothing), NULL);

	if (program >= 0)
		return 0;
	if (errno == EPERM || errno == EACCES)
		return error_set(error, EPERM,
				 "no permission to load BPF programs: run as root (sudo); a container needs CAP_BPF, "
				 "CAP_PERFMON and CAP_SYS_PTRACE, and a seccomp profile that allows bpf");
	return error_set(
		error, errno,
		"the kernel does not load BPF programs: %m. It needs CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS");
}

static int try_uprobe_multi(struct error *error)
{
	int r = links_multi_works();

	return r == 0 ? 0
		      : error_set(error, r,
				  "%m; perf-event uprobes serve instead, and are slower to remove. Linux 6.10 has it");
}

/* The rest need the real programs. Nothing is in scope, so they record nothing. */
static int try_loaded(enum feature feature, struct error *error)
{
	_cleanup_(kernel_freep) struct kernel *kernel = NULL;
	link_list links = {};
	uint32_t zones = feature == FEATURE_TRACEPOINTS ? ~ZONES_UPROBE & ~ZONE_BIT(ZONE_PROFILE) : 0;
	int r = kernel_load(&(struct kernel_config){zones, .ring_bytes = 4 * KIB}, &kernel, error);

	if (r < 0)
		return r;
	if (feature == FEATURE_TRACEPOINTS)
		return kernel_attach(kernel, zones, error);
	r = feature == FEATURE_PERF_UPROBES ? trial_trap_costs(kernel, false, &links)
					    : trial_return_under_seccomp(kernel, &links);
	links_close(&links);
	links_wait();
	if (r == -ECANCELED)
		return error_set(error, r,
				 "a return probe kills a process with a seccomp filter, so slower probes serve "
				 "instead. Linux 6.12.14 and 6.13.3 mend it");
	if (r < 0)
		return error_set(error, r,
				 "cannot attach a uprobe: %m. It needs CONFIG_UPROBE_EVENTS, /sys, and CAP_SYS_ADMIN");
	return 0;
}

static const struct {
	const char *name;
	int (*try)(struct error *error); /* NULL for try_loaded */
	bool required;
} features[FEATURE_COUNT] = {
	[FEATURE_PLATFORM] = {"platform", try_platform, true},
	[FEATURE_BTF] = {"BTF", try_btf, true},
	[FEATURE_BPF] = {"BPF", try_bpf, true},
	[FEATURE_TRACEPOINTS] = {"tracepoints", NULL, true},
	[FEATURE_UPROBE_MULTI] = {"uprobe_multi", try_uprobe_multi},
	[FEATURE_PERF_UPROBES] = {"perf uprobes"},
	[FEATURE_SECCOMP_RETURNS] = {"return probes under seccomp"},
};

const char *feature_name(enum feature feature)
{
	return features[feature].name;
}

bool feature_is_required(enum feature feature)
{
	return features[feature].required;
}

int feature_try(enum feature feature, struct error *error)
{
	return features[feature].try ? features[feature].try(error) : try_loaded(feature, error);
}
