#include "daemon/probe/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/probe/features.h"
#include "daemon/probe/links.h"
#include "daemon/probe/proc.h"
#include "daemon/probe/programs.h"
#include "daemon/probe/sampler.h"
#include "proto/syscalls.h"

#define ALL_RINGS_BYTES (64 * MIB)
#define SCHEDULER_ZONES (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT))

/* Which zones need a tracepoint program, by the start of its name. They are attached in this order. */
static const struct hook {
	const char *prefix;
	uint32_t zones;
	bool optional; /* a kernel may lack the tracepoint */
	bool silent;   /* no event is lost when the kernel skips it */
} hooks[] = {
	{"process_", ZONE_BIT(ZONE_PROCESS)},
	{"images_", ZONE_BIT(ZONE_PROCESS)},
	{"context_", SCHEDULER_ZONES, .optional = true, .silent = true},
	{"sched_switch", SCHEDULER_ZONES | ZONE_BIT(ZONE_PTHREAD)},
	{"sched_waking", SCHEDULER_ZONES},
	{"sched_wakeup_new", ZONE_BIT(ZONE_SCHED)},
	{"sched_migrate", ZONE_BIT(ZONE_SCHED)},
	{"sched_inherit", ZONE_BIT(ZONE_SCHED), .optional = true},
	{"vm_", ZONE_BIT(ZONE_VM)},
	{"fault_user", ZONE_BIT(ZONE_FAULT)},
	/* It is skipped only for faults of its own making. */
	{"fault_kernel", ZONE_BIT(ZONE_FAULT), .silent = true},
	{"fault_tlb", ZONE_BIT(ZONE_FAULT)},
	{"irq_cpu_", ZONE_BIT(ZONE_IRQ), .optional = true},
	{"irq_device_", ZONE_BIT(ZONE_IRQ)},
	{"irq_soft_", ZONE_BIT(ZONE_IRQ)},
	{"syscall_exit", ZONE_BIT(ZONE_SYSCALL)},
	{"syscall_enter", ZONE_BIT(ZONE_SYSCALL)},
};

static const struct {
	const char *name;
	bool is_return;
} uprobe_programs[PROGRAM_COUNT] = {
	[PROGRAM_CALL_SITE] = {"call_site"},         [PROGRAM_CALL_RETURN] = {"call_return", true},
	[PROGRAM_FUNCTION_SITE] = {"function_site"}, [PROGRAM_MEMORY_SITE] = {"memory_site"},
	[PROGRAM_USER_SITE] = {"user_site"},
};

/* The worker runs these itself. */
static const char *const helpers[] = {"introduce", "calibrate", "visit_task"};

#define SAMPLE_PROGRAM "profile_sample"

struct tracepoint {
	const struct hook *hook;
	const char *name;
	int link_fd;
};

struct kernel {
	struct programs *programs;
	VEC(struct tracepoint) tracepoints;
	struct sampler sampler;
	uint32_t zones, sample_hz;
	struct cpu_state *cpus;
	struct layout layout;
	bool has_multi;
};

static bool zones_want(const char *name, const void *context)
{
	uint32_t zones = *(const uint32_t *)context;

	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++)
		if (starts_with(name, hook->prefix))
			return hook->zones & zones;
	return streq(name, SAMPLE_PROGRAM) && (zones & ZONE_BIT(ZONE_PROFILE));
}

static const char *link_kind_of(const char *name)
{
	const char *suffix = strrchr(name, '_');

	return suffix && (streq(suffix, "_multi") || streq(suffix, "_perf")) ? suffix : "";
}

/* Programs are wanted together if their names begin with the same word and they are for the same kind of link. */
static bool is_sibling(const char *name, const void *other)
{
	return strncmp(name, other, strcspn(other, "_") + 1) == 0 && streq(link_kind_of(name), link_kind_of(other));
}

struct start {
	uint32_t zones;
	bool multi;
};

static bool start_wants(const char *name, const void *context)
{
	const struct start *start = context;

	for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
		if (streq(name, helpers[i]))
			return true;
	if (is_sibling(name, start->multi ? "call_site_multi" : "call_site_perf"))
		return start->zones & ZONES_UPROBE;
	return zones_want(name, &start->zones);
}

static void list_tracepoints(struct kernel *kernel)
{
	const char *name;

	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++)
		for (size_t i = 0; (name = programs_name(kernel->programs, i)); i++)
			if (starts_with(name, hook->prefix))
				vec_push(&kernel->tracepoints, (struct tracepoint){hook, name, -1});
}

static void describe_syscalls(volatile struct control *control)
{
	static const uint8_t payload_forms[] = {
		[SYSCALL_DATA_BUFFER] = PAYLOAD_BUFFER,
		[SYSCALL_DATA_VECTOR] = PAYLOAD_VECTOR,
		[SYSCALL_DATA_MESSAGE] = PAYLOAD_MESSAGE,
		[SYSCALL_DATA_MESSAGES] = PAYLOAD_MESSAGES,
	};

	for (unsigned slot = 0; slot < ARRAY_SIZE(control->syscalls); slot++) {
		bool compat = slot >= SYSCALL_SLOTS;
		struct syscall_shape shape = syscall_shape(slot % SYSCALL_SLOTS, compat);
		const char *name = syscall_name(slot % SYSCALL_SLOTS, compat);

		control->syscalls[slot] = (struct syscall_copy){
			.arg_count = shape.arg_count,
			.string_arg = {shape.string_arg[0], shape.string_arg[1]},
			.sockaddr_arg = shape.sockaddr_arg,
			.data_arg = shape.data_arg,
			.data_form = payload_forms[shape.data_form],
			.replaces_program = name && starts_with(name, "execve"),
		};
	}
}

static int prepare(struct kernel *kernel)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	void *cpus = mmap(NULL, kernel->layout.cpu_count * sizeof(*kernel->cpus), PROT_READ | PROT_WRITE, MAP_SHARED,
			  kernel_map_fd(kernel, "cpus"), 0);

	if (cpus == MAP_FAILED)
		return -errno;
	kernel->cpus = cpus;
	for (unsigned cpu = 0; cpu < kernel->layout.cpu_count; cpu++)
		kernel->cpus[cpu].shard = cpu % kernel->layout.ring_count;
	list_tracepoints(kernel);
	describe_syscalls(kernel_control(kernel));
	return bpf_prog_test_run_opts(kernel_program_fd(kernel, "introduce"), &run);
}

static struct layout layout_for(const struct kernel_config *config)
{
	/* A virtual machine may have many more possible CPUs than it will ever run. */
	unsigned rings = MIN(MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), MAX_SHARDS);
	uint64_t usual = 16 * MIB;
	struct stat namespace;
	bool is_nested = stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino != FIRST_PID_NAMESPACE_INODE;

	while (usual > 4 * MIB && usual * rings > ALL_RINGS_BYTES)
		usual /= 2;
	return (struct layout){
		MAX(libbpf_num_possible_cpus(), 1),
		rings,
		{config->ring_bytes ?: usual, config->scope, is_nested, PART_STACKS | PART_SIGNAL_GUARD}};
}

int kernel_load(const struct kernel_config *config, struct kernel **result, struct error *error)
{
	_cleanup_(kernel_freep) struct kernel *kernel = xcalloc(1, sizeof(*kernel));
	int r;

	for (enum feature feature = FEATURE_PLATFORM; feature <= FEATURE_BPF; feature++)
		if ((r = feature_try(feature, error)) < 0)
			return r;
	kernel->layout = layout_for(config);
	kernel->has_multi = links_multi_works() == 0;
	kernel->sample_hz = config->sample_hz;
	r = programs_new(kernel->layout, start_wants,
			 &(struct start){config->zones | ZONE_BIT(ZONE_PROCESS), kernel->has_multi}, &kernel->programs,
			 error);
	if (r < 0)
		return r;
	if ((r = prepare(kernel)) < 0)
		return error_set(error, r, "cannot set up tracerd's BPF programs: %m. Run `tracectl doctor`");
	*result = TAKE_PTR(kernel);
	return 0;
}

static void detach_others(struct kernel *kernel, uint32_t zones)
{
	if (!(zones & ZONE_BIT(ZONE_PROFILE)))
		sampler_stop(&kernel->sampler);
	for (size_t i = kernel->tracepoints.count; i-- > 0;)
		if (!(kernel->tracepoints.items[i].hook->zones & zones))
			closep(&kernel->tracepoints.items[i].link_fd);
}

void kernel_free(struct kernel *kernel)
{
	if (!kernel)
		return;
	detach_others(kernel, 0);
	vec_free(&kernel->tracepoints);
	if (kernel->cpus)
		munmap(kernel->cpus, kernel->layout.cpu_count * sizeof(*kernel->cpus));
	programs_free(kernel->programs);
	free(kernel);
}

volatile struct control *kernel_control(const struct kernel *kernel)
{
	return programs_control(kernel->programs);
}

volatile struct cpu_state *kernel_cpus(const struct kernel *kernel, unsigned *count)
{
	*count = kernel->layout.cpu_count;
	return kernel->cpus;
}

uint64_t kernel_ring_bytes(const struct kernel *kernel, unsigned *count)
{
	*count = kernel->layout.ring_count;
	return kernel->layout.fixed.ring_bytes;
}

bool kernel_scope_is_empty(const struct kernel *kernel)
{
	const volatile __u64 *bits = programs_scope_bits(kernel->programs);
	size_t words = KERNEL_PID_LIMIT / 64;

	/* Twice: during one pass, a process may fork a child with a lower id and end. */
	for (size_t i = 0; i < 2 * words; i++)
		if (bits[i % words])
			return false;
	return true;
}

int kernel_map_fd(const struct kernel *kernel, const char *name)
{
	return programs_map_fd(kernel->programs, name);
}

int kernel_program_fd(struct kernel *kernel, const char *name)
{
	return programs_load(kernel->programs, is_sibling, name, NULL) ?: programs_fd(kernel->programs, name);
}

bool kernel_has_multi(const struct kernel *kernel)
{
	return kernel->has_multi;
}

int kernel_uprobe_fd(struct kernel *kernel, enum uprobe_program program, bool multi)
{
	_free_ char *name = xasprintf("%s_%s", uprobe_programs[program].name, multi ? "multi" : "perf");

	return kernel_program_fd(kernel, name);
}

bool uprobe_program_is_return(enum uprobe_program program)
{
	return uprobe_programs[program].is_return;
}

static int attach_tracepoint(struct kernel *kernel, struct tracepoint *tracepoint, struct error *error)
{
	int program = programs_fd(kernel->programs, tracepoint->name);

	if (program < 0 && tracepoint->hook->optional)
		return 0;
	if (program < 0)
		return error_set(error, EOPNOTSUPP, "this kernel lacks the tracepoint for %s: leave its zone out",
				 tracepoint->name);
	tracepoint->link_fd = bpf_raw_tracepoint_open(NULL, program);
	if (tracepoint->link_fd < 0)
		return error_set(error, errno, "cannot attach %s to its tracepoint: %m. Run `tracectl doctor`",
				 tracepoint->name);
	return 0;
}

int kernel_attach(struct kernel *kernel, uint32_t zones, struct error *error)
{
	int r = programs_load(kernel->programs, zones_want, &zones, error);

	VEC_FOREACH(tracepoint, &kernel->tracepoints)
		if (r == 0 && (tracepoint->hook->zones & zones) && tracepoint->link_fd < 0)
			r = attach_tracepoint(kernel, tracepoint, error);
	if (r == 0 && (zones & ZONE_BIT(ZONE_PROFILE)))
		r = sampler_start(&kernel->sampler, programs_fd(kernel->programs, SAMPLE_PROGRAM),
				  kernel->layout.cpu_count, kernel->sample_hz, error);
	if (r == 0)
		kernel->zones = zones;
	detach_others(kernel, kernel->zones);
	return r;
}

uint64_t kernel_recursion_misses(const struct kernel *kernel)
{
	uint64_t misses = 0;

	VEC_FOREACH(tracepoint, &kernel->tracepoints) {
		struct bpf_prog_info info = {};
		uint32_t size = sizeof(info);
		int program = tracepoint->hook->silent ? -1 : programs_fd(kernel->programs, tracepoint->name);

		if (program >= 0 && bpf_obj_get_info_by_fd(program, &info, &size) == 0)
			misses += info.recursion_misses;
	}
	return misses;
}

int kernel_visit(struct kernel *kernel, enum visit visit, int pidfd, record_list *records)
{
	union bpf_iter_link_info which = {.task.pid_fd = MAX(pidfd, 0)};
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
	_close_ int link = bpf_link_create(kernel_program_fd(kernel, "visit_task"), 0, BPF_TRACE_ITER, &options);
	_close_ int iterator = link < 0 ? -1 : bpf_iter_create(link);
	size_t before = records->count;

	if (iterator < 0)
		return -errno;
	kernel_control(kernel)->visit = visit;
	for (;;) {
		vec_reserve(records, 64 * KIB);
		ssize_t got = read(iterator, records->items + records->count, 64 * KIB);

		if (got == 0)
			return 0;
		if (got < 0 && errno != EAGAIN && errno != EINTR) {
			records->count = before;
			return -errno;
		}
		records->count += MAX(got, 0);
	}
}

bool kernel_take_new_leader(struct kernel *kernel, uint32_t pid)
{
	return bpf_map_delete_elem(kernel_map_fd(kernel, "new_leaders"), &pid) == 0;
}
