#include "daemon/probe/kernel.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/probe/features.h"
#include "daemon/probe/links.h"
#include "proto/syscalls.h"
#include "tracer.skel.h"

#define SCHEDULER_ZONES (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT))

/* Which zones need a tracepoint program, by the start of its name. They are attached in this order. */
static const struct hook {
	const char *prefix;
	uint32_t zones;
	bool optional; /* a kernel may lack the tracepoint */
	bool silent;   /* it makes no events */
} hooks[] = {
	{"process_", ZONE_BIT(ZONE_PROCESS)},
	{"images_", ZONE_BIT(ZONE_PROCESS)},
	{"context_", SCHEDULER_ZONES, .optional = true, .silent = true},
	{"sched_switch", SCHEDULER_ZONES | ZONE_BIT(ZONE_PTHREAD)},
	{"sched_waking", SCHEDULER_ZONES},
	{"sched_wakeup_new", ZONE_BIT(ZONE_SCHED)},
	{"sched_migrate", ZONE_BIT(ZONE_SCHED)},
	{"syscall_exit", ZONE_BIT(ZONE_SYSCALL)},
	{"syscall_enter", ZONE_BIT(ZONE_SYSCALL)},
};

static const struct {
	const char *name;
	bool is_return;
} uprobe_programs[PROGRAM_COUNT] = {
	[PROGRAM_CALL_SITE] = {"call_site"},
	[PROGRAM_CALL_RETURN] = {"call_return", true},
};

/* Programs that few captures need, by the start of their names. A group is loaded when one of it is first asked for. */
static const char *const late_groups[] = {"function_", "memory_", "watch_", "user_"};

struct tracepoint {
	const struct hook *hook;
	struct bpf_program *program;
	int link_fd;
};

struct kernel {
	struct tracer_bpf *bpf;
	VEC(struct tracepoint) tracepoints;
	struct cpu_state *cpus;
	unsigned cpu_count;
	bool has_multi;
	pthread_mutex_t late_lock;
	struct tracer_bpf *late[ARRAY_SIZE(late_groups)];
};

/* libbpf's first complaint is the cause; the rest follows from it. TRACERD_DEBUG=1 shows all that it says. */
static char first_complaint[256];

_printf_(2, 0) static int on_libbpf_message(enum libbpf_print_level level, const char *format, va_list args)
{
	if (getenv("TRACERD_DEBUG"))
		return vfprintf(stderr, format, args);
	if (level == LIBBPF_WARN && !first_complaint[0]) {
		vsnprintf(first_complaint, sizeof(first_complaint), format, args);
		first_complaint[strcspn(first_complaint, "\n")] = '\0';
	}
	return 0;
}

static bool has_tracepoint(const struct btf *btf, const struct bpf_program *program)
{
	_free_ char *type = xasprintf("btf_trace_%s", strchr(bpf_program__section_name(program), '/') + 1);

	return btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) > 0;
}

/* The program's index in late_groups, or -1. */
static int late_group_of(const char *name)
{
	for (size_t group = 0; group < ARRAY_SIZE(late_groups); group++)
		if (starts_with(name, late_groups[group]))
			return (int)group;
	return -1;
}

static void keep_group(const struct kernel *kernel, struct bpf_object *object, int group)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		const char *name = bpf_program__name(program), *suffix = strrchr(name, '_');
		bool is_multi = suffix && streq(suffix, "_multi");

		if (is_multi)
			bpf_program__set_expected_attach_type(program, UPROBE_MULTI_ATTACH_TYPE);
		if (late_group_of(name) != group || (is_multi && !kernel->has_multi))
			bpf_program__set_autoload(program, false);
	}
}

/* With `btf`, leaves out the optional programs whose tracepoints it lacks. */
static void choose_programs(struct kernel *kernel, const struct btf *btf)
{
	struct bpf_program *program;

	kernel->tracepoints.count = 0;
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++) {
		bpf_object__for_each_program(program, kernel->bpf->obj) {
			if (!starts_with(bpf_program__name(program), hook->prefix))
				continue;
			if (hook->optional && btf && !has_tracepoint(btf, program))
				bpf_program__set_autoload(program, false);
			else
				vec_push(&kernel->tracepoints, (struct tracepoint){hook, program, -1});
		}
	}
	keep_group(kernel, kernel->bpf->obj, -1);
}

static int load_object(struct kernel *kernel, const struct btf *btf)
{
	tracer_bpf__destroy(kernel->bpf);
	first_complaint[0] = '\0';
	kernel->bpf = tracer_bpf__open();
	if (!kernel->bpf)
		return -errno;
	choose_programs(kernel, btf);
	bpf_map__set_max_entries(kernel->bpf->maps.cpus, kernel->cpu_count);
	return tracer_bpf__load(kernel->bpf);
}

static void describe_syscalls(struct control *control)
{
	for (unsigned slot = 0; slot < ARRAY_SIZE(control->syscalls); slot++) {
		bool compat = slot >= SYSCALL_SLOTS;
		struct syscall_shape shape = syscall_shape(slot % SYSCALL_SLOTS, compat);
		const char *name = syscall_name(slot % SYSCALL_SLOTS, compat);

		control->syscalls[slot] = (struct syscall_copy){
			.arg_count = shape.arg_count,
			.string_arg = {shape.string_arg[0], shape.string_arg[1]},
			.sockaddr_arg = shape.sockaddr_arg,
			.buffer_arg = shape.data_form == SYSCALL_DATA_BUFFER ? shape.data_arg : 0,
			.replaces_program = name && starts_with(name, "execve"),
		};
	}
}

static int prepare(struct kernel *kernel)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	void *cpus = mmap(NULL, kernel->cpu_count * sizeof(*kernel->cpus), PROT_READ | PROT_WRITE, MAP_SHARED,
			  kernel_map_fd(kernel, "cpus"), 0);

	if (cpus == MAP_FAILED)
		return -errno;
	kernel->cpus = cpus;
	describe_syscalls(&kernel->bpf->bss->control);
	return bpf_prog_test_run_opts(kernel_program_fd(kernel, "introduce"), &run);
}

int kernel_load(struct kernel **result, struct error *error)
{
	_cleanup_(kernel_freep) struct kernel *kernel = xcalloc(1, sizeof(*kernel));
	int r;

	libbpf_set_print(on_libbpf_message);
	for (enum feature feature = FEATURE_PLATFORM; feature <= FEATURE_BPF; feature++)
		if ((r = feature_try(feature, error)) < 0)
			return r;
	kernel->cpu_count = MAX(libbpf_num_possible_cpus(), 1);
	kernel->has_multi = links_multi_works() == 0;
	r = load_object(kernel, NULL);
	if (r == -ESRCH) {
		struct btf *btf = btf__load_vmlinux_btf();

		r = load_object(kernel, btf);
		btf__free(btf);
	}
	if (r == 0)
		r = prepare(kernel);
	if (r < 0)
		return error_set(error, r,
				 "the kernel refused tracerd's BPF programs: %m (%s). Run `tracectl doctor`; "
				 "TRACERD_DEBUG=1 in tracerd's environment shows the whole log",
				 first_complaint);
	*result = TAKE_PTR(kernel);
	return 0;
}

void kernel_free(struct kernel *kernel)
{
	if (!kernel)
		return;
	kernel_attach(kernel, 0, NULL);
	vec_free(&kernel->tracepoints);
	if (kernel->cpus)
		munmap(kernel->cpus, kernel->cpu_count * sizeof(*kernel->cpus));
	for (size_t group = 0; group < ARRAY_SIZE(kernel->late); group++)
		tracer_bpf__destroy(kernel->late[group]);
	tracer_bpf__destroy(kernel->bpf);
	free(kernel);
}

volatile struct control *kernel_control(const struct kernel *kernel)
{
	return &kernel->bpf->bss->control;
}

volatile struct cpu_state *kernel_cpus(const struct kernel *kernel, unsigned *count)
{
	*count = kernel->cpu_count;
	return kernel->cpus;
}

bool kernel_scope_is_empty(const struct kernel *kernel)
{
	const volatile __u64 *bits = kernel->bpf->bss->scope_bits;

	/* Twice: during one pass, a process may fork a child with a lower id and end. */
	for (size_t i = 0; i < 2 * ARRAY_SIZE(kernel->bpf->bss->scope_bits); i++)
		if (bits[i % ARRAY_SIZE(kernel->bpf->bss->scope_bits)])
			return false;
	return true;
}

int kernel_map_fd(const struct kernel *kernel, const char *name)
{
	return bpf_object__find_map_fd_by_name(kernel->bpf->obj, name);
}

/* Another copy of the object, with the first one's maps. */
static int load_late_group(struct kernel *kernel, int group)
{
	struct tracer_bpf *bpf = tracer_bpf__open();
	struct bpf_map *map, *first = NULL;
	int r = 0;

	if (!bpf)
		return -errno;
	keep_group(kernel, bpf->obj, group);
	bpf_object__for_each_map(map, bpf->obj)
	{
		first = bpf_object__next_map(kernel->bpf->obj, first);
		r = r ?: bpf_map__reuse_fd(map, bpf_map__fd(first));
	}
	r = r ?: bpf_object__load(bpf->obj);
	if (r < 0)
		tracer_bpf__destroy(bpf);
	else
		kernel->late[group] = bpf;
	return r;
}

int kernel_program_fd(struct kernel *kernel, const char *name)
{
	int group = late_group_of(name);

	if (group < 0)
		return bpf_program__fd(bpf_object__find_program_by_name(kernel->bpf->obj, name));
	pthread_mutex_lock(&kernel->late_lock);
	int r = kernel->late[group] ? 0 : load_late_group(kernel, group);

	pthread_mutex_unlock(&kernel->late_lock);
	return r < 0 ? r : bpf_program__fd(bpf_object__find_program_by_name(kernel->late[group]->obj, name));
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

int kernel_attach(struct kernel *kernel, uint32_t zones, struct error *error)
{
	VEC_FOREACH(tracepoint, &kernel->tracepoints) {
		if (!(tracepoint->hook->zones & zones) || tracepoint->link_fd >= 0)
			continue;
		tracepoint->link_fd = bpf_raw_tracepoint_open(NULL, bpf_program__fd(tracepoint->program));
		if (tracepoint->link_fd < 0)
			return error_set(error, errno, "cannot attach to %s: %m. Run `tracectl doctor`",
					 bpf_program__section_name(tracepoint->program));
	}
	for (size_t i = kernel->tracepoints.count; i-- > 0;)
		if (!(kernel->tracepoints.items[i].hook->zones & zones))
			closep(&kernel->tracepoints.items[i].link_fd);
	return 0;
}

uint64_t kernel_recursion_misses(const struct kernel *kernel)
{
	uint64_t misses = 0;

	VEC_FOREACH(tracepoint, &kernel->tracepoints) {
		struct bpf_prog_info info = {};
		uint32_t size = sizeof(info);

		if (!tracepoint->hook->silent &&
		    bpf_obj_get_info_by_fd(bpf_program__fd(tracepoint->program), &info, &size) == 0)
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
