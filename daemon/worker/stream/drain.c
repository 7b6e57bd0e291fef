#include "daemon/worker/stream/drain.h"

#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/worker/clock.h"

#define PERIOD_MS 20
/* A target that has to be sampled may have no CPU to spare, and then each pass preempts it. */
#define SAMPLED_PERIOD_MS 60
#define CHUNK_BYTES (128 * KIB)
#define QUEUE_BYTES (8 * MIB)
/* Lifecycle records may fill the queue further, so that they get through a flood of others. */
#define QUEUE_LIFECYCLE_BYTES (16 * MIB)

struct drain {
	struct rings *rings;
	struct kernel *kernel;
	struct capture_state *state;
	struct inbox *inbox;
	struct prober *prober;
	int epoll_fd, wake_fd;
	pthread_t thread;
	atomic_bool released, stopping;
	uint64_t lost[LOSS_CAUSE_COUNT], skipped[ZONE_COUNT], last_pass_ns;

	pthread_mutex_t lock;
	pthread_cond_t queued;
	struct batch queue;
	bool has_batch, is_behind;
	uint64_t passes;
};

static void enqueue(struct drain *drain, record_list list)
{
	if (list.count == 0)
		return;
	pthread_mutex_lock(&drain->lock);
	vec_push(&drain->queue.lists, list);
	drain->queue.bytes += list.count;
	pthread_mutex_unlock(&drain->lock);
}

static bool has_room(struct drain *drain, size_t limit)
{
	pthread_mutex_lock(&drain->lock);
	bool room = drain->queue.bytes < limit;

	drain->is_behind |= !room;
	pthread_mutex_unlock(&drain->lock);
	return room;
}

/* With ZONE_PROCESS, the events may be of any zone. */
static void record_loss(struct drain *drain, uint64_t events, enum loss_cause cause, enum zone zone, uint64_t since_ns)
{
	struct record head = {.time_ns = since_ns,
			      .type = EV_DATA_LOSS,
			      .args = zone == ZONE_PROCESS ? EVENT_ARG_INDEX(DATA_LOSS, zone)
							   : EVENT_ARG_COUNT(DATA_LOSS)};
	union record_args args = {
		.DATA_LOSS = {.count = events, .cause = cause, .until = kernel_now_ns(), .zone = zone}};

	if (events && cause == LOSS_RING_FULL)
		prober_look_again(drain->prober);
	if (events)
		inbox_add(drain->inbox, head, &args, NULL);
}

static void record_losses(struct drain *drain)
{
	uint64_t since_ns = UINT64_MAX, lost[LOSS_CAUSE_COUNT] = {}, skipped[ZONE_COUNT] = {};
	unsigned count;
	volatile struct cpu_state *cpus = kernel_cpus(drain->kernel, &count);

	for (volatile struct cpu_state *cpu = cpus; cpu < cpus + count; cpu++) {
		if (cpu->lost_since_ns) {
			uint64_t first_ns = __atomic_exchange_n(&cpu->lost_since_ns, 0, __ATOMIC_SEQ_CST);

			since_ns = MIN(since_ns, first_ns);
		}
		for (unsigned cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
			lost[cause] += cpu->lost[cause];
		for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
			skipped[zone] += cpu->skipped[zone];
	}
	if (since_ns == UINT64_MAX)
		since_ns = drain->last_pass_ns;
	for (unsigned cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		record_loss(drain, lost[cause] - drain->lost[cause], cause, ZONE_PROCESS, since_ns);
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++)
		record_loss(drain, skipped[zone] - drain->skipped[zone], LOSS_RECURSION, zone, since_ns);
	memcpy(drain->lost, lost, sizeof(lost));
	memcpy(drain->skipped, skipped, sizeof(skipped));
}

static void take_lifecycle(struct drain *drain, bool all)
{
	struct ring *ring = &drain->rings->lifecycle;

	while (ring_can_take(ring) && (all || has_room(drain, QUEUE_LIFECYCLE_BYTES))) {
		record_list list = ring_take(ring, CHUNK_BYTES);

		RECORD_FOREACH(record, &list)
			prober_notify(drain->prober, record);
		enqueue(drain, list);
	}
}

/* Taking from the ring that is furthest behind lets the merge move on, however little room there is. */
static struct ring *oldest_shard(struct rings *rings)
{
	struct ring *oldest = NULL;

	for (struct ring *ring = rings->shards; ring < rings->shards + rings->count; ring++)
		if (ring_can_take(ring) && (!oldest || ring_head_ns(ring) < ring_head_ns(oldest)))
			oldest = ring;
	return oldest;
}

/* The smaller of `time_ns` and the time of the oldest record that is left in a ring. */
static uint64_t whole_until(const struct rings *rings, uint64_t time_ns)
{
	for (unsigned i = 0; i <= rings->count; i++) {
		uint64_t head_ns = ring_head_ns(i < rings->count ? &rings->shards[i] : &rings->lifecycle);

		time_ns = MIN(time_ns, head_ns);
	}
	return time_ns;
}

static void pass(struct drain *drain, bool last)
{
	struct rings *rings = drain->rings;
	bool released = drain->released;
	uint64_t now_ns = kernel_now_ns();
	record_list own = {};

	rings_begin_pass(rings);
	take_lifecycle(drain, last);
	for (struct ring *ring; (ring = oldest_shard(rings)) && (last || has_room(drain, QUEUE_BYTES));)
		enqueue(drain, ring_take(ring, CHUNK_BYTES));
	record_losses(drain);
	drain->last_pass_ns = now_ns;
	uint64_t held_ns = inbox_take(drain->inbox, &own);

	enqueue(drain, own);

	pthread_mutex_lock(&drain->lock);
	drain->queue.whole_ns = last ? UINT64_MAX : released ? whole_until(rings, MIN(now_ns, held_ns)) : 0;
	drain->has_batch = true;
	drain->passes++;
	pthread_cond_broadcast(&drain->queued);
	pthread_mutex_unlock(&drain->lock);
}

static int period_ms(const struct drain *drain)
{
	return capture_state_zones(drain->state).sampled ? SAMPLED_PERIOD_MS : PERIOD_MS;
}

static void *run(void *context)
{
	struct drain *drain = context;
	struct epoll_event events[3];

	pthread_setname_np(pthread_self(), "tracerd-drain");
	while (!drain->stopping) {
		pass(drain, false);
		epoll_wait(drain->epoll_fd, events, ARRAY_SIZE(events), period_ms(drain));
	}
	pass(drain, true);
	return NULL;
}

/* By edge: a busy ring is always readable, and is to wake us only at its fill mark. */
static int watch(struct drain *drain, int fd)
{
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};

	return epoll_ctl(drain->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int drain_start(struct rings *rings, struct kernel *kernel, struct capture_state *state, struct inbox *inbox,
		struct prober *prober, struct drain **result)
{
	struct drain *drain = xcalloc(1, sizeof(*drain));

	*drain = (struct drain){
		.rings = rings,
		.kernel = kernel,
		.state = state,
		.inbox = inbox,
		.prober = prober,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.wake_fd = eventfd(0, EFD_CLOEXEC),
	};
	int r = drain->epoll_fd < 0 || drain->wake_fd < 0 ? -errno : watch(drain, drain->wake_fd);

	if (r == 0)
		r = watch(drain, rings->lifecycle.fd);
	if (r == 0)
		r = watch(drain, rings->doorbell.fd);
	if (r == 0)
		r = -pthread_create(&drain->thread, NULL, run, drain);
	if (r < 0) {
		drain->stopping = true;
		drain_free(drain);
		return r;
	}
	*result = drain;
	return 0;
}

void drain_release(struct drain *drain)
{
	drain->released = true;
	eventfd_write(drain->wake_fd, 1);
}

struct batch drain_next(struct drain *drain)
{
	pthread_mutex_lock(&drain->lock);
	while (!drain->has_batch)
		pthread_cond_wait(&drain->queued, &drain->lock);
	struct batch batch = TAKE(drain->queue, (struct batch){});

	drain->has_batch = false;
	if (drain->is_behind)
		eventfd_write(drain->wake_fd, 1);
	drain->is_behind = false;
	pthread_mutex_unlock(&drain->lock);
	return batch;
}

void drain_flush(struct drain *drain)
{
	pthread_mutex_lock(&drain->lock);
	/* The pass in progress may have begun too early. */
	for (uint64_t enough = drain->passes + 2; drain->passes < enough;) {
		eventfd_write(drain->wake_fd, 1);
		pthread_cond_wait(&drain->queued, &drain->lock);
	}
	pthread_mutex_unlock(&drain->lock);
}

void drain_stop(struct drain *drain)
{
	if (atomic_exchange(&drain->stopping, true))
		return;
	eventfd_write(drain->wake_fd, 1);
	pthread_join(drain->thread, NULL);
}

void drain_free(struct drain *drain)
{
	if (!drain)
		return;
	drain_stop(drain);
	VEC_FOREACH(list, &drain->queue.lists)
		vec_free(list);
	vec_free(&drain->queue.lists);
	closep(&drain->epoll_fd);
	closep(&drain->wake_fd);
	free(drain);
}
