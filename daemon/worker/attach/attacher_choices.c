/* The attacher's part in the zones whose probes the user chooses: function, memory and user. */
#include <bpf/bpf.h>

#include "daemon/log.h"
#include "daemon/worker/arch/watchpoints.h"
#include "daemon/worker/attach/attacher.h"
#include "proto/events.h"

static void refuse(struct attacher *attacher, enum zone zone, const struct error *why)
{
	if (!attacher->found.refusal.text[0])
		attacher->found.refusal = *why;
	attacher_fail(attacher, zone, why);
}

static void check_size(const struct attacher *attacher, struct plan *plan, const struct mapped_file *file,
		       enum zone zone)
{
	bool multi = kernel_has_multi(attacher->config.kernel);
	size_t count = plan_probe_count(plan), limit = multi ? PLAN_MAX_PROBES : PLAN_MAX_SEPARATE_PROBES;
	const char *flag = zone == ZONE_USER ? "usdt" : zone_name(zone);

	if (count > limit)
		plan_refuse(plan, "%s needs %zu probes, and the limit for a file is %zu%s. Choose fewer with --%s GLOB",
			    file->path, count, limit, multi ? "" : " on a kernel without uprobe_multi links", flag);
}

static void describe_sites(struct kernel *kernel, struct plan *plan, const struct mapped_file *file, enum zone zone)
{
	int map = kernel_map_fd(kernel, "described_sites");

	for (size_t i = 0; i < plan->descriptions.count && !plan->refusal; i++)
		if (bpf_map_update_elem(map, &(uint64_t){SITE_KEY(file->id, zone, i)}, &plan->descriptions.items[i],
					BPF_ANY) < 0)
			plan_refuse(plan,
				    "with %s the capture would pass its limit of %d such probes, or of a sixteenth as "
				    "many if it began beside another with a limit of 2%% or less. Choose fewer",
				    file->path, MAX_DESCRIBED_SITES);
	vec_free(&plan->descriptions);
}

void attacher_drop_sites(struct attacher *attacher, const struct mapped_file *file, enum zone zone)
{
	int map = kernel_map_fd(attacher->config.kernel, "described_sites");

	for (size_t i = 0; bpf_map_delete_elem(map, &(uint64_t){SITE_KEY(file->id, zone, i)}) == 0;)
		i++;
}

void attacher_plan_chosen(struct attacher *attacher, struct plan *plan, const struct mapped_file *file, enum zone zone)
{
	const struct settings *settings = attacher->config.settings;
	struct error why;

	if (zone == ZONE_FUNCTION)
		plan_functions(plan, file, &settings->functions);
	else if (zone == ZONE_MEMORY)
		plan_memory(plan, file, &settings->memory);
	else
		plan_user(plan, file, &settings->usdts);
	attacher->found.globs[zone] |= plan->matched_globs;
	check_size(attacher, plan, file, zone);
	describe_sites(attacher->config.kernel, plan, file, zone);
	if (!plan->refusal)
		return;
	error_format(&why, 0, "cannot trace %s: %s", zone_name(zone), plan->refusal);
	refuse(attacher, zone, &why);
	plan_free(plan);
	*plan = (struct plan){};
}

/* The program comes first, because its copy of a library's variable is the one in use. Returns as watch_resolve. */
static int find_watched(struct files *files, int dir_fd, const mapping_list *mappings, struct watch *watch,
			struct error *error)
{
	int r = !watch->symbol[0];
	uint64_t bias;

	for (int in_program = 1; in_program >= 0; in_program--)
		VEC_FOREACH(mapping, mappings) {
			const struct mapped_file *file = files_get(files, dir_fd, mapping);

			if (r == 0 && mapped_file_bias(file, mapping, &bias) &&
			    elf_file_layout(file->elf)->is_program == in_program)
				r = watch_resolve(watch, file, bias, error);
		}
	return r;
}

/* Returns whether the watch is in. */
static bool add_watch(struct attacher *attacher, struct probed_process *process, int dir_fd,
		      const mapping_list *mappings, unsigned index)
{
	const char *text = attacher->config.settings->watches.items[index];
	struct error cause, why;
	struct watch watch;
	int r = parse_watch(text, &watch, &cause);

	if (r == 0)
		r = find_watched(attacher->config.files, dir_fd, mappings, &watch, &cause);
	if (r == 0)
		return false;
	process->watches.tried |= 1U << index;
	attacher->found.watches |= 1U << index;
	if (r > 0)
		r = watches_add(&process->watches, attacher->config.kernel, dir_fd, &watch, &cause);
	if (r == 0)
		log_debug("pid %d: watching %s", process->pid, text);
	if (r == -EAGAIN) {
		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_MEMORY, "--watch %s in pid %d: %s", text,
			   process->pid, cause.text);
	} else if (r < 0 && r != -ESRCH) {
		error_format(&why, r, "cannot watch %s in pid %d: %s", text, process->pid, cause.text);
		refuse(attacher, ZONE_MEMORY, &why);
	}
	return r == 0 || r == -EAGAIN;
}

bool attacher_watch(struct attacher *attacher, struct probed_process *process, int dir_fd, const mapping_list *mappings)
{
	bool added = false;

	if (!process->seen)
		watches_close(&process->watches);
	if (!(attacher_zones(attacher) & ZONE_BIT(ZONE_MEMORY)))
		return false;
	for (unsigned i = 0; i < attacher->config.settings->watches.count; i++)
		if (!(process->watches.tried >> i & 1))
			added |= add_watch(attacher, process, dir_fd, mappings, i);
	if (added)
		capture_state_probes_work(attacher->config.state, ZONE_MEMORY);
	if (added && watchpoints_are_emulated())
		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_MEMORY,
			   "the processor is emulated, and may report one access to a watched variable several times");
	return added;
}

static const char *why_empty(const struct settings *settings, enum zone zone)
{
	if (zone == ZONE_USER)
		return "nothing in the target calls tracerd.h. Name other probes with --usdt GLOB";
	if (zone == ZONE_FUNCTION && !settings->functions.count)
		return "nothing in the target was built with -finstrument-functions. Name functions with --function "
		       "GLOB";
	return "none of the chosen functions can be probed";
}

int attacher_check_choices(struct attacher *attacher, uint32_t zones, struct error *error)
{
	const struct settings *settings = attacher->config.settings;
	struct zone_sets sets = capture_state_zones(attacher->config.state);
	uint32_t unchecked = zones & ZONES_CHOSEN & ~attacher->checked_zones;
	struct error why;

	attacher->checked_zones |= zones;
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(unchecked & ZONE_BIT(zone)))
			continue;
		if (choices_check(&attacher->found, settings, zone, &why) < 0) {
			refuse(attacher, zone, &why);
		} else if (!((sets.probes_working | sets.probes_failed) & ZONE_BIT(zone))) {
			error_format(&why, 0, "cannot trace %s: %s", zone_name(zone), why_empty(settings, zone));
			attacher_fail(attacher, zone, &why);
		}
	}
	return attacher->found.refusal.text[0] ? error_set(error, EINVAL, "%s", attacher->found.refusal.text) : 0;
}
