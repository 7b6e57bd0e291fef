#include "daemon/worker/stream/peer_watch.h"

#include <time.h>

#define WINDOW_NS (250 * NS_PER_MS)
/* In percent of a window. The waits for all untraced processes must add up to the first, so that a pool of servers
 * counts too. The one that is waited for most is then taken, if it has the second. */
#define MOSTLY_PERCENT 40
#define LEAST_PERCENT 10
/* A process is busy if it has run for so much of a window. */
#define BUSY_PERCENT 25
/* A shorter wait may be one of a sample, whose weight comes only at its end. */
#define LONG_WAIT_NS (10 * NS_PER_MS)

enum need {
	NEED_NONE,
	NEED_INPUT, /* it reads from a pipe or the like, and the writer may be a slow producer or a client */
	NEED_CERTAIN,
};

struct awaited {
	uint64_t wait_ns;
	uint32_t waiter_pid;
	bool may_be_client; /* the only sign is that its own child reads from it */
	uint64_t cpu_ns;    /* for such a one, at the window's start; else 0 */
};

void peer_watch_init(struct peer_watch *watch, struct peers *peers, const struct wait_reasons *reasons)
{
	*watch = (struct peer_watch){.peers = peers, .reasons = reasons, .awaited = MAP_OF(struct awaited)};
}

void peer_watch_free(struct peer_watch *watch)
{
	map_free(&watch->awaited);
}

static enum need need_on_channel(const struct traced_reason *reason, uint32_t traits)
{
	if (reason->action == ACTION_WRITE || reason->action == ACTION_CONNECT || (reason->flags & WAIT_FOR_REPLY))
		return NEED_CERTAIN;
	if (reason->action != ACTION_READ || (reason->flags & WAIT_AMONG_OTHERS) ||
	    (traits & (RESOURCE_ACCEPTED | RESOURCE_LISTENING)))
		return NEED_NONE;
	return NEED_INPUT;
}

static enum need need_of(const struct peer_watch *watch, const struct traced_thread *thread)
{
	const struct traced_resource *resource = resources_get(&watch->reasons->resources, thread->reason.key);

	switch (resource ? resource->name.kind : RESOURCE_OTHER) {
	case RESOURCE_PIPE:
	case RESOURCE_UNIX:
	case RESOURCE_TCP:
		return need_on_channel(&thread->reason, resource->facts.traits);
	case RESOURCE_SHARED_FUTEX:
		return thread->reason.holder.pid ? NEED_CERTAIN : NEED_INPUT;
	case RESOURCE_SYSV_SEMAPHORE:
		return NEED_INPUT;
	case RESOURCE_FILE_LOCK:
	case RESOURCE_KERNEL_LOCK:
		return NEED_CERTAIN;
	default:
		return NEED_NONE;
	}
}

/* The part of the thread's wait that has not been counted yet. `waker_pid` stands in for an unknown other end. */
static struct peer_wait take_wait(const struct peer_watch *watch, struct traced_thread *thread, uint64_t until_ns,
				  uint32_t waker_pid)
{
	enum need need = need_of(watch, thread);
	uint64_t from_ns = MAX(thread->reason.since_ns, watch->window_ns);
	uint32_t pid = need == NEED_NONE ? 0 : wait_reasons_other_pid(watch->reasons, thread) ?: waker_pid;

	if (!pid || tracees_process(watch->reasons->tracees, pid))
		return (struct peer_wait){};
	return (struct peer_wait){.pid = pid,
				  .ns = until_ns - MIN(from_ns, until_ns),
				  .may_be_client = need == NEED_INPUT && pid == thread->process->parent};
}

static void count_wait(struct peer_watch *watch, const struct traced_thread *thread, struct peer_wait wait,
		       uint64_t weight)
{
	if (!wait.pid)
		return;
	struct awaited *awaited = map_put(&watch->awaited, wait.pid, NULL);

	awaited->may_be_client = wait.may_be_client && (awaited->may_be_client || !awaited->wait_ns);
	awaited->wait_ns += wait.ns * weight;
	awaited->waiter_pid = thread->process->pid;
}

void peer_watch_see(struct peer_watch *watch, struct traced_thread *thread, const struct entry *entry)
{
	if (!watch->peers)
		return;
	bool by_task = entry->type == EV_WAKEUP && entry->as.WAKEUP.context == WAKE_TASK;

	if ((entry->type == EV_WAKEUP || entry->type == EV_SWITCH_IN) && thread->reason.key)
		thread->peer_wait = take_wait(watch, thread, entry->time_ns, by_task ? entry->as.WAKEUP.waker_pid : 0);
	if (entry->type == EV_SWITCH_IN)
		count_wait(watch, thread, TAKE(thread->peer_wait, (struct peer_wait){}),
			   entry->as.SWITCH_IN.weight ?: 1);
}

/* 0 if it is gone. */
static uint64_t cpu_time_of(pid_t pid)
{
	clockid_t clock;
	struct timespec used;

	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
		return 0;
	return used.tv_sec * NS_PER_SEC + used.tv_nsec;
}

/* A parent that feeds its child is the child's client, unless it is busy making the input. What that takes two windows
 * to tell goes into `next`. */
static bool is_client(const struct awaited *awaited, uint64_t length_ns, struct map *next)
{
	if (!awaited->may_be_client)
		return false;
	uint64_t cpu_ns = cpu_time_of((pid_t)map_key(awaited));

	*(struct awaited *)map_put(next, map_key(awaited), NULL) = (struct awaited){.cpu_ns = cpu_ns};
	return !awaited->cpu_ns || cpu_ns < awaited->cpu_ns + length_ns * BUSY_PERCENT / 100;
}

static void end_window(struct peer_watch *watch, uint64_t length_ns)
{
	struct map next = MAP_OF(struct awaited);
	const struct awaited *most = NULL;
	uint64_t all_ns = 0;

	MAP_FOREACH(struct awaited, awaited, &watch->awaited) {
		if (is_client(awaited, length_ns, &next) || peers_has_tried(watch->peers, (pid_t)map_key(awaited)))
			continue;
		all_ns += awaited->wait_ns;
		if (!most || awaited->wait_ns > most->wait_ns)
			most = awaited;
	}
	if (most && all_ns >= length_ns * MOSTLY_PERCENT / 100 && most->wait_ns >= length_ns * LEAST_PERCENT / 100)
		peers_ask(watch->peers, (pid_t)map_key(most), (pid_t)most->waiter_pid);
	map_free(&watch->awaited);
	watch->awaited = next;
}

void peer_watch_tick(struct peer_watch *watch)
{
	uint64_t now_ns = watch->reasons->tracees->slicer->now_ns;

	if (!watch->peers || now_ns < watch->window_ns + WINDOW_NS)
		return;
	MAP_FOREACH(struct traced_thread *, thread, &watch->reasons->tracees->threads)
		if ((*thread)->reason.key && now_ns >= (*thread)->reason.since_ns + LONG_WAIT_NS)
			count_wait(watch, *thread, take_wait(watch, *thread, now_ns, 0), 1);
	end_window(watch, now_ns - watch->window_ns);
	watch->window_ns = now_ns;
}
