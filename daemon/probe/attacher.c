#include "daemon/probe/attacher.h"

#include <unistd.h>

#include "daemon/probe/plan.h"
#include "proto/events.h"

/* What one look at a process has found. */
struct look {
	struct attacher *attacher;
	struct probed_process *process;
	bool return_probes;
	uint32_t newly_probed, provided; /* zones */
	const struct mapped_file *program;
};

void attacher_init(struct attacher *attacher, const struct prober_config *config)
{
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

static void detach_at(struct probed_process *process, size_t index)
{
	links_close(&process->attachments.items[index].links);
	vec_remove(&process->attachments, index);
}

void attacher_detach(struct probed_process *process, uint32_t zones)
{
	for (size_t i = process->attachments.count; i-- > 0;)
		if (ZONE_BIT(process->attachments.items[i].zone) & zones)
			detach_at(process, i);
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
			inbox_add(attacher->config.inbox, (struct record){.type = EV_COVERAGE_GAP, .args = 3},
				  (uint64_t[]){zone, pid, since_ns}, reason);
}

static void fail(struct attacher *attacher, enum zone zone, const struct error *why)
{
	inbox_note(attacher->config.inbox, NOTE_WARNING, zone, "%s", why->text);
	if (!(attacher->failed_zones & ZONE_BIT(zone)))
		attacher->failures[zone] = *why;
	attacher->failed_zones |= ZONE_BIT(zone);
}

static const struct plan *plan_for(struct attacher *attacher, const struct mapped_file *file, enum zone zone,
				   bool return_probes)
{
	bool added;
	struct plan *plan = map_put(&attacher->plans, (uint64_t)file->id << 8 | zone << 1 | return_probes, &added);

	if (added && (zone == ZONE_PTHREAD || zone == ZONE_HEAP))
		plan_calls(plan, file, zone, return_probes);
	for (size_t i = 0; added && i < plan->notes.count; i++)
		inbox_note(attacher->config.inbox, plan->notes.items[i].kind, zone, "%s", plan->notes.items[i].text);
	return plan;
}

static bool plan_is_empty(const struct plan *plan)
{
	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		if (plan->probes[program].count)
			return false;
	return true;
}

static struct probed_process *owner_of_links(struct attacher *attacher, struct probed_process *process)
{
	return attacher->config.whole_system ? &attacher->everyone : process;
}

static bool is_attached(const struct probed_process *owner, const struct mapped_file *file, enum zone zone)
{
	VEC_FOREACH(attachment, &owner->attachments)
		if (attachment->file == file->id && attachment->zone == zone)
			return true;
	return false;
}

static int attach_program(struct kernel *kernel, const struct probed_process *owner, const struct mapped_file *file,
			  const struct plan *plan, enum uprobe_program program, struct attachment *attachment)
{
	size_t count = plan->probes[program].count;
	_free_ struct uprobe *probes = xcalloc(count, sizeof(*probes));

	for (size_t i = 0; i < count; i++) {
		probes[i] = plan->probes[program].items[i];
		probes[i].cookie |= (uint64_t)owner->pid << COOKIE_PID_SHIFT;
	}
	return links_attach(&(struct uprobe_request){kernel_uprobe_fd(kernel, program, attachment->multi),
						     attachment->multi, uprobe_program_is_return(program), file->fd,
						     owner->anchor, probes, count},
			    &attachment->links);
}

/* A function's two perf events are a list apart. Puts them side by side, so that the hottest sites go first. */
static void interleave(link_list *links, size_t first_count)
{
	link_list mixed = {};

	for (size_t a = 0, b = first_count; a < first_count || b < links->count; a++, b++) {
		if (a < first_count)
			vec_push(&mixed, links->items[a]);
		if (b < links->count)
			vec_push(&mixed, links->items[b]);
	}
	vec_free(links);
	*links = mixed;
}

static int attach(struct kernel *kernel, struct probed_process *owner, const struct mapped_file *file, enum zone zone,
		  const struct plan *plan)
{
	/* A multi link attached after the first thread has gone succeeds, and never fires. */
	struct attachment attachment = {file->id, zone, kernel_has_multi(kernel) && owner->anchor == owner->pid};
	size_t returns = 0;
	int r = 0;

	/* Returns first, so that no call begins whose end would be missed. */
	for (unsigned step = 0; step < 2 * PROGRAM_COUNT && r == 0; step++) {
		enum uprobe_program program = step % PROGRAM_COUNT;

		if (uprobe_program_is_return(program) == (step < PROGRAM_COUNT))
			r = attach_program(kernel, owner, file, plan, program, &attachment);
		if (step < PROGRAM_COUNT)
			returns = attachment.links.count;
	}
	if (r < 0)
		links_close(&attachment.links);
	interleave(&attachment.links, r < 0 ? 0 : returns);
	/* Also after a failure, which is not tried again for each library that the process loads. */
	if (r != -ESRCH)
		vec_push(&owner->attachments, attachment);
	return r;
}

static void probe_file(struct look *look, const struct mapped_file *file, enum zone zone)
{
	struct attacher *attacher = look->attacher;
	struct probed_process *owner = owner_of_links(attacher, look->process);
	const struct plan *plan = plan_for(attacher, file, zone, look->return_probes);
	struct error why;

	look->provided |= plan->provides ? ZONE_BIT(zone) : 0;
	if (plan_is_empty(plan) || is_attached(owner, file, zone))
		return;
	int r = attach(attacher->config.kernel, owner, file, zone, plan);

	look->newly_probed |= ZONE_BIT(zone);
	if (r == 0 && plan->provides)
		attacher->working_zones |= ZONE_BIT(zone);
	if (r < 0 && r != -ESRCH) {
		error_format(
			&why, r,
			"cannot trace %s in pid %d: the kernel refused the probes in %s: %m. Run `tracectl doctor`",
			zone_name(zone), look->process->pid, file->path);
		fail(attacher, zone, &why);
	}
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
		fail(look->attacher, zone, &why);
	}
}

static bool needs_rules(const struct attacher *attacher)
{
	return attacher->zones & (attacher->config.settings->stacks | ZONE_BIT(ZONE_LOCKWAIT));
}

static void announce_images(struct attacher *attacher, pid_t pid, const mapping_list *mappings, bool all)
{
	/* A file whose first segment is its code is mapped where the kernel likes, which BPF cannot see. */
	VEC_FOREACH(mapping, mappings)
		if (all || mapping->offset == 0)
			inbox_add(attacher->config.inbox,
				  (struct record){.type = RECORD_MAP, .tid = pid, .pid = pid, .args = MAP_ARG_COUNT},
				  (uint64_t[]){mapping->start, mapping->end, mapping->offset, mapping->inode},
				  mapping->path);
}

static void look_at_mappings(struct look *look, int dir_fd, const mapping_list *mappings)
{
	struct attacher *attacher = look->attacher;
	range_list ranges = {};
	int r = 0;

	VEC_FOREACH(mapping, mappings) {
		const struct mapped_file *file = files_get(attacher->config.files, dir_fd, mapping);

		if (file->elf && elf_file_layout(file->elf)->is_program && !look->program)
			look->program = file;
		for (unsigned zone = 0; zone < ZONE_COUNT && file->elf && mapping->path[0] == '/'; zone++)
			if (attacher->zones & ZONES_UPROBE & ZONE_BIT(zone))
				probe_file(look, file, zone);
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

static void move_anchor(struct probed_process *process, pid_t anchor)
{
	for (size_t i = process->attachments.count; i-- > 0;)
		if (!process->attachments.items[i].multi)
			detach_at(process, i);
	process->anchor = anchor;
}

int attacher_sync(struct attacher *attacher, struct probed_process *process, struct sync_reason reason)
{
	_cleanup_(proc_free_mappings) mapping_list mappings = {};
	struct look look = {attacher, process};
	pid_t anchor = process->pid;
	_close_ int dir_fd = proc_open(process->pid, &anchor);
	int r = dir_fd < 0 ? dir_fd : proc_read_mappings(dir_fd, &mappings);

	if (r < 0) {
		if (!process->seen && !attacher->config.whole_system)
			record_gaps(attacher, attacher->zones & ZONES_UPROBE, process->pid, reason.since_ns,
				    r == -ESRCH ? "the process ended before its probes were in"
						: "the process's mappings could not be read");
		process->seen = true;
		return r;
	}
	announce_images(attacher, process->pid, &mappings, reason.all_images);
	if (anchor != process->anchor)
		move_anchor(process, anchor);
	/* With a shadow stack, a replaced return address is a fault on all but recent kernels. */
	look.return_probes =
		attacher->config.return_probes &&
		!((attacher->zones & ZONES_UPROBE) && proc_status_has(dir_fd, "x86_Thread_features", "shstk"));
	look_at_mappings(&look, dir_fd, &mappings);
	check_coverage(&look);
	record_gaps(attacher, look.newly_probed, process->pid, reason.since_ns, "its probes were not in yet");
	process->seen = true;
	return 0;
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
