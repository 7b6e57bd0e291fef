#include "daemon/worker/descendants.h"

#include "daemon/log.h"
#include "lib/base/map.h"
#include "lib/base/process_list.h"

/* A process in scope has its new children followed from their birth. One that is not yet may fork between the listing
 * and its adoption, so the list is read again until it has nothing new. */
#define MAX_PASSES 4

struct search {
	struct prober *prober;
	pid_t client_pid;
	struct map tried; /* pids */
	unsigned adopted, left_out, failed;
	struct error failure; /* the last one */
};

static void adopt(struct search *search, const struct listed_process *process)
{
	_close_ int pidfd = proc_pidfd_open(process->pid);
	struct process_facts now;
	struct error error;

	/* Its id may have gone to a stranger since it was listed. */
	if (pidfd < 0 || process_facts(process->pid, &now) < 0 || now.start_ticks != process->facts.start_ticks)
		return;
	int r = prober_adopt(search->prober, pidfd, &error);

	if (r == 0) {
		search->adopted++;
		return;
	}
	log_debug("pid %d: not adopted as a descendant: %s", process->pid, error.text);
	if (r != -ESRCH) {
		search->failed++;
		search->failure = error;
	}
}

static bool is_ours(const struct search *search, const struct listed_process *process)
{
	return process->pid == search->client_pid || process->facts.kernel_thread || proc_runs_tracerd(process->pid);
}

/* Breadth first, so that the limit leaves out the most distant ones. */
static void search_once(struct search *search, const pid_list *targets)
{
	_cleanup_(process_list_free) process_list all = process_list_read();
	struct map queued = MAP_OF(bool);
	pid_list queue = {};

	search->left_out = 0;
	VEC_FOREACH(pid, targets) {
		vec_push(&queue, *pid);
		map_put(&queued, *pid, NULL);
	}
	for (size_t at = 0; at < queue.count; at++) {
		VEC_FOREACH(process, &all) {
			if (process->parent != queue.items[at] || map_get(&queued, process->pid) ||
			    is_ours(search, process))
				continue;
			vec_push(&queue, process->pid);
			map_put(&queued, process->pid, NULL);
			if (map_get(&search->tried, process->pid))
				continue;
			if (search->adopted == DESCENDANT_LIMIT) {
				search->left_out++;
				continue;
			}
			map_put(&search->tried, process->pid, NULL);
			adopt(search, process);
		}
	}
	map_free(&queued);
	vec_free(&queue);
}

unsigned descendants_adopt(struct prober *prober, struct inbox *inbox, const int *pidfds, size_t pidfd_count,
			   pid_t client_pid)
{
	struct search search = {.prober = prober, .client_pid = client_pid, .tried = MAP_OF(bool)};
	pid_list targets = {};

	for (size_t i = 0; i < pidfd_count; i++) {
		pid_t pid = proc_pid_of(pidfds[i]);

		if (pid > 0)
			vec_push(&targets, pid);
	}
	for (unsigned pass = 0; pass < MAX_PASSES && !search.left_out; pass++) {
		unsigned before = search.adopted;

		search_once(&search, &targets);
		if (search.adopted == before)
			break;
	}
	if (search.left_out)
		inbox_note(inbox, NOTE_WARNING, ZONE_PROCESS,
			   "the target had %u descendants, and -p takes %d: the other %u are not recorded. --comm, "
			   "--unit and "
			   "--cgroup have no such limit",
			   search.adopted + search.left_out, DESCENDANT_LIMIT, search.left_out);
	if (search.failed)
		inbox_note(inbox, NOTE_WARNING, ZONE_PROCESS, "%u of the descendants may not be recorded whole: %s",
			   search.failed, search.failure.text);
	map_free(&search.tried);
	vec_free(&targets);
	return search.adopted;
}
