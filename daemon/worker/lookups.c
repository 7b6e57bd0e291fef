#include "daemon/worker/lookups.h"

#include <bpf/bpf.h>
#include <time.h>

#include "daemon/worker/clock.h"
#include "lib/base/map.h"

#define MAX_QUESTIONS (MAX_WANTED_ENDS / END_KEY_COUNT)
/* Half of the 40 ms for which an ACK is delayed, so that a look falls into each such wait. */
#define LOOK_PERIOD_NS (20 * NS_PER_MS)
/* After a look that found no request open, the next comes so many times later. */
#define EMPTY_LOOK_FACTOR 2
#define SEARCH_PERIOD_NS (50 * NS_PER_MS)
/* A job's period is at least this many times its CPU time. */
#define PERIOD_PER_COST 200
/* What the stream spends on a connection that a look tells of. */
#define CONNECTION_COST_NS 500

typedef VEC(struct lookup) lookup_list;

struct lookups {
	struct kernel *kernel;
	int wanted_fd;
	pthread_t thread;
	bool running;
	unsigned seed;

	pthread_mutex_t lock; /* of what follows */
	pthread_cond_t stopped;
	bool stopping;
	lookup_list questions, answers;
	size_t taken; /* of the answers */
};

static void set_wanted(struct lookups *lookups, const lookup_list *questions, bool wanted)
{
	VEC_FOREACH(question, questions)
		for (const uint64_t *key = question->end_keys; key < question->end_keys + END_KEY_COUNT; key++) {
			if (*key && wanted)
				bpf_map_update_elem(lookups->wanted_fd, key, &(uint8_t){true}, BPF_ANY);
			else if (*key)
				bpf_map_delete_elem(lookups->wanted_fd, key);
		}
}

static int by_key_and_pid(const void *left, const void *right)
{
	const struct found_end *a = left, *b = right;

	return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->pid, b->pid);
}

/* `found` is sorted, and `first` has the index at which each key begins. */
static void answer(struct lookup *lookup, const struct found_end *found, size_t count, const struct map *first)
{
	for (enum end_key which = 0; which < END_KEY_COUNT && lookup->count == 0; which++) {
		uint64_t key = lookup->end_keys[which];
		const size_t *start = key ? map_get(first, key) : NULL;

		for (size_t i = start ? *start : count; i < count && found[i].key == key; i++) {
			if (found[i].pid == 0 || (i > *start && found[i].pid == found[i - 1].pid))
				continue;
			if (lookup->count++ < MAX_LISTED_ENDS)
				vec_push(&lookup->ends, found[i]);
			lookup->by_listener = which != END_PEER;
		}
	}
}

static void answer_all(lookup_list *questions, record_list *output)
{
	struct found_end *found = (struct found_end *)output->items;
	size_t count = output->count / sizeof(*found);
	struct map first = MAP_OF(size_t);

	qsort(found, count, sizeof(*found), by_key_and_pid);
	for (size_t i = count; i-- > 0;)
		*(size_t *)map_put(&first, found[i].key, NULL) = i;
	VEC_FOREACH(question, questions)
		answer(question, found, count, &first);
	map_free(&first);
}

/* One pass over all open files answers every question. Returns whether there were any. */
static bool search(struct lookups *lookups)
{
	record_list output = {};

	pthread_mutex_lock(&lookups->lock);
	lookup_list questions = TAKE(lookups->questions, (lookup_list){});

	pthread_mutex_unlock(&lookups->lock);
	if (questions.count == 0)
		return false;
	uint64_t time_ns = kernel_now_ns();

	set_wanted(lookups, &questions, true);
	int r = kernel_find_ends(lookups->kernel, &output);

	set_wanted(lookups, &questions, false);
	if (r == 0) {
		answer_all(&questions, &output);
		pthread_mutex_lock(&lookups->lock);
		VEC_FOREACH(question, &questions) {
			question->time_ns = time_ns;
			vec_push(&lookups->answers, *question);
		}
		pthread_mutex_unlock(&lookups->lock);
	}
	vec_free(&output);
	vec_free(&questions);
	return true;
}

/* Returns false once the thread is to end. */
static bool pause_for(struct lookups *lookups, uint64_t pause_ns)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + pause_ns;
	struct timespec until = {.tv_sec = (time_t)(until_ns / NS_PER_SEC), .tv_nsec = (long)(until_ns % NS_PER_SEC)};

	pthread_mutex_lock(&lookups->lock);
	while (!lookups->stopping &&
	       pthread_cond_clockwait(&lookups->stopped, &lookups->lock, CLOCK_MONOTONIC, &until) == 0)
		continue;
	bool goes_on = !lookups->stopping;

	pthread_mutex_unlock(&lookups->lock);
	return goes_on;
}

/* Returns the time until the next look. It varies, so that looks do not keep step with the target's own timers. */
static uint64_t look(struct lookups *lookups, uint64_t since_last_ns, uint64_t *usual_cost_ns)
{
	uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int told = kernel_look_at_connections(lookups->kernel, since_last_ns);
	uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns + (uint64_t)MAX(told, 0) * CONNECTION_COST_NS;

	*usual_cost_ns = (3 * *usual_cost_ns + cost_ns) / 4;
	uint64_t period_ns = MAX(LOOK_PERIOD_NS, *usual_cost_ns * PERIOD_PER_COST) * (told > 0 ? 1 : EMPTY_LOOK_FACTOR);

	return period_ns * (75 + rand_r(&lookups->seed) % 51) / 100;
}

static void *run(void *context)
{
	struct lookups *lookups = context;
	uint64_t looked_ns = kernel_now_ns(), look_due_ns = looked_ns, search_due_ns = 0, look_cost_ns = 0;

	pthread_setname_np(pthread_self(), "tracerd-lookups");
	do {
		uint64_t now_ns = kernel_now_ns();

		if (now_ns >= look_due_ns) {
			look_due_ns = now_ns + look(lookups, now_ns - looked_ns, &look_cost_ns);
			looked_ns = now_ns;
		}
		uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		if (now_ns >= search_due_ns && search(lookups))
			search_due_ns = now_ns + MAX(SEARCH_PERIOD_NS,
						     (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * PERIOD_PER_COST);
	} while (pause_for(lookups, MIN(look_due_ns - MIN(look_due_ns, kernel_now_ns()), SEARCH_PERIOD_NS)));
	return NULL;
}

int lookups_start(struct kernel *kernel, struct lookups **result)
{
	struct lookups *lookups = xcalloc(1, sizeof(*lookups));

	*lookups = (struct lookups){
		.kernel = kernel, .wanted_fd = kernel_map_fd(kernel, "wanted_ends"), .seed = kernel_now_ns()};
	int r = -pthread_create(&lookups->thread, NULL, run, lookups);

	if (r < 0) {
		free(lookups);
		return r;
	}
	lookups->running = true;
	*result = lookups;
	return 0;
}

static void stop(struct lookups *lookups)
{
	if (!lookups->running)
		return;
	pthread_mutex_lock(&lookups->lock);
	lookups->stopping = true;
	pthread_cond_signal(&lookups->stopped);
	pthread_mutex_unlock(&lookups->lock);
	pthread_join(lookups->thread, NULL);
	lookups->running = false;
}

void lookups_finish(struct lookups *lookups)
{
	stop(lookups);
	search(lookups);
}

void lookups_free(struct lookups *lookups)
{
	if (!lookups)
		return;
	stop(lookups);
	for (size_t i = lookups->taken; i < lookups->answers.count; i++)
		vec_free(&lookups->answers.items[i].ends);
	vec_free(&lookups->answers);
	vec_free(&lookups->questions);
	free(lookups);
}

bool lookups_ask(struct lookups *lookups, uint64_t resource_key, const uint64_t end_keys[END_KEY_COUNT])
{
	struct lookup question = {.resource_key = resource_key};

	memcpy(question.end_keys, end_keys, sizeof(question.end_keys));
	pthread_mutex_lock(&lookups->lock);
	bool has_room = lookups->questions.count < MAX_QUESTIONS;

	if (has_room)
		vec_push(&lookups->questions, question);
	pthread_mutex_unlock(&lookups->lock);
	return has_room;
}

bool lookups_take(struct lookups *lookups, uint64_t until_ns, struct lookup *answer)
{
	lookup_list *answers = &lookups->answers;

	pthread_mutex_lock(&lookups->lock);
	bool has_one = lookups->taken < answers->count && answers->items[lookups->taken].time_ns <= until_ns;

	if (has_one) {
		*answer = answers->items[lookups->taken++];
	} else if (lookups->taken > 0) {
		answers->count -= lookups->taken;
		memmove(answers->items, answers->items + lookups->taken, answers->count * sizeof(*answer));
		lookups->taken = 0;
	}
	pthread_mutex_unlock(&lookups->lock);
	return has_one;
}
