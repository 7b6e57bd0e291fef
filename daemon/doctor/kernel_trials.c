#include "daemon/doctor/kernel_trials.h"

#include "daemon/worker/budget/calibration.h"
#include "daemon/worker/load/features.h"
#include "proto/events.h"

#define TRIAL_SAMPLE_HZ 10
#define NOT_TRIED "not tried"

/* Returns whether they all work. */
static bool try_features(finding_list *findings)
{
	bool works = true;

	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
		struct finding *finding = finding_add(findings, feature_name(feature));

		if (feature == FEATURE_BPF_HELPERS && !works)
			SAY(finding, VERDICT_FAILED, NOT_TRIED);
		else if (feature_try(feature, &finding->detail) < 0)
			finding->verdict = VERDICT_FAILED;
		works &= finding->verdict == VERDICT_OK;
	}
	return works;
}

static int load_all(struct kernel **kernel, struct error *error)
{
	const struct kernel_config config = {
		.zones = ZONES_ALL,
		.stacks = ZONES_ALL,
		.runtimes = PARTS_OF_RUNTIMES,
		.sample_hz = TRIAL_SAMPLE_HZ,
		.ring_bytes = 4 * KIB,
		.return_probes = true,
		.watches = true,
		.is_trial = true,
	};
	int r = kernel_load(&config, kernel, error);

	if (r < 0)
		return r;
	r = kernel_attach(*kernel, ZONES_ALL, error);
	kernel_attach(*kernel, 0, NULL);
	return r;
}

/* The zones that need the program say why. */
static bool lacks_program(struct kernel *kernel, enum uprobe_program program, bool multi, struct finding *finding)
{
	if (kernel_uprobe_fd(kernel, program, multi) >= 0)
		return false;
	SAY(finding, VERDICT_LIMITED, NOT_TRIED ", because its BPF program has not loaded");
	return true;
}

static void try_multi_links(struct kernel *kernel, link_list *links, struct finding *finding)
{
	int r = links_multi_works();

	if (r == 0 && lacks_program(kernel, PROGRAM_IDLE_SITE, true, finding))
		return;
	if (r == 0)
		r = calibration_trap_costs(kernel, true, links);
	errno = -r;
	if (r < 0)
		SAY(finding, VERDICT_LIMITED,
		    "%m; perf-event uprobes serve instead, and are slower to remove. Linux 6.10 has it");
}

static void try_perf_links(struct kernel *kernel, link_list *links, struct finding *finding)
{
	if (lacks_program(kernel, PROGRAM_IDLE_SITE, false, finding))
		return;
	errno = -calibration_trap_costs(kernel, false, links);
	if (errno)
		SAY(finding, VERDICT_LIMITED,
		    "cannot attach a uprobe: %m. It needs CONFIG_UPROBE_EVENTS, /sys, and CAP_SYS_ADMIN");
}

static void try_return_probes(struct kernel *kernel, link_list *links, struct finding *finding)
{
	if (lacks_program(kernel, PROGRAM_CALL_RETURN, kernel_has_multi(kernel), finding))
		return;
	errno = -calibration_return_under_seccomp(kernel, links);
	if (errno == ECANCELED)
		SAY(finding, VERDICT_LIMITED,
		    "a return probe kills a process with a seccomp filter, so --return-probes on has no effect. Linux "
		    "6.12.14 and 6.13.3 fix it");
	else if (errno)
		SAY(finding, VERDICT_LIMITED, "cannot attach a return probe (%m), so --return-probes on has no effect");
}

enum {
	MULTI_LINKS,
	PERF_LINKS,
	RETURN_PROBES
};

static const struct {
	const char *name;
	void (*try)(struct kernel *kernel, link_list *links, struct finding *finding);
} uprobe_trials[] = {
	[MULTI_LINKS] = {"uprobe_multi", try_multi_links},
	[PERF_LINKS] = {"perf uprobes", try_perf_links},
	[RETURN_PROBES] = {"return probes under seccomp", try_return_probes},
};

/* Returns whether the kind of link that a capture would use works. */
static bool try_uprobes(struct kernel *kernel, finding_list *findings)
{
	size_t first = findings->count;
	link_list links = {};

	for (size_t i = 0; i < ARRAY_SIZE(uprobe_trials); i++) {
		struct finding *finding = finding_add(findings, uprobe_trials[i].name);

		if (kernel)
			uprobe_trials[i].try(kernel, &links, finding);
		else
			SAY(finding, VERDICT_LIMITED, NOT_TRIED);
	}
	links_close(&links);
	links_wait();
	return kernel &&
	       findings->items[first + (kernel_has_multi(kernel) ? MULTI_LINKS : PERF_LINKS)].verdict == VERDICT_OK;
}

/* Returns whether it records. */
static bool check_zone(const struct kernel *kernel, enum zone zone, bool has_uprobes, struct finding *finding)
{
	error_list limits = {};
	struct error why;

	if (kernel_zone_failed(kernel, zone, &why)) {
		SAY(finding, VERDICT_LIMITED, "unavailable: %s", why.text);
		return false;
	}
	if ((ZONE_BIT(zone) & ZONES_UPROBE) && !has_uprobes) {
		SAY(finding, VERDICT_LIMITED, "unavailable: it needs uprobes");
		return false;
	}
	kernel_zone_limits(kernel, zone, &limits);
	VEC_FOREACH(limit, &limits) {
		why = finding->detail;
		SAY(finding, VERDICT_LIMITED, "%s%s%s", why.text, *why.text ? "; " : "", limit->text);
	}
	vec_free(&limits);
	return true;
}

/* Returns whether any but the process zone records. */
static bool check_zones(const struct kernel *kernel, bool has_uprobes, finding_list *findings)
{
	bool any = false;

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		_free_ char *name = xasprintf("zone %s", zone_name(zone));

		any |= check_zone(kernel, zone, has_uprobes, finding_add(findings, name)) && zone != ZONE_PROCESS;
	}
	return any;
}

void doctor_try_kernel(finding_list *findings, struct out *log)
{
	_cleanup_(kernel_freep) struct kernel *kernel = NULL;
	bool has_features = try_features(findings);
	struct finding *programs = finding_add(findings, "tracepoints");
	size_t programs_at = findings->count - 1;

	if (!has_features)
		SAY(programs, VERDICT_FAILED, NOT_TRIED);
	else if (load_all(&kernel, &programs->detail) < 0)
		programs->verdict = VERDICT_FAILED;
	bool has_loaded = programs->verdict == VERDICT_OK;
	bool has_uprobes = try_uprobes(has_loaded ? kernel : NULL, findings);

	if (has_loaded && !check_zones(kernel, has_uprobes, findings))
		SAY(&findings->items[programs_at], VERDICT_FAILED, "no zone can record");
	if (kernel)
		kernel_print_faults(kernel, log);
}
