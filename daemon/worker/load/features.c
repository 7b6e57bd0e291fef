#include "daemon/worker/load/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "daemon/worker/load/load_log.h"
#include "lib/arch/host.h"
#include "lib/text/out.h"

static int try_platform(struct error *error)
{
	struct utsname system;

	uname(&system);
	if (!streq(system.machine, host_processor.name))
		return error_set(error, EOPNOTSUPP, "recording needs %s, and this machine is %s", host_processor.name,
				 system.machine);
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

/* In bytes; -1 if there is none. */
static int member_offset(const struct btf *btf, unsigned kind, const char *type_name, const char *member)
{
	int id = btf__find_by_name_kind(btf, type_name, kind);
	const struct btf_type *type = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (unsigned i = 0; type && i < btf_vlen(type); i++)
		if (streq(btf__name_by_offset(btf, btf_members(type)[i].name_off), member))
			return (int)btf_member_bit_offset(type, i) / 8;
	return -1;
}

static bool follows_void_pointers(const struct btf *btf)
{
	int offset = member_offset(btf, BTF_KIND_STRUCT, "task_struct", "stack");
	const struct bpf_insn read_stack[] = {{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_task_btf},
					      {.code = BPF_LDX | BPF_MEM | BPF_DW, .off = (int16_t)offset},
					      {.code = BPF_LDX | BPF_MEM | BPF_W},
					      {.code = BPF_JMP | BPF_EXIT}};
	_close_ int program =
		bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", read_stack, ARRAY_SIZE(read_stack), NULL);

	return program >= 0;
}

/* Each helper is tried in a program of its own. */
static void list_missing(const struct btf *btf, struct out *missing)
{
#define HELPER(name)                          \
	{                                     \
		"bpf_" #name, BPF_FUNC_##name \
	}
	static const struct {
		const char *name;
		enum bpf_func_id id;
	} helpers[] = {HELPER(task_storage_get),  HELPER(get_current_task_btf),
		       HELPER(for_each_map_elem), HELPER(task_pt_regs),
		       HELPER(find_vma),          HELPER(loop)};
#undef HELPER

	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, helpers[i].id, NULL) == 0)
			out_printf(missing, "%s%s", missing->used ? ", " : "", helpers[i].name);
	if (member_offset(btf, BTF_KIND_UNION, "bpf_iter_link_info", "task") < 0)
		out_printf(missing, "%sa task iterator for one process", missing->used ? ", " : "");
}

static int read_kernel(struct kernel_traits *traits, struct error *error)
{
	_cleanup_(out_free) struct out missing = OUT_TO_MEMORY;
	struct utsname system;

	load_log_begin();
	_cleanup_(btf__freep) struct btf *btf = btf__parse_raw(BTF_PATH);
	if (!btf)
		return error_set(error, errno, "libbpf %s cannot read the kernel's BTF: %m. A newer libbpf may",
				 libbpf_version_string());
	traits->cheap_mmap_lock =
		member_offset(btf, BTF_KIND_STRUCT, "trace_event_raw_mmap_lock", "__data_loc_memcg_path") < 0;
	traits->follows_void_pointers = follows_void_pointers(btf);
	traits->preemption = !file_contains("/proc/cmdline", "preempt=none");
	list_missing(btf, &missing);
	if (!missing.used) {
		traits->types = TAKE_PTR(btf);
		return 0;
	}
	uname(&system);
	return error_set(error, EOPNOTSUPP,
			 "Linux %s lacks BPF features that recording needs: %s. Linux 6.1 and later have them all: "
			 "upgrade the kernel",
			 system.release, out_string(&missing));
}

static int try_helpers(struct error *error)
{
	struct kernel_traits traits = {};
	int r = read_kernel(&traits, error);

	btf__free(traits.types);
	return r;
}

static const struct {
	const char *name;
	int (*try)(struct error *error);
} features[FEATURE_COUNT] = {
	[FEATURE_PLATFORM] = {"platform", try_platform},
	[FEATURE_BTF] = {"BTF", try_btf},
	[FEATURE_BPF] = {"BPF", try_bpf},
	[FEATURE_BPF_HELPERS] = {"BPF features", try_helpers},
};

const char *feature_name(enum feature feature)
{
	return features[feature].name;
}

int feature_try(enum feature feature, struct error *error)
{
	return features[feature].try(error);
}

int features_require(struct kernel_traits *traits, struct error *error)
{
	for (enum feature feature = 0; feature < FEATURE_BPF_HELPERS; feature++) {
		int r = feature_try(feature, error);

		if (r < 0)
			return r;
	}
	return read_kernel(traits, error);
}
