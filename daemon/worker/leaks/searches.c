#include "daemon/worker/leaks/searches.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/log.h"
#include "lib/base/pids.h"

/* A process grows while its memory rises by this much in that time. */
#define RISE_BYTES (128 * KIB)
#define RISE_NS (10 * NS_PER_SEC)
#define RENEW_NS (30 * NS_PER_SEC)
#define MOST_PROCESSES 256
#define MOST_SEARCHES 4

struct reading {
	uint64_t time_ns, bytes;
};

struct watched_process {
	pid_t pid;
	struct reading mark; /* the lowest since it last rose */
	struct reading from; /* the growth is measured from here */
	uint64_t read_ns, renewed_ns;
	struct search *search;
};

/* 0 if the process is gone. */
static uint64_t anonymous_bytes(pid_t pid)
{
	_free_ char *path = xasprintf("/proc/%d/status", pid_in_proc(pid)), *status = NULL;
	size_t size;

	if (read_file_at(AT_FDCWD, path, MIB, &status, &size) < 0)
		return 0;
	return (proc_number(status, "RssAnon:") + proc_number(status, "VmSwap:")) * KIB;
}

static struct watched_process *find(struct searches *searches, pid_t pid, struct reading now)
{
	VEC_FOREACH(process, &searches->processes)
		if (process->pid == pid)
			return process;
	if (searches->processes.count == MOST_PROCESSES)
		return NULL;
	vec_push(&searches->processes, (struct watched_process){.pid = pid, .mark = now});
	return &searches->processes.items[searches->processes.count - 1];
}

static void begin(struct searches *searches, struct watched_process *process, uint64_t now_ns)
{
	unsigned count = 0;

	VEC_FOREACH(other, &searches->processes)
		count += other->search != NULL;
	if (count == MOST_SEARCHES)
		return;
	process->search = search_new(&searches->shared, process->pid);
	process->from = process->mark;
	process->renewed_ns = now_ns;
	log_debug("pid %d grows: %s", process->pid, process->search ? "searching for a leak" : "it cannot be read");
}

static void end(struct watched_process *process, struct reading now)
{
	if (process->search)
		log_debug("pid %d: the search for a leak ends", process->pid);
	search_free(TAKE(process->search, NULL));
	process->mark = now;
}

void searches_look(struct searches *searches, pid_t pid, uint64_t now_ns)
{
	struct reading now = {.time_ns = now_ns, .bytes = anonymous_bytes(pid)};
	struct watched_process *process = now.bytes ? find(searches, pid, now) : NULL;

	if (!process)
		return;
	process->read_ns = now_ns;
	if (process->search && search_is_stale(process->search))
		end(process, now);
	if (now.bytes >= process->mark.bytes + RISE_BYTES) {
		if (!process->search)
			begin(searches, process, now_ns);
		process->mark = now;
	} else if (now_ns > process->mark.time_ns + RISE_NS) {
		end(process, now);
	}
	process->mark.bytes = MIN(process->mark.bytes, now.bytes);
	if (process->search && now_ns > process->renewed_ns + RENEW_NS) {
		process->renewed_ns = now_ns;
		if (search_renew(process->search) < 0)
			end(process, now);
	}
	if (process->search)
		process->search->growth = (double)(now.bytes - MIN(process->from.bytes, now.bytes)) * NS_PER_SEC /
					  (double)MAX(now_ns - process->from.time_ns, 1);
}

struct search *searches_plan(struct searches *searches, uint64_t now_ns)
{
	for (size_t tries = 0; tries < searches->processes.count; tries++) {
		struct watched_process *process =
			&searches->processes.items[searches->turn++ % searches->processes.count];

		if (process->search && !process->search->is_resting && process->read_ns < now_ns)
			searches_look(searches, process->pid, now_ns);
		if (process->search && process->read_ns == now_ns && search_plan(process->search))
			return process->search;
	}
	return NULL;
}

void searches_tick(struct searches *searches, uint64_t now_ns)
{
	size_t kept = 0;

	VEC_FOREACH(process, &searches->processes) {
		if (now_ns > process->read_ns + RISE_NS) {
			search_free(process->search);
			continue;
		}
		if (process->search)
			followed_check(&process->search->followed, now_ns);
		searches->processes.items[kept++] = *process;
	}
	searches->processes.count = kept;
}

void searches_end(struct searches *searches)
{
	VEC_FOREACH(process, &searches->processes)
		search_free(process->search);
	vec_free(&searches->processes);
}
