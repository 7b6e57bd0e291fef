/* The uprobes of a sampled zone. Its attachments are dormant: each has been planned and checked, and has no links. */
#include "daemon/worker/attach/attacher.h"
#include "daemon/worker/attach/patches.h"

/* The entry of jemalloc's malloc has four, and free comes next. */
#define HOT_PROBES 5UL

/* A library call's exit may be single-stepped, which costs 15 times as much as its entry, and would leave the target
 * no progress to scale by. */
static bool is_wanted(enum uprobe_program program, const struct uprobe *probe, const struct call_set *calls)
{
	union call_cookie cookie = {probe->cookie};

	if (program != PROGRAM_CALL_SITE)
		return !uprobe_program_is_return(program);
	if (!cookie.type)
		return cookie.first >= POINT_JUMP_TO_ENTRY;
	return cookie.type != EV_MAIN && (!calls || (CALL_SET_WORD(calls, cookie.type) & CALL_SET_BIT(cookie.type)));
}

static void choose_probes(struct plan *chosen, const struct plan *plan, const struct burst_request *request)
{
	for (unsigned program = 0; program < PROGRAM_COUNT; program++) {
		VEC_FOREACH(planned, &plan->probes[program]) {
			struct uprobe probe = *planned;

			probe.cookie |= (uint64_t)request->tag << COOKIE_PID_SHIFT;
			if (is_wanted(program, &probe, request->calls))
				vec_push(&chosen->probes[program], probe);
		}
	}
}

/* Each probe takes a moment to go in and to come out, and the target pays for those that are in meanwhile. So the most
 * often hit have a link of their own, which is made last and closed first. */
static int attach_probes(struct uprobe_request request, link_list *links)
{
	size_t hot_count = request.count > 3 * HOT_PROBES ? HOT_PROBES : request.count;
	struct uprobe_request cold = request;

	cold.probes += hot_count;
	cold.count -= hot_count;
	request.count = hot_count;
	int r = links_attach(&cold, links);

	if (r == 0)
		r = links_attach(&request, links);
	if (r == 0)
		links->items[0] = TAKE(links->items[links->count - 1], links->items[0]);
	return r;
}

static int attach_chosen(struct attacher *attacher, const struct plan *chosen, const struct mapped_file *file,
			 pid_t pid, link_list *links)
{
	int r = 0;

	for (unsigned program = 0; program < PROGRAM_COUNT && r == 0; program++)
		if (chosen->probes[program].count)
			r = attach_probes(
				(struct uprobe_request){
					.program_fd = kernel_uprobe_fd(attacher->config.kernel, program, true),
					.multi = true,
					.file_fd = file->fd,
					.pid = pid,
					.probes = chosen->probes[program].items,
					.count = chosen->probes[program].count,
				},
				links);
	return r;
}

static int add_to_burst(struct attacher *attacher, pid_t pid, const struct mapped_file *file,
			const mapping_list *mappings, const struct plan *plan, struct burst_request *request)
{
	_cleanup_(plan_free) struct plan chosen = {};

	choose_probes(&chosen, plan, request);
	/* The process may have changed its code, and the file may have been overwritten, since the last burst. */
	if (mapped_file_has_changed(file) || (pid && patches_meet_plan_in(pid, mappings, file, &chosen)))
		return -EBUSY;
	return attach_chosen(attacher, &chosen, file, pid, &request->links);
}

static void warn_of_search(struct attacher *attacher, pid_t pid, const struct mapped_file *file, const char *why)
{
	if (attacher->has_warned_of_search)
		return;
	attacher->has_warned_of_search = true;
	inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_HEAP,
		   "the search for a leak in pid %d leaves out calls in %s: %s", pid, file->path, why);
}

static bool add_given_probes(struct attacher *attacher, const struct probed_process *process,
			     struct burst_request *request)
{
	VEC_FOREACH(given, request->probes) {
		_cleanup_(plan_free) struct plan chosen = {};

		if (mapped_file_has_changed(given->file)) {
			warn_of_search(attacher, process->pid, given->file, "the file has changed on disk");
			continue;
		}
		choose_probes(&chosen, &given->plan, request);
		if (patches_drop_from_plan(process->pid, given->mapping, given->file, &chosen))
			warn_of_search(attacher, process->pid, given->file, "they are patched in its memory");
		int r = attach_chosen(attacher, &chosen, given->file, process->pid, &request->links);

		if (r < 0 && r != -ESRCH)
			warn_of_search(attacher, process->pid, given->file, "the kernel refused the probes");
		if (r < 0)
			return false;
	}
	return true;
}

bool attacher_add_burst(struct attacher *attacher, struct probed_process *process, struct burst_request *request)
{
	if (request->probes)
		return !process->pid || (!process->peer_of && add_given_probes(attacher, process, request));
	VEC_FOREACH(attachment, &process->attachments) {
		bool is_unmapped = process->pid && attachment->mappings.count == 0;

		if (attachment->zone != request->zone || attachment->refused || is_unmapped)
			continue;
		int r = add_to_burst(attacher, process->pid, attachment->file, &attachment->mappings,
				     attacher_plan(attacher, attachment->file, attachment->zone, false), request);

		if (r == -EBUSY && process->pid) {
			attacher_detach(process, ZONE_BIT(request->zone), "its code is no longer as it was planned");
			attacher_sync(attacher, process, (struct sync_reason){});
		} else if (r < 0 && r != -EBUSY && r != -ESRCH) {
			attacher_check_attached(attacher, process->pid, attachment, r);
			attachment->refused = true;
		}
		if (r < 0)
			return r == -ESRCH;
	}
	return true;
}
