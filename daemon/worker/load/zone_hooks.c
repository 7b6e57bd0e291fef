#include "daemon/worker/load/zone_hooks.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "daemon/worker/spawning.h"
#include "lib/settings/settings.h"

enum condition {
	ALWAYS,
	WITH_SKIPS,      /* the kernel may skip programs: see bpf/core/skips.bpf.c */
	WITH_PREEMPTION, /* and it does preempt them */
	WITH_CHEAP_MMAP_LOCK,
	WITH_COSTLY_MMAP_LOCK,
	WITH_POLLING, /* images_by_lock is not in use */
	WITH_RETURN_PROBES,
	WITH_WATCHES,
	WITH_HOLD,
	WITH_LIMIT, /* of overhead, now or earlier: only that samples waits */
};

struct zone_program {
	unsigned id, multi_id; /* they differ for a uprobe's program, which is loaded for one kind of link */
	enum condition when;
	enum skip_remedy on_skip; /* if the kernel can skip it for an event of the target's */
	enum spared_program spared;
	enum switch_handler handler; /* if the gate on sched_switch jumps to it, and it has no link of its own */
	uint32_t paced;              /* GROWTH_BIT of the kind that it is attached for, if it is not always */
	bool may_lack_tracepoint;
	const char *without; /* if the zone can record without it, what is missing then */
};

#define HOOK(name, ...)                                                           \
	{                                                                         \
		.id = PROGRAM_ID(name), .multi_id = PROGRAM_ID(name), __VA_ARGS__ \
	}
#define UPROBE(name, ...)                                                                        \
	{                                                                                        \
		.id = PROGRAM_ID(name##_perf), .multi_id = PROGRAM_ID(name##_multi), __VA_ARGS__ \
	}
#define LIST(...) ((const struct zone_program[]){__VA_ARGS__})

static const struct {
	const struct zone_program *items;
	size_t count;
} zone_programs[ZONE_COUNT] = {
#define ZONE(id, number, name, traits, records, through, cost, programs) \
	[number] = {LIST programs, ARRAY_SIZE(LIST programs)},
#include "proto/zones.def"
#undef ZONE
};

static const struct program_fault *fault_of(const struct zone_hooks *hooks, unsigned id)
{
	return hooks->attach_faults[id] ?: programs_fault(hooks->programs, id);
}

static uint32_t hook_pins(const struct zone_hooks *hooks)
{
	return hooks->programs ? programs_control(hooks->programs)->hook_pins : PINS_UNKNOWN;
}

static bool is_needed(const struct zone_hooks *hooks, const struct zone_program *program, uint32_t zones)
{
	switch (program->when) {
	case WITH_SKIPS:
		return hook_pins(hooks) || (zones & ZONE_BIT(ZONE_FAULT));
	case WITH_PREEMPTION:
		return hook_pins(hooks) && hook_pins(hooks) != PINS_UNKNOWN && hooks->conditions.preemption &&
		       !hooks->attach_faults[PROGRAM_ID(skips_register)];
	case WITH_CHEAP_MMAP_LOCK:
		return hooks->conditions.cheap_mmap_lock && !hooks->conditions.polling;
	case WITH_COSTLY_MMAP_LOCK:
		return !hooks->conditions.cheap_mmap_lock;
	case WITH_POLLING:
		return !hooks->conditions.cheap_mmap_lock || hooks->conditions.polling ||
		       (hooks->programs && fault_of(hooks, PROGRAM_ID(images_by_lock)));
	case WITH_RETURN_PROBES:
		return hooks->conditions.return_probes;
	case WITH_HOLD:
		return hooks->conditions.hold;
	case WITH_LIMIT:
		return hooks->conditions.limit;
	case WITH_WATCHES:
		return hooks->conditions.watches;
	default:
		return true;
	}
}

static unsigned id_of(const struct zone_hooks *hooks, const struct zone_program *program)
{
	return hooks->conditions.multi_links ? program->multi_id : program->id;
}

void zone_hooks_list_programs(const struct zone_hooks *hooks, uint32_t zones, struct program_set *set)
{
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		VEC_FOREACH(program, &zone_programs[zone])
			if ((zones & ZONE_BIT(zone)) && is_needed(hooks, program, zones))
				set->has[id_of(hooks, program)] = true;
}

/* NULL if the program works, or if its failure does not matter. */
static const struct program_fault *failure_of(const struct zone_hooks *hooks, const struct zone_program *program)
{
	const struct program_fault *fault = fault_of(hooks, id_of(hooks, program));

	if (!fault || !fault->code || (fault->code == -ESRCH && program->may_lack_tracepoint))
		return NULL;
	return fault;
}

const struct program_fault *zone_hooks_fault(const struct zone_hooks *hooks, enum zone zone)
{
	VEC_FOREACH(program, &zone_programs[zone])
		if (!program->without && failure_of(hooks, program))
			return failure_of(hooks, program);
	return NULL;
}

static void add_limit(error_list *limits, const char *missing, const struct program_fault *fault)
{
	struct error limit;

	error_format(&limit, 0, "%s: %s", missing, fault->why.text);
	vec_push(limits, limit);
}

void zone_hooks_limits(const struct zone_hooks *hooks, enum zone zone, error_list *limits)
{
	uint32_t lost_parts = 0;

	VEC_FOREACH(program, &zone_programs[zone]) {
		const struct program_fault *fault = fault_of(hooks, id_of(hooks, program));
		uint32_t newly_lost = fault ? fault->lost_parts & ~lost_parts : 0;

		if (program->without && failure_of(hooks, program))
			add_limit(limits, program->without, fault);
		if (newly_lost & PART_STACKS)
			add_limit(limits, "stacks have one frame", fault);
#define RUNTIME(id, name, language)                     \
	if (newly_lost & PART_OF_RUNTIME(RUNTIME_##id)) \
		add_limit(limits, "stacks of " language " programs have only native frames", fault);
#include "bpf/abi/runtimes.def"
#undef RUNTIME
		if (newly_lost & PART_REASONS)
			add_limit(limits, "waits do not say what they are for, or who is at the other end", fault);
		if (newly_lost & PART_SIGNAL_GUARD)
			add_limit(limits, "return probes are off, because their guard is missing", fault);
		lost_parts |= newly_lost;
	}
}

void zone_hooks_print_faults(const struct zone_hooks *hooks, struct out *out)
{
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++) {
		const struct program_fault *fault = fault_of(hooks, id);

		if (fault)
			out_printf(out, "%s\n%s\n", fault->why.text, fault->log ?: "");
	}
}

static void fail_to_attach(struct zone_hooks *hooks, unsigned id, int code, const struct error *why)
{
	hooks->attach_faults[id] = xcalloc(1, sizeof(struct program_fault));
	*hooks->attach_faults[id] = (struct program_fault){.code = code, .why = *why};
}

static void count_skips(struct zone_hooks *hooks, const struct zone_program *program, enum zone zone)
{
	const unsigned registrar = PROGRAM_ID(skips_register);
	uint64_t args[] = {programs_fd(hooks->programs, program->id), programs_map_fd(hooks->programs, "cpu_skips"),
			   program->on_skip, zone, program->spared};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = args, .ctx_size_in = sizeof(args));
	struct error why;

	if (hooks->skips_counted.has[program->id] || fault_of(hooks, registrar))
		return;
	hooks->skips_counted.has[program->id] = true;
	if (bpf_prog_test_run_opts(programs_fd(hooks->programs, registrar), &run) == 0 && run.retval == 0)
		return;
	error_format(&why, 0, "the kernel's count of skips for %s was not found, which is a bug in tracerd",
		     programs_name(hooks->programs, program->id));
	fail_to_attach(hooks, registrar, -ENOENT, &why);
}

static bool is_attached(const struct zone_hooks *hooks, unsigned id)
{
	VEC_FOREACH(hook, &hooks->attached)
		if (hook->id == id)
			return true;
	return false;
}

static bool is_resting(const struct zone_hooks *hooks, const struct zone_program *program)
{
	return program->paced & ~hooks->growth_kinds;
}

static int handlers_fd(const struct zone_hooks *hooks)
{
	return programs_map_fd(hooks->programs, "switch_handlers");
}

static int hook_in(const struct zone_hooks *hooks, struct attached_hook *hook, int program_fd)
{
	if (hook->handler)
		return bpf_map_update_elem(handlers_fd(hooks), &hook->handler, &program_fd, BPF_ANY);
	spawning_wait();
	hook->link_fd = bpf_raw_tracepoint_open(NULL, program_fd);
	return MIN(hook->link_fd, 0);
}

static void hook_out(const struct zone_hooks *hooks, struct attached_hook *hook)
{
	if (hook->handler)
		bpf_map_delete_elem(handlers_fd(hooks), &hook->handler);
	closep(&hook->link_fd);
}

static void attach_tracepoint(struct zone_hooks *hooks, const struct zone_program *program, enum zone zone)
{
	unsigned id = id_of(hooks, program);
	int program_fd = programs_fd(hooks->programs, id);
	struct error why;

	if (program_fd < 0 || hooks->attach_faults[id] || !programs_is_tracepoint(hooks->programs, id) ||
	    is_attached(hooks, id) || is_resting(hooks, program))
		return;
	if (program->on_skip)
		count_skips(hooks, program, zone);
	struct attached_hook hook = {.id = id, .link_fd = -1, .handler = program->handler};
	int r = hook_in(hooks, &hook, program_fd);

	if (r == 0) {
		vec_push(&hooks->attached, hook);
		return;
	}
	error_format(&why, r, "cannot attach the BPF program %s to its tracepoint: %m",
		     programs_name(hooks->programs, id));
	fail_to_attach(hooks, id, r, &why);
}

static int start_sampler(struct zone_hooks *hooks, struct error *error)
{
	struct error why;
	int r = sampler_start(&hooks->sampler, programs_fd(hooks->programs, PROGRAM_ID(profile_sample)), &why);

	/* The kernel lowers its limit by itself on a slow machine, which must not end a default capture. */
	if (r == -EINVAL && hooks->sampler.frequency_hz > DEFAULT_PROFILE_HZ)
		return error_set(error, r, "%s", why.text);
	if (r < 0)
		fail_to_attach(hooks, PROGRAM_ID(profile_sample), r, &why);
	return 0;
}

/* Every zone depends on the process zone, so what is left of that one stays. */
static uint32_t usable(const struct zone_hooks *hooks, uint32_t zones)
{
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		if (zone != ZONE_PROCESS && zone_hooks_fault(hooks, zone))
			zones &= ~ZONE_BIT(zone);
	return zones;
}

static void detach_others(struct zone_hooks *hooks, uint32_t zones)
{
	struct program_set needed = {};

	zone_hooks_list_programs(hooks, zones, &needed);
	VEC_FOREACH(program, &zone_programs[ZONE_GROWTH])
		needed.has[program->id] &= !is_resting(hooks, program);
	if (!needed.has[PROGRAM_ID(profile_sample)])
		sampler_stop(&hooks->sampler);
	for (size_t i = hooks->attached.count; i-- > 0;) {
		if (needed.has[hooks->attached.items[i].id])
			continue;
		hook_out(hooks, &hooks->attached.items[i]);
		vec_remove(&hooks->attached, i);
	}
}

/* Returns the zones whose programs have all loaded. */
static uint32_t attach_zones(struct zone_hooks *hooks, uint32_t zones)
{
	struct program_set wanted = {};

	zone_hooks_list_programs(hooks, zones, &wanted);
	programs_load(hooks->programs, &wanted);
	zones = usable(hooks, zones);
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		VEC_FOREACH(program, &zone_programs[zone])
			if ((zones & ZONE_BIT(zone)) && is_needed(hooks, program, zones))
				attach_tracepoint(hooks, program, zone);
	return zones;
}

int zone_hooks_set(struct zone_hooks *hooks, uint32_t zones, struct error *error)
{
	int r = 0;

	/* The first switch of tasks tells whether this kernel can preempt a program. To sleep is to make one. */
	if (hook_pins(hooks) == PINS_UNKNOWN && attach_zones(hooks, zones & ZONE_BIT(ZONE_PROCESS)))
		usleep(1);
	zones = attach_zones(hooks, zones);
	if (zones & ZONE_BIT(ZONE_PROFILE))
		r = start_sampler(hooks, error);
	detach_others(hooks, usable(hooks, zones));
	return r;
}

void zone_hooks_free(struct zone_hooks *hooks)
{
	detach_others(hooks, 0);
	vec_free(&hooks->attached);
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++)
		free(hooks->attach_faults[id]);
}
