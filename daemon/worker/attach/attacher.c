#include "daemon/worker/attach/attacher.h"

#include <unistd.h>

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/arch/shadow_stack.h"
#include "daemon/worker/arch/watchpoints.h"
#include "daemon/worker/attach/patches.h"
#include "daemon/worker/attach/plan.h"
#include "daemon/worker/clock.h"
#include "proto/events.h"

/* What one look at a process has found. */
struct look {
	struct attacher *attacher;
	struct probed_process *process;
	int dir_fd;
	const mapping_list *mappings;
	uint32_t newly_probed, provided; /* zones */
	const struct mapped_file *program;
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
	attacher_detach(&attacher->everyone, ZONES_UPROBE);
	vec_free(&attacher->everyone.attachments);
	MAP_FOREACH(struct plan, plan, &attacher->plans)
		plan_free(plan);
	map_free(&attacher->plans);
	rules_free(&attacher->rules);
}

/* A function's two perf events are closed side by side, so that the hottest sites go first. */
static void close_links(struct attachment *attachment)
{
	link_list *lists[] = {&attachment->returns, &attachment->entries, &attachment->links, &attachment->keepers},
		  mixed = {};

	for (size_t at = 0; at < lists[0]->count + lists[1]->count + lists[2]->count + lists[3]->count; at++)
		for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
			if (at < lists[i]->count)
				vec_push(&mixed, lists[i]->items[at]);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		vec_free(lists[i]);
	links_close(&mixed);
}

static void detach_at(struct probed_process *process, size_t index)
{
	close_links(&process->attachments.items[index]);
	vec_remove(&process->attachments, index);
}

void attacher_detach(struct probed_process *process, uint32_t zones)
{
	for (size_t i = process->attachments.count; i-- > 0;)
		if (ZONE_BIT(process->attachments.items[i].zone) & zones)
			detach_at(process, i);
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
		detach_at(process, i);
	}
	return process->attachments.count < count;
}

void attacher_forget(struct attacher *attacher, struct probed_process *process)
{
	attacher_detach(process, ZONES_UPROBE);
	vec_free(&process->attachments);
	rules_set_space(&attacher->rules, process->pid, &(range_list){});
}

static void record_gaps(struct attacher *attacher, uint32_t zones, pid_t pid, uint64_t since_ns, const char *reason)
{
	for (unsigned zone = 0; zone < ZONE_COUNT && attacher->begun && since_ns; zone++)
		if (zones & ZONE_BIT(zone))
			INBOX_ADD_EVENT(attacher->config.inbox, COVERAGE_GAP, reason, .zone = zone, .pid = pid,
					.since = since_ns);
}

void attacher_fail(struct attacher *attacher, enum zone zone, const struct error *why)
{
	inbox_note(attacher->config.inbox, NOTE_WARNING, zone, "%s", why->text);
	if (!(attacher->failed_zones & ZONE_BIT(zone)))
		attacher->failures[zone] = *why;
	attacher->failed_zones |= ZONE_BIT(zone);
}

static const struct plan *plan_for(struct attacher *attacher, const struct mapped_file *file, enum zone zone,
				   bool return_probes)
{
	bool added, is_chosen = ZONE_BIT(zone) & ZONES_CHOSEN;
	struct plan *plan =
		map_put(&attacher->plans, (uint64_t)file->id << 8 | zone << 1 | (return_probes && !is_chosen), &added);

	if (added && is_chosen)
		attacher_plan_chosen(attacher, plan, file, zone);
	else if (added)
		plan_calls(plan, file, zone, return_probes);
	for (size_t i = 0; added && i < plan->notes.count; i++)
		inbox_note(attacher->config.inbox, plan->notes.items[i].kind, zone, "%s", plan->notes.items[i].text);
	return plan;
}

static struct probed_process *owner_of_links(struct attacher *attacher, struct probed_process *process)
{
	return attacher->config.whole_system ? &attacher->everyone : process;
}

static bool is_attached(const struct probed_process *owner, const struct mapped_file *file, enum zone zone)
{
	VEC_FOREACH(attachment, &owner->attachments)
		if (attachment->file == file && attachment->zone == zone)
			return true;
	return false;
}

static bool plan_has(const struct plan *plan, enum uprobe_program program, uint64_t offset)
{
	VEC_FOREACH(probe, &plan->probes[program])
		if (probe->offset == offset)
			return true;
	return false;
}

static link_list *list_for(struct attachment *attachment, const struct plan *plan, enum uprobe_program program,
			   uint64_t offset)
{
	if (uprobe_program_is_return(program))
		return &attachment->returns;
	return program == PROGRAM_CALL_SITE && plan_has(plan, PROGRAM_CALL_RETURN, offset) ? &attachment->entries
											   : &attachment->links;
}

/* Those of the program's probes that belong in `links`. */
static int attach_program(struct kernel *kernel, const struct probed_process *owner, const struct plan *plan,
			  enum uprobe_program program, struct attachment *attachment, link_list *links)
{
	_free_ struct uprobe *probes = xcalloc(plan->probes[program].count + 1, sizeof(*probes));
	size_t count = 0;

	VEC_FOREACH(probe, &plan->probes[program])
		if (list_for(attachment, plan, program, probe->offset) == links)
			probes[count++] = (struct uprobe){probe->offset, probe->semaphore,
							  probe->cookie | (uint64_t)owner->pid << COOKIE_PID_SHIFT};
	int program_fd = count ? kernel_uprobe_fd(kernel, program, attachment->multi) : 0;

	if (!count || program_fd < 0)
		return program_fd;
	return links_attach(&(struct uprobe_request){program_fd, attachment->multi, uprobe_program_is_return(program),
						     attachment->file->fd,
						     attachment->multi ? owner->pid : owner->anchor, probes, count},
			    links);
}

static int attach(struct kernel *kernel, struct probed_process *owner, const struct plan *plan,
		  struct attachment *attachment)
{
	/* Returns first, so that no call begins whose end would be missed. */
	link_list *lists[] = {&attachment->returns, &attachment->links, &attachment->entries};
	int r = 0;

	for (unsigned step = 0; step < ARRAY_SIZE(lists) * PROGRAM_COUNT && r == 0; step++)
		r = attach_program(kernel, owner, plan, step % PROGRAM_COUNT, attachment, lists[step / PROGRAM_COUNT]);
	return r;
}

/* Adds probes that do nothing at the attachment's sites. */
static int attach_idle(struct attacher *attacher, const struct attachment *attachment, bool multi, pid_t pid,
		       link_list *links)
{
	const struct plan *plan = plan_for(attacher, attachment->file, attachment->zone, attachment->returns.count);
	VEC(struct uprobe) idle = {};

	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		VEC_FOREACH(probe, &plan->probes[program])
			if (!uprobe_program_is_return(program))
				vec_push(&idle, (struct uprobe){probe->offset, probe->semaphore,
								COOKIE_NO_PID << COOKIE_PID_SHIFT});
	int r = links_attach(
		&(struct uprobe_request){kernel_uprobe_fd(attacher->config.kernel, PROGRAM_IDLE_SITE, multi), multi,
					 false, attachment->file->fd, pid, idle.items, idle.count},
		links);

	vec_free(&idle);
	return r;
}

/* A multi link fires in every thread, but claims its breakpoints through the first. Once that has gone, they are not
 * put in, and anyone's detaching takes them out. Perf events on a live thread then claim them. */
static int keep_sites(struct attacher *attacher, struct probed_process *owner, struct attachment *attachment)
{
	if (!attachment->multi || owner->anchor == owner->pid)
		return 0;
	link_list old = TAKE(attachment->keepers, (link_list){});
	int r = attach_idle(attacher, attachment, false, owner->anchor, &attachment->keepers);

	links_close(&old);
	return r;
}

static void check_attached(struct attacher *attacher, pid_t pid, const struct attachment *attachment, int r)
{
	struct error why;

	if (r == 0 || r == -ESRCH)
		return;
	error_format(&why, r,
		     "cannot trace %s in pid %d: the kernel refused the probes in %s: %m. Run `tracectl doctor`",
		     zone_name(attachment->zone), pid, attachment->file->path);
	attacher_fail(attacher, attachment->zone, &why);
}

/* An attachment without links keeps the file from being tried again. */
static void refuse_patched(struct look *look, const struct mapped_file *file, enum zone zone)
{
	struct error why;

	error_format(&why, 0,
		     "cannot trace %s in pid %d: it has patched the code of %s in its memory, and a probe there could "
		     "crash it",
		     zone_name(zone), look->process->pid, file->path);
	attacher_fail(look->attacher, zone, &why);
	vec_push(&owner_of_links(look->attacher, look->process)->attachments,
		 (struct attachment){.file = file, .zone = zone});
}

static void probe_file(struct look *look, const struct mapping *mapping, const struct mapped_file *file, enum zone zone)
{
	struct attacher *attacher = look->attacher;
	struct probed_process *owner = owner_of_links(attacher, look->process);
	const struct plan *plan = plan_for(attacher, file, zone, attacher->config.return_probes);
	struct attachment attachment = {file, zone, kernel_has_multi(attacher->config.kernel)};
	uint32_t provided = plan->provides ? ZONE_BIT(zone) : 0; /* now, since keep_sites may move the plan */

	look->provided |= provided;
	if (!plan_probe_count(plan) || is_attached(owner, file, zone))
		return;
	if (patches_meet_plan(look->dir_fd, look->mappings, mapping, file, plan)) {
		refuse_patched(look, file, zone);
		return;
	}
	if (rewrites_watch(attacher->rewrites, file->fd) < 0)
		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_PROCESS,
			   "probed files cannot be watched, so overwriting one in place could crash those who run it "
			   "next; raise the limits in /proc/sys/fs/inotify");
	int r = attach(attacher->config.kernel, owner, plan, &attachment) ?: keep_sites(attacher, owner, &attachment);

	look->newly_probed |= ZONE_BIT(zone);
	if (r == 0)
		attacher->working_zones |= provided;
	check_attached(attacher, look->process->pid, &attachment, r);
	if (r < 0)
		close_links(&attachment);
	/* Also after a failure, which is not tried again for each library that the process loads. */
	if (r != -ESRCH)
		vec_push(&owner->attachments, attachment);
}

/* A dynamic program gets what it lacks from a library that is still to be mapped; these never will. */
static void check_coverage(struct look *look)
{
	const struct elf_layout *layout = look->program ? elf_file_layout(look->program->elf) : NULL;
	uint32_t lacking = look->attacher->zones & (ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP)) & ~look->provided;
	struct error why;

	for (unsigned zone = 0; layout && zone < ZONE_COUNT; zone++) {
		const char *function = zone == ZONE_HEAP ? "malloc" : "pthread_mutex_lock";
		const char *path = look->program->path;

		if (!(lacking & ZONE_BIT(zone)) || (layout->is_64bit && !layout->is_static))
			continue;
		if (!layout->is_64bit)
			error_format(&why, 0, "%s is a 32-bit program, whose calls cannot be probed", path);
		else if (layout->is_go)
			error_format(&why, 0, "%s is a Go program, whose runtime does not call %s", path, function);
		else if (layout->has_symtab)
			error_format(&why, 0, "%s is static and has no %s", path, function);
		else
			error_format(&why, 0, "%s is static and stripped, so %s has no symbol. Install its debug file",
				     path, function);
		error_format(&why, 0, "cannot trace %s: %s", zone_name(zone), why.text);
		attacher_fail(look->attacher, zone, &why);
	}
}

static bool needs_rules(const struct attacher *attacher)
{
	return attacher->zones & (attacher->config.settings->stacks | ZONE_BIT(ZONE_LOCKWAIT));
}

/* Some hook may have missed a library's going. One that is mapped after `read_ns` has a record of its own, and stays.
 */
static void announce_holes(struct attacher *attacher, pid_t pid, const mapping_list *mappings, uint64_t read_ns)
{
	struct record head = {.type = RECORD_UNMAP, .tid = pid, .pid = pid, .args = RECORD_ARG_COUNT(unmap)};
	union record_args hole = {.unmap.empty_ns = read_ns};

	VEC_FOREACH(mapping, mappings) {
		hole.unmap.end = mapping->start;
		inbox_add(attacher->config.inbox, head, &hole, NULL);
		hole.unmap.start = mapping->end;
	}
	hole.unmap.end = UINT64_MAX;
	inbox_add(attacher->config.inbox, head, &hole, NULL);
}

static void announce_images(struct attacher *attacher, pid_t pid, const mapping_list *mappings, bool all)
{
	/* A file whose first segment is its code is mapped where the kernel likes, which BPF cannot see. */
	VEC_FOREACH(mapping, mappings)
		if (all || mapping->offset == 0)
			inbox_add(attacher->config.inbox,
				  (struct record){
					  .type = RECORD_MAP, .tid = pid, .pid = pid, .args = RECORD_ARG_COUNT(map)},
				  &(union record_args){.map = {.start = mapping->start,
							       .end = mapping->end,
							       .offset = mapping->offset,
							       .inode = mapping->inode}},
				  mapping->path);
}

/* Not one that is a device, or that has gone with its mapping. */
static void warn_of_unopened(struct attacher *attacher, const struct mapped_file *file)
{
	int code = -file->fd;

	if (code != ENODEV && code != ENOENT && code != ESTALE && code != ESRCH && (attacher->zones & ZONES_UPROBE))
		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_PROCESS,
			   "cannot open %s (%s), so no call in it is recorded", file->path, strerror(code));
}

static void look_at_mappings(struct look *look)
{
	struct attacher *attacher = look->attacher;
	range_list ranges = {};
	int r = 0;

	VEC_FOREACH(mapping, look->mappings) {
		const struct mapped_file *file = files_get(attacher->config.files, look->dir_fd, mapping);

		if (file->elf && elf_file_layout(file->elf)->is_program && !look->program)
			look->program = file;
		if (file->fd < 0 && mapping->path[0] == '/')
			warn_of_unopened(attacher, file);
		for (unsigned zone = 0; zone < ZONE_COUNT && file->elf && mapping->path[0] == '/'; zone++)
			if (attacher->zones & ZONES_UPROBE & ZONE_BIT(zone))
				probe_file(look, mapping, file, zone);
		if (needs_rules(attacher))
			r = rules_add_range(&attacher->rules, file, mapping, &ranges) ?: r;
	}
	r = rules_set_space(&attacher->rules, look->process->pid, &ranges) ?: r;
	if (r < 0)
		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_PROCESS,
			   "some unwind rules could not be loaded (%s), so stacks through their code are incomplete",
			   strerror(-r));
	vec_free(&ranges);
}

/* The probes that hung on the old one move to `stale`. */
static void move_anchor(struct attacher *attacher, struct probed_process *process, pid_t anchor,
			struct probed_process *stale)
{
	process->former_anchor = TAKE(process->anchor, anchor);
	for (size_t i = process->attachments.count; i-- > 0;) {
		struct attachment *attachment = &process->attachments.items[i];

		if (attachment->multi) {
			check_attached(attacher, process->pid, attachment, keep_sites(attacher, process, attachment));
		} else {
			process->moved_zones |= ZONE_BIT(attachment->zone);
			vec_push(&stale->attachments, *attachment);
			vec_remove(&process->attachments, i);
		}
	}
}

/* A process that ends under our hands may seem to refuse us, so a refusal counts only the second time. */
static void check_refusal(struct attacher *attacher, pid_t pid)
{
	_cleanup_(proc_free_mappings) mapping_list mappings = {};
	_close_ int dir_fd = proc_open(pid, NULL);
	int r = dir_fd < 0 ? dir_fd : proc_read_mappings(dir_fd, &mappings);
	struct error why;

	for (unsigned zone = 0; zone < ZONE_COUNT && r < 0 && r != -ESRCH; zone++) {
		if (!(attacher->zones & ZONES_UPROBE & ZONE_BIT(zone)))
			continue;
		error_format(&why, r,
			     "cannot trace %s in pid %d, whose mappings cannot be read: %m. Run `tracectl doctor`",
			     zone_name(zone), pid);
		attacher_fail(attacher, zone, &why);
	}
}

int attacher_sync(struct attacher *attacher, struct probed_process *process, struct sync_reason reason)
{
	_cleanup_(proc_free_mappings) mapping_list mappings = {};
	struct probed_process stale = {};
	pid_t anchor = process->pid;
	uint64_t read_ns = kernel_now_ns();
	_close_ int dir_fd = proc_open(process->pid, &anchor);
	struct look look = {.attacher = attacher, .process = process, .dir_fd = dir_fd, .mappings = &mappings};
	int r = dir_fd < 0 ? dir_fd : proc_read_mappings(dir_fd, &mappings);

	if (r < 0) {
		if (!process->seen && !attacher->config.whole_system)
			record_gaps(attacher, attacher->zones & ZONES_UPROBE, process->pid, reason.since_ns,
				    r == -ESRCH ? "the process ended before its probes were in"
						: "the process's mappings could not be read");
		if (r != -ESRCH && !attacher->config.whole_system)
			check_refusal(attacher, process->pid);
		process->seen = true;
		return r;
	}
	if (reason.may_have_unmapped)
		announce_holes(attacher, process->pid, &mappings, read_ns);
	announce_images(attacher, process->pid, &mappings, reason.all_images);
	if (anchor != process->anchor)
		move_anchor(attacher, process, anchor, &stale);
	look_at_mappings(&look);
	if (attacher_watch(attacher, process, dir_fd, &mappings))
		look.newly_probed |= ZONE_BIT(ZONE_MEMORY);
	check_coverage(&look);
	if (reason.since_ns) {
		look.newly_probed |= TAKE(process->moved_zones, 0);
		process->former_anchor = 0;
	}
	record_gaps(attacher, look.newly_probed, process->pid, reason.since_ns, "its probes were not in yet");
	/* Only now: each close holds up every attach for a grace period or two, and would lengthen the gap. */
	attacher_detach(&stale, ZONES_UPROBE);
	vec_free(&stale.attachments);
	process->seen = true;
	return 0;
}

void attacher_replace_returns(struct attacher *attacher, struct probed_process *process)
{
	VEC_FOREACH(attachment, &process->attachments) {
		_cleanup_(plan_free) struct plan more = {};

		if (!attachment->returns.count)
			continue;
		/* Copies, since a look-up may move the others. */
		const struct plan with = *plan_for(attacher, attachment->file, attachment->zone, true);
		const struct plan without = *plan_for(attacher, attachment->file, attachment->zone, false);

		VEC_FOREACH(probe, &without.probes[PROGRAM_CALL_SITE])
			if (!plan_has(&with, PROGRAM_CALL_SITE, probe->offset) ||
			    plan_has(&with, PROGRAM_CALL_RETURN, probe->offset))
				vec_push(&more.probes[PROGRAM_CALL_SITE], *probe);
		int r = attach(attacher->config.kernel, process, &more, attachment);

		links_close(&attachment->returns);
		links_close(&attachment->entries);
		check_attached(attacher, process->pid, attachment, r ?: keep_sites(attacher, process, attachment));
	}
}

/* Whenever a probe goes, the kernel clears its site in each process that has no claim to it. A perf event's breakpoint
 * clears itself at its first hit. */
void attacher_sweep(struct attacher *attacher, struct probed_process *process)
{
	link_list links = {};

	VEC_FOREACH(attachment, &process->attachments)
		if (attachment->multi)
			attach_idle(attacher, attachment, true, process->pid, &links);
	links_close(&links);
}

void attacher_check_missed(struct attacher *attacher, struct probed_process *process, const struct mapped_file *file,
			   uint64_t since_ns)
{
	for (unsigned zone = 0; zone < ZONE_COUNT && file->elf; zone++)
		if ((attacher->zones & ZONES_UPROBE & ZONE_BIT(zone)) &&
		    !is_attached(owner_of_links(attacher, process), file, zone) &&
		    plan_for(attacher, file, zone, attacher->config.return_probes)->provides)
			record_gaps(attacher, ZONE_BIT(zone), process->pid, since_ns,
				    "a library was gone before its probes were in");
}
