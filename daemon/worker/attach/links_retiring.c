/* To add or remove one probe, the kernel takes a lock that the whole machine shares, and visits every process that maps
 * the file. Two threads that do so for a hundred probes each hand that lock to each other a hundred times, and each
 * time one of them must be woken. That takes several times as long as one after the other, so here they take turns.
 *
 * A close first removes its probes, which keeps a CPU busy, and then sleeps for RCU grace periods, which is most of its
 * time. So each close has a thread of its own, and its turn is over when that thread sleeps. The best moment for a turn
 * is just after attaching: the new child is then busy with exec, and nobody waits for the lock. */
#include "daemon/worker/attach/links_retiring.h"

#include <fcntl.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

/* Each hit of a probe, in any process, passes every link that is still open. So attaching waits beyond this many. */
#define MAX_WAITING 12
/* But no longer than this, because it holds the lock that is also needed to take a live target's probes out. */
#define MAX_BACKLOG_WAIT_NS (250 * NS_PER_MS)
#define MAX_CLOSERS 128
/* A link waits this long for somebody to attach, and a closer for a link. */
#define LINK_PATIENCE_NS (20 * NS_PER_MS)
#define CLOSER_PATIENCE_NS NS_PER_SEC
#define LOOK_PERIOD_US 100
#define MAX_TURN_NS (100 * NS_PER_MS)

struct retired {
	int link_fd;
	bool takes_turn;
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t changed, summoned;
	VEC(struct retired) waiting;
	uint64_t due_ns; /* of CLOCK_MONOTONIC */
	size_t closers, idle, closing;
	bool has_next;   /* a closer has been summoned for the first that is waiting, and has not yet taken it */
	bool is_summons; /* and none has come so far */
	bool is_paused;
	int turn_stat_fd; /* the stat file of the closer that had the latest turn, while it closes; or -1 */
} retiring = {.lock = PTHREAD_MUTEX_INITIALIZER,
	      .changed = PTHREAD_COND_INITIALIZER,
	      .summoned = PTHREAD_COND_INITIALIZER,
	      .turn_stat_fd = -1};

/* All but the public functions are called under the lock. */
static int wait_until(pthread_cond_t *condition, uint64_t until_ns)
{
	struct timespec until = {.tv_sec = until_ns / NS_PER_SEC, .tv_nsec = until_ns % NS_PER_SEC};

	return pthread_cond_clockwait(condition, &retiring.lock, CLOCK_MONOTONIC, &until);
}

static bool is_runnable(int stat_fd)
{
	char text[64] = "";
	const char *name_end = pread(stat_fd, text, sizeof(text) - 1, 0) > 0 ? strrchr(text, ')') : NULL;

	return name_end && starts_with(name_end, ") R");
}

/* A closer also sleeps for a moment when it meets a fork. So once it has been seen at work, it must be seen asleep
 * twice in a row. A mistake here costs only time. */
static void await_end_of_turn(void)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + MAX_TURN_NS;

	for (int asleep = 1; retiring.turn_stat_fd >= 0;) {
		asleep = is_runnable(retiring.turn_stat_fd) ? 0 : asleep + 1;
		if (asleep == 2 || clock_ns(CLOCK_MONOTONIC) >= until_ns)
			break;
		pthread_mutex_unlock(&retiring.lock);
		usleep(LOOK_PERIOD_US);
		pthread_mutex_lock(&retiring.lock);
	}
	retiring.turn_stat_fd = -1;
}

static bool is_crowded(void)
{
	return retiring.waiting.count > MAX_WAITING;
}

static void await_turn(void)
{
	for (;;) {
		if (retiring.is_paused)
			pthread_cond_wait(&retiring.changed, &retiring.lock);
		else if (!is_crowded() && clock_ns(CLOCK_MONOTONIC) < retiring.due_ns)
			wait_until(&retiring.changed, retiring.due_ns);
		else if (retiring.waiting.items[0].takes_turn && retiring.turn_stat_fd >= 0)
			await_end_of_turn();
		else
			return;
	}
}

static struct retired take_first(void)
{
	struct retired first = retiring.waiting.items[0];

	vec_remove(&retiring.waiting, 0);
	if (retiring.waiting.count == MAX_WAITING)
		pthread_cond_broadcast(&retiring.changed);
	return first;
}

static void *run_closer(void *unused);

/* Sees to it that a closer will take the first link. If none can be started, one that is busy comes back for it. */
static void summon_closer(void)
{
	pthread_t thread;

	if (retiring.has_next || retiring.waiting.count == 0)
		return;
	retiring.has_next = retiring.is_summons = true;
	if (retiring.idle > 0) {
		pthread_cond_signal(&retiring.summoned);
	} else if (retiring.closers < MAX_CLOSERS && pthread_create(&thread, NULL, run_closer, NULL) == 0) {
		pthread_detach(thread);
		retiring.closers++;
	} else if (retiring.closers == 0) {
		while (retiring.waiting.count > 0)
			close(take_first().link_fd);
		retiring.has_next = retiring.is_summons = false;
	}
}

static bool await_summons(void)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + CLOSER_PATIENCE_NS;

	retiring.idle++;
	while (!retiring.is_summons && wait_until(&retiring.summoned, until_ns) == 0)
		;
	retiring.idle--;
	return TAKE(retiring.is_summons, false);
}

static void close_next(int stat_fd)
{
	await_turn();
	struct retired next = take_first();

	if (next.takes_turn)
		retiring.turn_stat_fd = stat_fd;
	retiring.closing++;
	retiring.has_next = false;
	summon_closer();
	pthread_mutex_unlock(&retiring.lock);
	close(next.link_fd);
	pthread_mutex_lock(&retiring.lock);
	if (retiring.turn_stat_fd == stat_fd)
		retiring.turn_stat_fd = -1;
	if (--retiring.closing == 0)
		pthread_cond_broadcast(&retiring.changed);
}

static void *run_closer(void *unused)
{
	_close_ int stat_fd = open("/proc/thread-self/stat", O_RDONLY | O_CLOEXEC);

	pthread_setname_np(pthread_self(), "tracerd-retire");
	pthread_mutex_lock(&retiring.lock);
	while (await_summons())
		close_next(stat_fd);
	retiring.closers--;
	pthread_mutex_unlock(&retiring.lock);
	return unused;
}

void links_retire(link_list *links, bool takes_turns)
{
	pthread_mutex_lock(&retiring.lock);
	if (retiring.waiting.count == 0)
		retiring.due_ns = clock_ns(CLOCK_MONOTONIC) + LINK_PATIENCE_NS;
	VEC_FOREACH(fd, links)
		vec_push(&retiring.waiting, (struct retired){.link_fd = *fd, .takes_turn = takes_turns});
	if (is_crowded())
		pthread_cond_broadcast(&retiring.changed);
	summon_closer();
	pthread_mutex_unlock(&retiring.lock);
	vec_free(links);
}

void links_pause_retiring(void)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + MAX_BACKLOG_WAIT_NS;

	pthread_mutex_lock(&retiring.lock);
	while (is_crowded() && wait_until(&retiring.changed, until_ns) == 0)
		continue;
	retiring.is_paused = true;
	await_end_of_turn();
	pthread_mutex_unlock(&retiring.lock);
}

void links_resume_retiring(void)
{
	pthread_mutex_lock(&retiring.lock);
	retiring.is_paused = false;
	retiring.due_ns = 0;
	pthread_cond_broadcast(&retiring.changed);
	pthread_mutex_unlock(&retiring.lock);
}

void links_finish_retiring(void)
{
	pthread_mutex_lock(&retiring.lock);
	retiring.due_ns = 0;
	pthread_cond_broadcast(&retiring.changed);
	while (retiring.waiting.count > 0 || retiring.closing > 0)
		pthread_cond_wait(&retiring.changed, &retiring.lock);
	pthread_mutex_unlock(&retiring.lock);
}
