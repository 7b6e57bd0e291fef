#include "daemon/worker/attach/attachment.h"

#include <sys/stat.h>

#include "lib/base/pids.h"

#include "daemon/worker/attach/links_retiring.h"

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

/* The directory has a link for each thread, and two of its own. */
static bool has_threads(pid_t pid)
{
	_free_ char *path = xasprintf("/proc/%d/task", pid_in_proc(pid));
	struct stat status;

	return stat(path, &status) == 0 && status.st_nlink > 3;
}

static bool is_spare(const struct plan *plan, const struct uprobe *probe, bool with_threads)
{
	VEC_FOREACH(spare, &plan->spare_probes[with_threads])
		if (spare->offset == probe->offset && spare->cookie == probe->cookie)
			return true;
	return false;
}

/* Those of the program's probes that belong in `links`. */
static int add_program(struct attachment *attachment, struct kernel *kernel, const struct plan *plan,
		       enum uprobe_program program, pid_t pid, pid_t anchor, link_list *links)
{
	_free_ struct uprobe *probes = xcalloc(plan->probes[program].count + 1, sizeof(*probes));
	struct uprobe_request request = {
		.multi = attachment->multi,
		.is_return = uprobe_program_is_return(program),
		.file_fd = attachment->file->fd,
		.pid = attachment->multi ? pid : anchor,
		.probes = probes,
	};
	bool with_threads = program == PROGRAM_CALL_SITE && pid && plan->spare_probes[true].count && has_threads(pid);

	VEC_FOREACH(probe, &plan->probes[program])
		if (list_for(attachment, plan, program, probe->offset) == links && !is_spare(plan, probe, with_threads))
			probes[request.count++] =
				(struct uprobe){.offset = probe->offset,
						.semaphore = probe->semaphore,
						.cookie = probe->cookie | (uint64_t)pid << COOKIE_PID_SHIFT};
	if (request.count == 0)
		return 0;
	request.program_fd = kernel_uprobe_fd(kernel, program, attachment->multi);
	if (request.program_fd < 0)
		return request.program_fd;
	return links_attach(&request, links);
}

int attachment_add(struct attachment *attachment, struct kernel *kernel, const struct plan *plan, pid_t pid,
		   pid_t anchor)
{
	/* Returns first, so that no call begins whose end would be missed. */
	link_list *lists[] = {&attachment->returns, &attachment->links, &attachment->entries};

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (unsigned program = 0; program < PROGRAM_COUNT; program++) {
			int r = add_program(attachment, kernel, plan, program, pid, anchor, lists[i]);

			if (r < 0)
				return r;
		}
	}
	return 0;
}

int attachment_add_idle(const struct attachment *attachment, struct kernel *kernel, const struct plan *plan, bool multi,
			pid_t pid, link_list *links)
{
	VEC(struct uprobe) idle = {};

	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		VEC_FOREACH(probe, &plan->probes[program])
			if (!uprobe_program_is_return(program))
				vec_push(&idle, (struct uprobe){.offset = probe->offset,
								.semaphore = probe->semaphore,
								.cookie = COOKIE_NO_PID << COOKIE_PID_SHIFT});
	struct uprobe_request request = {
		.program_fd = kernel_uprobe_fd(kernel, PROGRAM_IDLE_SITE, multi),
		.multi = multi,
		.file_fd = attachment->file->fd,
		.pid = pid,
		.probes = idle.items,
		.count = idle.count,
	};
	int r = links_attach(&request, links);

	vec_free(&idle);
	return r;
}

/* An entry is the same one however its function's ends are probed. */
static bool plan_has_same_site(const struct plan *plan, const struct uprobe *wanted)
{
	bool is_entry = (union call_cookie){wanted->cookie}.type != 0;
	uint64_t compared = ~(union call_cookie){.ends_early = is_entry}.bits;

	VEC_FOREACH(probe, &plan->probes[PROGRAM_CALL_SITE])
		if (probe->offset == wanted->offset && ((probe->cookie ^ wanted->cookie) & compared) == 0)
			return true;
	return false;
}

int attachment_replace_returns(struct attachment *attachment, struct kernel *kernel, const struct plan *with,
			       const struct plan *without, pid_t pid, pid_t anchor)
{
	_cleanup_(plan_free) struct plan more = {};

	VEC_FOREACH(probe, &without->probes[PROGRAM_CALL_SITE])
		if (!plan_has_same_site(with, probe) || plan_has(with, PROGRAM_CALL_RETURN, probe->offset))
			vec_push(&more.probes[PROGRAM_CALL_SITE], *probe);
	int r = attachment_add(attachment, kernel, &more, pid, anchor);

	links_close(&attachment->returns);
	links_close(&attachment->entries);
	return r;
}

/* A function's two perf events are closed side by side, so that the hottest sites go first. */
void attachment_close(struct attachment *attachment)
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

void attachment_retire(struct attachment *attachment)
{
	links_retire(&attachment->returns, attachment->takes_turns);
	links_retire(&attachment->entries, attachment->takes_turns);
	links_retire(&attachment->links, attachment->takes_turns);
}
