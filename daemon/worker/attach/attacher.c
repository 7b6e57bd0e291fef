#include "daemon/worker/attach/attacher.h"

#include <time.h>

#include "daemon/log.h"
#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/arch/shadow_stack.h"
#include "daemon/worker/arch/watchpoints.h"
#include "daemon/worker/attach/debug_log.h"
#include "daemon/worker/attach/image_records.h"
#include "daemon/worker/attach/links_retiring.h"
#include "daemon/worker/attach/patches.h"
#include "daemon/worker/attach/plan.h"
#include "daemon/worker/clock.h"
#include "daemon/worker/runtimes/runtime.h"
#include "daemon/worker/symbols/remapped_text.h"
#include "proto/events.h"

/* What one look at a process has found. */
struct look {
	struct attacher *attacher;
	struct probed_process *process;
	int dir_fd;
	const mapping_list *mappings;
	uint32_t newly_probed, postponed, provided; /* zones */
	const struct mapped_file *program;
	bool has_paused_retiring;
};

void attacher_init(struct attacher *attacher, const struct prober_config *config)
{
	insn_set_hazards((struct probe_hazards){
		.shadow_stacks = shadow_stacks_are_offered(),
		.emulated_watchpoints = config->settings->watches.count && watchpoints_are_emulated(),
	});
	attacher->config = *config;
	attacher->rules = rules_new(config->kernel);
	attacher->plans = MAP_OF(struct plan);
}

void attacher_free(struct attacher *attacher)
{
	attacher_detach(&attacher->everyone, ZONES_UPROBE, "the capture has ended");
	vec_free(&attacher->everyone.attachments);
	MAP_FOREACH(struct plan, plan, &attacher->plans)
		plan_free(plan);
	map_free(&attacher->plans);
	rules_free(&attacher->rules);
}

uint32_t attacher_zones(const struct attacher *attacher)
{
	return capture_state_zones(attacher->config.state).attached;
}

/* Those whose probes are in all the time. */
static uint32_t whole_zones(const struct attacher *attacher)
{
	struct zone_sets zones = capture_state_zones(attacher->config.state);

	return zones.attached & ~zones.dormant & ZONES_UPROBE;
}

static uint32_t zones_to_probe(const struct attacher *attacher, const struct probed_process *process)
{
	return process->peer_of ? 0 : attacher_zones(attacher) & ZONES_UPROBE;
}

void attacher_detach_at(struct probed_process *process, size_t index, const char *why)
{
	struct attachment *attachment = &process->attachments.items[index];

	if (!attachment->refused)
		debug_log_file(process->pid, attachment->file, attachment->zone, "detached, because %s", why);
	attachment_close(attachment);
	vec_free(&attachment->mappings);
	vec_remove(&process->attachments, index);
}

void attacher_detach(struct probed_process *process, uint32_t zones, const char *why)
{
	for (size_t i = process->attachments.count; i-- > 0;)
		if (ZONE_BIT(process->attachments.items[i].zone) & zones)
			attacher_detach_at(process, i, why);
	if (zones & ZONE_BIT(ZONE_MEMORY))
		watches_close(&process->watches);
}

bool attacher_drop_changed(struct attacher *attacher, struct probed_process *process)
{
	size_t count = process->attachments.count;

	for (size_t i = count; i-- > 0;) {
		const struct mapped_file *file = process->attachments.items[i].file;

		if (!mapped_file_has_changed(file))
			continue;
		inbox_note(attacher->config.inbox, NOTE_PROBE, ZONE_PROCESS,
			   "%s has changed on disk, and is probed again", file->path);
		attacher_detach_at(process, i, "the file has changed on disk");
	}
	return process->attachments.count < count;
}

void attacher_set_anchor(struct attacher *attacher, struct probed_process *process, pid_t anchor)
{
	bool is_leaderless = anchor != process->pid && !process->peer_of;

	if (is_leaderless && !process->is_leaderless)
		attacher->leaderless++;
	if (!is_leaderless && process->is_leaderless)
		attacher->leaderless--;
	process->is_leaderless = is_leaderless;
	process->anchor = anchor;
}

/* The pthread zone's link is the largest, and comes out last: nobody then waits for the end of its turn. */
void attacher_retire(struct probed_process *process)
{
	for (size_t i = process->attachments.count; i-- > 0 && process->is_held_child;)
		if (process->attachments.items[i].multi)
			attachment_retire(&process->attachments.items[i]);
}

void attacher_forget(struct attacher *attacher, struct probed_process *process, const char *why)
{
	attacher_set_anchor(attacher, process, process->pid);
	attacher_detach(process, ZONES_UPROBE, why);
	vec_free(&process->attachments);
	vec_free(&process->files);
	free(TAKE_PTR(process->runtime.layout));
	rules_set_space(&attacher->rules, process->pid, &(range_list){}, NULL);
}

/* The zones that are `seeing` had probes elsewhere in the process meanwhile. */
static void record_gaps(struct attacher *attacher, uint32_t zones, uint32_t seeing, pid_t pid, uint64_t since_ns,
			const char *reason)
{
	for (unsigned zone = 0; zone < ZONE_COUNT && attacher->begun && since_ns; zone++)
		if (zones & ZONE_BIT(zone))
			INBOX_ADD_EVENT(attacher->config.inbox, COVERAGE_GAP, reason, .zone = zone, .pid = pid,
					.since = since_ns, .whole = !(seeing & ZONE_BIT(zone)));
}

static uint64_t plan_key(const struct mapped_file *file, enum zone zone, bool return_probes)
{
	return (uint64_t)file->id << 8 | zone << 1 | return_probes;
}

void attacher_drop_plans(struct attacher *attacher, const struct mapped_file *file)
{
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		for (int return_probes = 0; return_probes <= 1; return_probes++) {
			struct plan *plan = map_get(&attacher->plans, plan_key(file, zone, return_probes));

			if (!plan)
				continue;
			if (ZONE_BIT(zone) & ZONES_CHOSEN)
				attacher_drop_sites(attacher, file, zone);
			plan_free(plan);
			map_remove(&attacher->plans, plan_key(file, zone, return_probes));
		}
	}
}

const struct plan *attacher_plan(struct attacher *attacher, const struct mapped_file *file, enum zone zone,
				 bool return_probes)
{
	bool added, is_chosen = ZONE_BIT(zone) & ZONES_CHOSEN;
	struct plan *plan = map_put(&attacher->plans, plan_key(file, zone, return_probes && !is_chosen), &added);

	if (added && is_chosen)
		attacher_plan_chosen(attacher, plan, file, zone);
	else if (added)
		plan_calls(plan, file, zone, return_probes);
	if (added)
		debug_log_plan(plan, file, zone);
	for (size_t i = 0; added && i < plan->notes.count; i++)
		inbox_note(attacher->config.inbox, plan->notes.items[i].kind, zone, "%s", plan->notes.items[i].text);
	return plan;
}

static struct probed_process *owner_of_links(struct attacher *attacher, struct probed_process *process)
{
	return attacher->config.whole_system ? &attacher->everyone : process;
}

static uint32_t zones_seeing(struct attacher *attacher, struct probed_process *process)
{
	uint32_t zones = process->seen && attacher->config.settings->watches.count ? ZONE_BIT(ZONE_MEMORY) : 0;

	VEC_FOREACH(attachment, &owner_of_links(attacher, process)->attachments)
		if (!attachment->refused)
			zones |= ZONE_BIT(attachment->zone);
	return zones;
}

/* Adds probes that do nothing at the attachment's sites. */
static int attach_idle(struct attacher *attacher, const struct attachment *attachment, bool multi, pid_t pid,
		       link_list *links)
{
	const struct plan *plan =
		attacher_plan(attacher, attachment->file, attachment->zone, attachment->returns.count);

	return attachment_add_idle(attachment, attacher->config.kernel, plan, multi, pid, links);
}

/* A multi link fires in every thread, but claims its breakpoints through the first. Once that has gone, they are not
 * put in, and anyone's detaching takes them out. Perf events on a live thread then claim them. */
static int keep_sites(struct attacher *attacher, struct probed_process *owner, struct attachment *attachment)
{
	if (!attachment->multi || attachment->dormant || owner->anchor == owner->pid)
		return 0;
	link_list old = TAKE(attachment->keepers, (link_list){});
	int r = attach_idle(attacher, attachment, false, owner->anchor, &attachment->keepers);

	links_close(&old);
	return r;
}

static int attach(struct attacher *attacher, struct probed_process *owner, const struct plan *plan,
		  struct attachment *attachment)
{
	if (attachment->dormant)
		return 0;
	int r = attachment_add(attachment, attacher->config.kernel, plan, owner->pid, owner->anchor);

	if (r == 0)
		r = keep_sites(attacher, owner, attachment);
	if (r < 0)
		attachment_close(attachment);
	return r;
}

static void note_mapping(struct probed_process *process, const struct mapped_file *file, const struct mapping *mapping)
{
	struct mapping part = {.start = mapping->start, .end = mapping->end, .offset = mapping->offset};

	VEC_FOREACH(attachment, &process->attachments)
		if (attachment->file == file)
			vec_push(&attachment->mappings, part);
}

/* A program that moves its code to huge pages does so as it starts, and would die of a breakpoint in the copy. To name
 * the zones is to accept that. */
static bool may_move_its_code(const struct look *look, const struct mapped_file *file)
{
	const struct prober_config *config = &look->attacher->config;

	return elf_file_layout(file->elf)->is_program && !config->settings->zones_named && !config->whole_system &&
	       clock_ns(CLOCK_MONOTONIC) < look->process->own_code_due_ns;
}

static void probe_file(struct look *look, const struct mapping *mapping, const struct mapped_file *file, enum zone zone)
{
	static const char *const verdicts[] = {
		[FILE_HAS_NO_SITES] = "not probed: its plan has no probes",
		[FILE_IS_PROBED] = "probed already",
		[FILE_WAS_REFUSED] = "not probed: it was refused before",
	};
	struct attacher *attacher = look->attacher;
	pid_t pid = look->process->pid;
	struct probed_process *owner = owner_of_links(attacher, look->process);
	const struct plan *plan =
		attacher_plan(attacher, file, zone, capture_state_uses_return_probes(attacher->config.state));
	struct attachment attachment = {.file = file,
					.zone = zone,
					.multi = kernel_has_multi(attacher->config.kernel),
					.dormant = !(whole_zones(attacher) & ZONE_BIT(zone))};
	/* Read now, since attaching may move the plan. */
	bool provides = plan->provides;
	size_t count = plan_probe_count(plan);
	enum file_verdict verdict = policy_judge_file(owner, file, zone, count);

	if (provides)
		look->provided |= ZONE_BIT(zone);
	if (provides && mapping->is_remapped)
		inbox_note(attacher->config.inbox, NOTE_WARNING, zone,
			   "%s runs from a copy of its code, as on huge pages, where the %s zone sees no call",
			   file->path, zone_name(zone));
	if (verdict != FILE_TO_PROBE) {
		debug_log_file(pid, file, zone, "%s", verdicts[verdict]);
		return;
	}
	if (!(ZONE_BIT(zone) & ZONES_CHOSEN) && may_move_its_code(look, file)) {
		inbox_note(
			attacher->config.inbox, NOTE_WARNING, zone,
			"the %s zone probes %s only after its first %d s, in which it could move its code and die of a "
			"probe; name the zone in --zones to have those calls too",
			zone_name(zone), file->path, START_UP_SECONDS);
		look->postponed |= ZONE_BIT(zone);
		return;
	}
	if (patches_meet_plan(look->dir_fd, look->mappings, mapping, file, plan)) {
		attacher_fail_patched(attacher, pid, file, zone);
		policy_note_attachment(owner, attachment, -EBUSY);
		return;
	}
	if (rewrites_watch(attacher->rewrites, file->fd) < 0)
		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_PROCESS,
			   "probed files cannot be watched, so overwriting one in place could crash those who run it "
			   "next; raise the limits in /proc/sys/fs/inotify");
	attachment.takes_turns = count > LINKS_FEW_PROBES && !attachment.dormant;
	if (attachment.takes_turns && !look->has_paused_retiring) {
		links_pause_retiring();
		look->has_paused_retiring = true;
	}
	int r = attach(attacher, owner, plan, &attachment);

	if (attachment.dormant)
		debug_log_file(pid, file, zone, "ready for bursts");
	else if (r == 0)
		debug_log_file(pid, file, zone, "attached %zu probes as %s", count,
			       attachment.multi ? "uprobe_multi links" : "perf events");
	else
		debug_log_file(pid, file, zone, "not probed: %s", strerror(-r));
	look->newly_probed |= ZONE_BIT(zone);
	if (r == 0 && provides)
		capture_state_probes_work(attacher->config.state, zone);
	attacher_check_attached(attacher, pid, &attachment, r);
	policy_note_attachment(owner, attachment, r);
}

static bool needs_rules(const struct attacher *attacher)
{
	return attacher_zones(attacher) & (attacher->config.settings->stacks | ZONE_BIT(ZONE_LOCKWAIT));
}

static void look_at_mappings(struct look *look)
{
	struct attacher *attacher = look->attacher;
	uint32_t zones = zones_to_probe(attacher, look->process);
	_cleanup_(runtime_close) struct runtime runtime = {};
	range_list ranges = {};
	uint64_t bias;
	int r, failure = 0;

	VEC_FOREACH(attachment, &look->process->attachments)
		attachment->mappings.count = 0;
	look->process->files.count = 0;
	VEC_FOREACH(mapping, look->mappings) {
		const struct mapped_file *file = files_get(attacher->config.files, look->dir_fd, mapping);
		bool has_path = mapping->path[0] == '/';

		if (file->elf)
			vec_push(&look->process->files, file);
		if (file->elf && elf_file_layout(file->elf)->is_program && !look->program)
			look->program = file;
		if (zones && file->fd < 0 && has_path)
			attacher_warn_of_unopened(attacher, file);
		if (zones && has_path && !file->elf)
			log_debug("pid %d: %s: not probed: %s", look->process->pid, file->path,
				  file->fd < 0 ? strerror(-file->fd) : "it is no ELF file");
		for (unsigned zone = 0; zone < ZONE_COUNT && file->elf && has_path; zone++)
			if (zones & ZONE_BIT(zone))
				probe_file(look, mapping, file, zone);
		note_mapping(look->process, file, mapping);
		if (needs_rules(attacher) && mapped_file_bias(file, mapping, &bias))
			runtime_consider(&runtime, file, bias, look->process->pid);
		r = needs_rules(attacher) ? rules_add_range(&attacher->rules, file, mapping, &ranges) : 0;
		if (r < 0)
			failure = r;
	}
	if (look->has_paused_retiring)
		links_resume_retiring();
	if (needs_rules(attacher))
		attacher_read_runtime(attacher, look->process, &runtime);
	r = rules_set_space(&attacher->rules, look->process->pid, &ranges, look->process->runtime.layout);
	if (r < 0)
		failure = r;
	if (failure)
		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_PROCESS,
			   "some unwind rules could not be loaded (%s), so stacks through their code are incomplete",
			   strerror(-failure));
	vec_free(&ranges);
}

/* The probes that were attached through the old one move to `stale`. */
static void move_anchor(struct attacher *attacher, struct probed_process *process, pid_t anchor,
			struct probed_process *stale)
{
	log_debug("pid %d: its probes move from thread %d to thread %d", process->pid, process->anchor, anchor);
	process->former_anchor = process->anchor;
	attacher_set_anchor(attacher, process, anchor);
	for (size_t i = process->attachments.count; i-- > 0;) {
		struct attachment *attachment = &process->attachments.items[i];

		if (attachment->multi) {
			attacher_check_attached(attacher, process->pid, attachment,
						keep_sites(attacher, process, attachment));
		} else {
			process->moved_zones |= ZONE_BIT(attachment->zone);
			vec_push(&stale->attachments, *attachment);
			vec_remove(&process->attachments, i);
		}
	}
}

int attacher_sync(struct attacher *attacher, struct probed_process *process, struct sync_reason reason)
{
	_cleanup_(proc_free_mappings) mapping_list mappings = {};
	struct probed_process stale = {.pid = process->pid};
	pid_t anchor = process->pid;
	uint64_t read_ns = kernel_now_ns();
	_close_ int dir_fd = proc_open(process->pid, &anchor);
	struct look look = {.attacher = attacher, .process = process, .dir_fd = dir_fd, .mappings = &mappings};
	int r = dir_fd < 0 ? dir_fd : mappings_read_with_remapped(attacher->config.files, dir_fd, &mappings);

	if (r < 0) {
		log_debug("pid %d: not probed: its mappings cannot be read: %s", process->pid, strerror(-r));
		if (!process->seen && !attacher->config.whole_system)
			record_gaps(attacher, zones_to_probe(attacher, process), 0, process->pid, reason.since_ns,
				    r == -ESRCH ? "the process ended before its probes were in"
						: "the process's mappings could not be read");
		if (r != -ESRCH && !attacher->config.whole_system && !process->peer_of)
			attacher_check_refusal(attacher, process->pid);
		process->seen = true;
		return r;
	}
	if (reason.may_have_unmapped)
		image_records_add_holes(attacher->config.inbox, process->pid, &mappings, read_ns);
	image_records_add(attacher->config.inbox, process->pid, &mappings, reason.all_images);
	if (anchor != process->anchor)
		move_anchor(attacher, process, anchor, &stale);
	uint32_t seeing = zones_seeing(attacher, process);

	look_at_mappings(&look);
	if (!process->peer_of && attacher_watch(attacher, process, dir_fd, &mappings))
		look.newly_probed |= ZONE_BIT(ZONE_MEMORY);
	if (!process->peer_of)
		attacher_check_provided(attacher, look.program, look.provided);
	if (reason.since_ns) {
		look.newly_probed |= TAKE(process->moved_zones, 0);
		process->former_anchor = 0;
	}
	process->has_own_code_due = look.postponed;
	record_gaps(attacher, (look.newly_probed | look.postponed) & whole_zones(attacher), seeing, process->pid,
		    reason.since_ns, "its probes were not in yet");
	/* Only now: each close holds up every attach for a grace period or two, and would lengthen the gap. */
	attacher_detach(&stale, ZONES_UPROBE, "those probes were attached through the former thread");
	vec_free(&stale.attachments);
	process->seen = true;
	return 0;
}

void attacher_replace_returns(struct attacher *attacher, struct probed_process *process)
{
	VEC_FOREACH(attachment, &process->attachments) {
		if (!attachment->returns.count)
			continue;
		/* Copies, since a look-up may move the others. */
		const struct plan with = *attacher_plan(attacher, attachment->file, attachment->zone, true);
		const struct plan without = *attacher_plan(attacher, attachment->file, attachment->zone, false);

		debug_log_file(process->pid, attachment->file, attachment->zone,
			       "replacing its return probes with probes on ret instructions");
		int r = attachment_replace_returns(attachment, attacher->config.kernel, &with, &without, process->pid,
						   process->anchor);

		if (r == 0)
			r = keep_sites(attacher, process, attachment);
		attacher_check_attached(attacher, process->pid, attachment, r);
	}
}

/* Whenever a probe goes, the kernel clears its site in each process that has no claim to it. A perf event's breakpoint
 * clears itself at its first hit. */
void attacher_sweep(struct attacher *attacher, struct probed_process *process)
{
	link_list links = {};

	VEC_FOREACH(attachment, &process->attachments)
		if (attachment->multi && !attachment->dormant)
			attach_idle(attacher, attachment, true, process->pid, &links);
	links_close(&links);
}

void attacher_check_missed(struct attacher *attacher, struct probed_process *process, const struct mapped_file *file,
			   uint64_t since_ns)
{
	uint32_t zones = file->elf ? zones_to_probe(attacher, process) : 0;

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		if (!(zones & ZONE_BIT(zone)))
			continue;
		const struct plan *plan =
			attacher_plan(attacher, file, zone, capture_state_uses_return_probes(attacher->config.state));
		enum file_verdict verdict =
			policy_judge_file(owner_of_links(attacher, process), file, zone, plan_probe_count(plan));

		if (!plan->provides || verdict == FILE_IS_PROBED || verdict == FILE_WAS_REFUSED)
			continue;
		debug_log_file(process->pid, file, zone, "not probed: it was mapped, and has not been found since");
		record_gaps(attacher, ZONE_BIT(zone), zones_seeing(attacher, process), process->pid, since_ns,
			    "a library was gone before its probes were in");
	}
}
