#include "daemon/worker/load/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/attach/links.h"
#include "daemon/worker/clock.h"
#include "daemon/worker/load/features.h"
#include "daemon/worker/load/syscall_forms.h"
#include "daemon/worker/load/zone_hooks.h"
#include "daemon/worker/proc.h"
#include "lib/arch/host.h"
#include "proto/syscalls.h"

#define ALL_RINGS_BYTES (64 * MIB)
#define LARGEST_USUAL_RING_BYTES (16 * MIB)
#define FRUGAL_RING_BYTES (2 * MIB)
#define POLL_PERIOD_NS (100 * NS_PER_MS)

#define UPROBE_IDS(name) .perf_id = PROGRAM_ID(name##_perf), .multi_id = PROGRAM_ID(name##_multi)

static const struct {
	unsigned perf_id, multi_id;
	bool is_return;
} uprobe_programs[PROGRAM_COUNT] = {
	[PROGRAM_CALL_SITE] = {UPROBE_IDS(call_site)},
	[PROGRAM_CALL_RETURN] = {UPROBE_IDS(call_return), .is_return = true},
	[PROGRAM_FUNCTION_SITE] = {UPROBE_IDS(function_site)},
	[PROGRAM_MEMORY_SITE] = {UPROBE_IDS(memory_site)},
	[PROGRAM_USER_SITE] = {UPROBE_IDS(user_site)},
	[PROGRAM_IDLE_SITE] = {UPROBE_IDS(idle_site)},
};

/* Without these nothing comes into scope. */
static const unsigned core_programs[] = {PROGRAM_ID(introduce), PROGRAM_ID(adopt_task)};

struct kernel {
	struct programs *programs;
	struct zone_hooks hooks;
	struct cpu_state *cpus;
	struct layout layout;
	bool is_trial;
	uint64_t polled_ns;
};

static unsigned uprobe_id(enum uprobe_program program, bool multi)
{
	return multi ? uprobe_programs[program].multi_id : uprobe_programs[program].perf_id;
}

/* Runs a program of the section raw_tp. Returns what that returns, which is never negative, or a negative errno. */
static int run_program(const struct kernel *kernel, unsigned id, const uint64_t *args, size_t arg_count)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = args, .ctx_size_in = arg_count * sizeof(*args));

	return bpf_prog_test_run_opts(programs_fd(kernel->programs, id), &run) ?: (int)run.retval;
}

static int explain(const struct kernel *kernel, const struct program_fault *fault, struct error *why)
{
	bool advises = fault->is_our_bug && !kernel->is_trial;

	return error_set(why, fault->code, "%s%s", fault->why.text, advises ? ". " BUG_REPORT_ADVICE : "");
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
		struct syscall_shape shape = syscall_shape(slot % SYSCALL_SLOTS, host_syscall_abi(compat));
		const char *name = syscall_name(slot % SYSCALL_SLOTS, host_syscall_abi(compat));

		control->syscalls[slot] = (struct syscall_copy){
			.arg_count = shape.arg_count,
			.string_arg = {shape.string_arg[0], shape.string_arg[1]},
			.sockaddr_arg = shape.sockaddr_arg,
			.data_arg = shape.data_arg,
			.data_form = payload_forms[shape.data_form],
			.replaces_program = name && starts_with(name, "execve"),
			.wait_form = name ? wait_form_of(name, compat) : WAITS_UNKNOWN,
			.descriptor_form = name ? descriptor_form_of(name, compat) : DESCRIPTORS_UNCHANGED,
		};
	}
}

static int prepare(struct kernel *kernel)
{
	void *cpus = mmap(NULL, kernel->layout.cpu_count * sizeof(*kernel->cpus), PROT_READ | PROT_WRITE, MAP_SHARED,
			  kernel_map_fd(kernel, "cpus"), 0);

	if (cpus == MAP_FAILED)
		return -errno;
	kernel->cpus = cpus;
	for (unsigned cpu = 0; cpu < kernel->layout.cpu_count; cpu++)
		kernel->cpus[cpu].shard = cpu % kernel->layout.ring_count;
	describe_syscalls(kernel_control(kernel));
	kernel_control(kernel)->hook_pins = PINS_UNKNOWN;
	kernel->polled_ns = kernel_now_ns();
	return run_program(kernel, PROGRAM_ID(introduce), NULL, 0);
}

uint64_t kernel_usual_ring_bytes(unsigned ring_count)
{
	uint64_t bytes = LARGEST_USUAL_RING_BYTES;

	while (bytes * ring_count > ALL_RINGS_BYTES)
		bytes /= 2;
	return bytes;
}

static struct layout layout_for(const struct kernel_config *config, const struct kernel_traits *traits)
{
	/* A virtual machine may have many more possible CPUs than it will ever run. */
	unsigned rings = MIN(MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), MAX_SHARDS);
	uint64_t usual_bytes = config->is_frugal ? FRUGAL_RING_BYTES : kernel_usual_ring_bytes(rings);
	struct stat namespace;
	struct timespec tick;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	struct fixed fixed = {
		.ring_bytes = config->ring_bytes ?: usual_bytes,
		.scope = config->scope,
		.stacks = config->stacks,
		.has_short_tick = tick.tv_nsec <= SHORT_TICK_NS,
		.follows_void_pointers = traits->follows_void_pointers,
		.is_nested = stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino != FIRST_PID_NAMESPACE_INODE,
		.parts =
			PART_STACKS | PART_REASONS | config->runtimes | (config->return_probes ? PART_SIGNAL_GUARD : 0),
	};

	return (struct layout){.cpu_count = MAX(libbpf_num_possible_cpus(), 1),
			       .ring_count = rings,
			       .is_frugal = config->is_frugal,
			       .keeps_lines = config->is_trial,
			       .fixed = fixed};
}

static int load_programs(struct kernel *kernel, const struct kernel_config *config, struct error *error)
{
	struct program_set wanted = {};
	struct kernel_traits traits;
	int r = features_require(&traits, error);

	if (r < 0)
		return r;
	kernel->layout = layout_for(config, &traits);
	kernel->hooks.sampler =
		(struct sampler){.frequency_hz = config->sample_hz, .cpu_count = kernel->layout.cpu_count};
	kernel->hooks.conditions = (struct hook_conditions){
		.multi_links = links_multi_works() == 0,
		.cheap_mmap_lock = traits.cheap_mmap_lock,
		.preemption = traits.preemption,
		.return_probes = config->return_probes,
		.watches = config->watches,
		.limit = config->has_limit || config->is_trial,
		.hold = config->is_command || config->is_trial,
	};
	zone_hooks_list_programs(&kernel->hooks, config->zones | ZONE_BIT(ZONE_PROCESS), &wanted);
	for (size_t i = 0; i < ARRAY_SIZE(core_programs); i++)
		wanted.has[core_programs[i]] = true;
	r = programs_new(kernel->layout, traits.types, &kernel->programs, error);
	btf__free(traits.types);
	if (r < 0)
		return r;
	kernel->hooks.programs = kernel->programs;
	programs_load(kernel->programs, &wanted);
	return 0;
}

static int check_core(struct kernel *kernel, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(core_programs); i++)
		if (programs_fd(kernel->programs, core_programs[i]) < 0)
			return explain(kernel, programs_fault(kernel->programs, core_programs[i]), error);
	int r = prepare(kernel);
	return r < 0 ? error_set(error, r, "cannot set up tracerd's BPF programs: %m") : 0;
}

int kernel_load(const struct kernel_config *config, struct kernel **result, struct error *error)
{
	_cleanup_(kernel_freep) struct kernel *kernel = xcalloc(1, sizeof(*kernel));
	int r = load_programs(kernel, config, error);

	if (r < 0)
		return r;
	kernel->is_trial = config->is_trial;
	kernel->hooks.growth_kinds = config->is_trial ? UINT32_MAX : 0;
	r = check_core(kernel, error);
	if (r == 0 || config->is_trial)
		*result = TAKE_PTR(kernel);
	return r;
}

void kernel_free(struct kernel *kernel)
{
	if (!kernel)
		return;
	zone_hooks_free(&kernel->hooks);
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

static uint64_t peer_bits(const struct kernel *kernel, size_t word)
{
	uint64_t bits = 0;

	for (unsigned i = 0; i < MAX_PEERS; i++) {
		uint32_t tgid = kernel_control(kernel)->peer_tgids[i];

		if (tgid / 64 == word)
			bits |= UINT64_C(1) << tgid % 64;
	}
	return bits;
}

bool kernel_scope_is_empty(const struct kernel *kernel)
{
	const volatile __u64 *bits = programs_scope_bits(kernel->programs);
	size_t words = KERNEL_PID_LIMIT / 64;

	/* Twice: during one pass, a process may fork a child with a lower id and end. */
	for (size_t i = 0; i < 2 * words; i++)
		if (bits[i % words] && (bits[i % words] & ~peer_bits(kernel, i % words)))
			return false;
	return true;
}

int kernel_map_fd(const struct kernel *kernel, const char *name)
{
	return programs_map_fd(kernel->programs, name);
}

uint32_t kernel_time_records(struct kernel *kernel)
{
	int took_ns = run_program(kernel, PROGRAM_ID(calibrate), NULL, 0);

	return MAX(took_ns, 0);
}

bool kernel_can_calibrate(const struct kernel *kernel, struct error *why)
{
	const struct program_fault *fault = programs_fault(kernel->programs, PROGRAM_ID(calibrate));

	if (fault)
		explain(kernel, fault, why);
	return !fault;
}

int kernel_name_address(struct kernel *kernel, uint64_t address, struct kernel_name *name)
{
	int r = run_program(kernel, PROGRAM_ID(name_kernel_address), &address, 1);

	if (r < 0)
		return r;
	return bpf_map_lookup_elem(kernel_map_fd(kernel, "kernel_name"), &(uint32_t){0}, name);
}

int kernel_watch_fd(const struct kernel *kernel, unsigned length)
{
	static const unsigned ids[] = {[1] = PROGRAM_ID(watch_1_bytes),
				       [2] = PROGRAM_ID(watch_2_bytes),
				       [4] = PROGRAM_ID(watch_4_bytes),
				       [8] = PROGRAM_ID(watch_8_bytes)};

	return programs_fd(kernel->programs, ids[length]);
}

bool kernel_has_multi(const struct kernel *kernel)
{
	return kernel->hooks.conditions.multi_links;
}

int kernel_uprobe_fd(struct kernel *kernel, enum uprobe_program program, bool multi)
{
	struct program_set wanted = {};

	wanted.has[uprobe_id(program, multi)] = true;
	programs_load(kernel->programs, &wanted);
	return programs_fd(kernel->programs, uprobe_id(program, multi));
}

bool uprobe_program_is_return(enum uprobe_program program)
{
	return uprobe_programs[program].is_return;
}

static bool has_loaded_with(const struct kernel *kernel, unsigned id, enum program_part part)
{
	const struct program_fault *fault = programs_fault(kernel->programs, id);

	return programs_fd(kernel->programs, id) >= 0 && !(fault && (fault->lost_parts & part));
}

uint32_t kernel_first_runtimes(const struct kernel *kernel)
{
	return kernel->layout.fixed.parts & PARTS_OF_RUNTIMES;
}

void kernel_add_runtimes(struct kernel *kernel, uint32_t parts)
{
	programs_add_runtimes(kernel->programs, parts);
}

bool kernel_runtime_failed(const struct kernel *kernel, enum runtime_kind kind, struct error *why)
{
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++) {
		const struct program_fault *fault = programs_fault(kernel->programs, id);

		if (fault && (fault->lost_parts & PART_OF_RUNTIME(kind))) {
			*why = fault->why;
			return true;
		}
	}
	return false;
}

bool kernel_has_return_probes(const struct kernel *kernel)
{
	bool multi = kernel_has_multi(kernel);

	return kernel->hooks.conditions.return_probes &&
	       programs_fd(kernel->programs, uprobe_id(PROGRAM_CALL_RETURN, multi)) >= 0 &&
	       has_loaded_with(kernel, uprobe_id(PROGRAM_CALL_SITE, multi), PART_SIGNAL_GUARD) &&
	       has_loaded_with(kernel, PROGRAM_ID(adopt_task), PART_SIGNAL_GUARD);
}

bool kernel_reports_images(const struct kernel *kernel)
{
	return !kernel->hooks.conditions.polling && (programs_fd(kernel->programs, PROGRAM_ID(images_by_lock)) >= 0 ||
						     programs_fd(kernel->programs, PROGRAM_ID(images_by_tree)) >= 0);
}

bool kernel_choose_polling(struct kernel *kernel)
{
	if (kernel->hooks.conditions.hold || !kernel_has_cheap_mmap_lock(kernel) || !kernel_reports_images(kernel))
		return false;
	kernel->hooks.conditions.polling = true;
	kernel->polled_ns = kernel_now_ns();
	return true;
}

int kernel_attach(struct kernel *kernel, uint32_t zones, struct error *error)
{
	return zone_hooks_set(&kernel->hooks, zones, error);
}

void kernel_expect_limit(struct kernel *kernel)
{
	kernel->hooks.conditions.limit = true;
}

void kernel_choose_growth_kinds(struct kernel *kernel, uint32_t kinds)
{
	kernel->hooks.growth_kinds = kinds;
}

int kernel_catch_up_with_growth(struct kernel *kernel, uint64_t kinds)
{
	return run_program(kernel, PROGRAM_ID(growth_catch_up), &kinds, 1);
}

int kernel_check_descriptors(struct kernel *kernel)
{
	return run_program(kernel, PROGRAM_ID(growth_check), NULL, 0);
}

bool kernel_has_cheap_mmap_lock(const struct kernel *kernel)
{
	return kernel->hooks.conditions.cheap_mmap_lock;
}

bool kernel_zone_failed(const struct kernel *kernel, enum zone zone, struct error *why)
{
	const struct program_fault *fault = zone_hooks_fault(&kernel->hooks, zone);

	if (fault)
		explain(kernel, fault, why);
	return fault;
}

void kernel_zone_limits(const struct kernel *kernel, enum zone zone, error_list *limits)
{
	zone_hooks_limits(&kernel->hooks, zone, limits);
}

void kernel_print_faults(const struct kernel *kernel, struct out *out)
{
	zone_hooks_print_faults(&kernel->hooks, out);
}

/* A CPU changes in many steps, and each sets `changed_ns` again if it has been cleared. So the last is never missed. */
static void renew_clock(struct kernel *kernel, unsigned cpu, struct inbox *inbox)
{
	uint64_t since_ns = __atomic_exchange_n(&kernel->cpus[cpu].changed_ns, 0, __ATOMIC_SEQ_CST);
	_free_ char *reason = xasprintf("CPU %u was going offline or coming online", cpu);
	int r = sampler_renew(&kernel->hooks.sampler, cpu);

	if (r == 0)
		INBOX_ADD_EVENT(inbox, COVERAGE_GAP, reason, .zone = ZONE_PROFILE, .since = since_ns);
	else if (r != -ENODEV)
		inbox_note(inbox, NOTE_WARNING, ZONE_PROFILE, "CPU %u has come online, and cannot be sampled: %s", cpu,
			   strerror(-r));
}

void kernel_tick(struct kernel *kernel, struct inbox *inbox)
{
	uint64_t now_ns = kernel_now_ns();

	for (unsigned cpu = 0; cpu < kernel->hooks.sampler.clocks.count; cpu++)
		if (__atomic_load_n(&kernel->cpus[cpu].changed_ns, __ATOMIC_RELAXED))
			renew_clock(kernel, cpu, inbox);
	if (programs_fd(kernel->programs, PROGRAM_ID(images_poll)) < 0 || now_ns - kernel->polled_ns < POLL_PERIOD_NS)
		return;
	run_program(kernel, PROGRAM_ID(images_poll), &kernel->polled_ns, 1);
	kernel->polled_ns = now_ns;
}

static unsigned prepare_visit(struct kernel *kernel, enum visit visit)
{
	static const enum adoption adoptions[] = {[VISIT_ADOPT] = ADOPT_ALL,
						  [VISIT_ADOPT_MATCHING] = ADOPT_MATCHING,
						  [VISIT_ADOPT_PEER] = ADOPT_AS_PEER,
						  [VISIT_AWAIT] = ADOPT_AT_EXEC};

	if (visit == VISIT_SNAPSHOT)
		return PROGRAM_ID(snapshot_task);
	if (visit == VISIT_OPEN_WAITS)
		return PROGRAM_ID(sched_open_wait);
	if (visit == VISIT_COUNT)
		return PROGRAM_ID(count_task);
	if (visit == VISIT_NAME)
		return PROGRAM_ID(name_task);
	kernel_control(kernel)->adoption = adoptions[visit];
	return PROGRAM_ID(adopt_task);
}

/* Appends all that the iterator writes. `options` may be NULL. */
static int iterate(int program_fd, const struct bpf_link_create_opts *options, record_list *records)
{
	_close_ int link = bpf_link_create(program_fd, 0, BPF_TRACE_ITER, options);
	_close_ int iterator = link < 0 ? -1 : bpf_iter_create(link);
	size_t before = records->count;

	if (iterator < 0)
		return -errno;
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

int kernel_visit(struct kernel *kernel, enum visit visit, int pidfd, record_list *records)
{
	union bpf_iter_link_info which = {.task.pid_fd = MAX(pidfd, 0)};
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));

	return iterate(programs_fd(kernel->programs, prepare_visit(kernel, visit)), &options, records);
}

int kernel_find_ends(struct kernel *kernel, record_list *ends)
{
	if (!has_loaded_with(kernel, PROGRAM_ID(find_ends), PART_REASONS))
		return -EOPNOTSUPP;
	return iterate(programs_fd(kernel->programs, PROGRAM_ID(find_ends)), NULL, ends);
}

int kernel_look_at_connections(struct kernel *kernel, uint64_t since_last_ns)
{
	struct look_args args = {.since_last_ns = since_last_ns};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &args, .ctx_size_in = sizeof(args));
	int r = bpf_prog_test_run_opts(programs_fd(kernel->programs, PROGRAM_ID(look_at_connections)), &run);

	return r < 0 ? r : (int)run.retval;
}

bool kernel_take_new_leader(struct kernel *kernel, uint32_t pid)
{
	return bpf_map_delete_elem(kernel_map_fd(kernel, "new_leaders"), &pid) == 0;
}
