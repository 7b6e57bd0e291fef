#include "cli/model/shares.h"

#define EVERY_KEY (SHARE_OTHER | SHARE_WAKE_STACK | SHARE_DOING | SHARE_ROOT)
#define MOST_SHARES 40000

/* Of indexes, not of pointers, so that the order of equal shares is the same in every run. */
static uint64_t thread_hash(uint64_t hash, const struct thread *thread)
{
	return hash_mix(hash, thread ? thread->index + 1 : 0);
}

static uint64_t party_hash(uint64_t hash, const struct party *party)
{
	return party ? hash_mix(thread_hash(hash, party->thread), (uint64_t)party->pid << 32 | party->tid) : hash;
}

static uint64_t share_hash(const struct share *share, unsigned keys)
{
	bool by_thread = !(keys & SHARE_ANY_THREAD);
	uint64_t hash = hash_mix(0, keys & SHARE_WAKE_STACK ? share->wake_stack : 0);

	if (keys & SHARE_OTHER)
		hash = party_hash(hash, share->other);
	if (keys & SHARE_DOING)
		hash = doing_hash(thread_hash(hash, by_thread ? share->doing.thread : NULL), &share->doing);
	if (keys & SHARE_ROOT) {
		hash = doing_hash(thread_hash(hash, by_thread ? share->root.thread : NULL), &share->root);
		hash = party_hash(hash, share->root_other);
	}
	return hash;
}

static void add_under(struct map *items, uint64_t key, const struct share *share)
{
	bool added;

	items->value_size = sizeof(struct share);
	struct share *sum = map_put(items, key, &added);

	if (added) {
		*sum = *share;
		return;
	}
	sum->ns += share->ns;
	sum->samples += share->samples;
	sum->claimed_ns += share->claimed_ns;
}

static void add_whole(struct map *items, const struct share *share)
{
	add_under(items, thread_hash(share_hash(share, EVERY_KEY), share->claimed_from), share);
}

static int compare_sizes(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint64_t median_size(const struct map *items)
{
	_free_ uint64_t *sizes = xcalloc(items->count, sizeof(*sizes));
	size_t count = 0;

	MAP_FOREACH(struct share, share, items)
		sizes[count++] = share->ns + share->claimed_ns;
	qsort(sizes, count, sizeof(*sizes), compare_sizes);
	return sizes[count / 2];
}

/* A share that keeps coming back soon outgrows the median, so the large ones keep their labels whenever they begin. */
static void thin(struct shares *shares, bool drops_stacks)
{
	_cleanup_(map_free) struct map old = TAKE(shares->items, (struct map){0});
	uint64_t median_ns = median_size(&old);

	MAP_FOREACH(struct share, share, &old) {
		bool is_small = share->ns + share->claimed_ns <= median_ns;

		if (is_small && (share->doing.cause.object || share->root.cause.object || drops_stacks)) {
			share->doing.cause.object = share->root.cause.object = NULL;
			shares->is_thinned = true;
		}
		if (is_small && drops_stacks)
			share->wake_stack = share->doing.stack = share->root.stack = 0;
		add_whole(&shares->items, share);
	}
}

void shares_thin_locks(struct shares *shares, size_t limit)
{
	size_t with_lock = 0;

	if (shares->items.count <= limit)
		return;
	MAP_FOREACH(struct share, share, &shares->items)
		with_lock += share->doing.cause.object || share->root.cause.object;
	if (with_lock > limit)
		thin(shares, false);
}

void shares_add(struct shares *shares, const struct share *share)
{
	add_whole(&shares->items, share);
	if (shares->items.count < MAX(shares->next_thinning, MOST_SHARES))
		return;
	shares_thin_locks(shares, MOST_SHARES / 4);
	if (shares->items.count > MOST_SHARES * 3 / 4)
		thin(shares, true);
	/* Many threads make many shares, and those cannot be merged. */
	shares->next_thinning = shares->items.count * 5 / 4;
}

void shares_add_all(struct shares *shares, const struct shares *from, double factor)
{
	MAP_FOREACH(struct share, item, &from->items) {
		struct share share = *item;

		share.ns = (uint64_t)((double)share.ns * factor);
		share.claimed_ns = (uint64_t)((double)share.claimed_ns * factor);
		shares_add(shares, &share);
	}
	shares->estimated |= from->estimated;
	shares->is_thinned |= from->is_thinned;
}

void shares_free(struct shares *shares)
{
	map_free(&shares->items);
	*shares = (struct shares){0};
}

static int longest_first(const void *a, const void *b)
{
	const struct share *x = a, *y = b;

	if (x->ns != y->ns)
		return COMPARE(y->ns, x->ns);
	return COMPARE(share_hash(x, EVERY_KEY), share_hash(y, EVERY_KEY));
}

static share_list sorted(struct map *items)
{
	share_list list = {0};

	MAP_FOREACH(struct share, share, items)
		if (share->ns > 0)
			vec_push(&list, *share);
	map_free(items);
	vec_sort(&list, longest_first);
	return list;
}

/* One thread's time that has no stack yet, and the claims on it. */
struct pool {
	uint64_t running_ns, unknown_ns;
	uint64_t by_samples_ns, by_waits_ns;
};

static struct pool *pool_of(struct map *pools, const struct share *share)
{
	const struct thread *thread = share->claimed_from ?: share->root.thread;

	return map_put(pools, thread_hash(share_hash(share, SHARE_OTHER | SHARE_WAKE_STACK), thread), NULL);
}

static bool is_sample(const struct share *share)
{
	return share->claimed_from == share->root.thread && share->root.class == WAIT_NONE && share->samples > 0;
}

static void fill_pool(struct pool *pool, const struct share *share)
{
	if (share->claimed_from && is_sample(share))
		pool->by_samples_ns += share->claimed_ns;
	else if (share->claimed_from)
		pool->by_waits_ns += share->claimed_ns;
	else if (share->root.cause.activity == ACTIVITY_RUNNING)
		pool->running_ns += share->ns;
	else if (share->root.cause.activity == ACTIVITY_UNKNOWN)
		pool->unknown_ns += share->ns;
}

static uint64_t part_of(uint64_t ns, uint64_t part, uint64_t whole)
{
	return whole ? (uint64_t)((__uint128_t)ns * part / whole) : 0;
}

/* Samples share all the time in which the thread is known to have run. Where its state is unknown, each sample and each
 * sampled wait gets what it stands for, or less in proportion if that is more than there is. */
static uint64_t settled_ns(const struct pool *pool, const struct share *share)
{
	uint64_t beyond_running_ns = pool->by_samples_ns - MIN(pool->by_samples_ns, pool->running_ns);
	uint64_t claimed_ns = beyond_running_ns + pool->by_waits_ns;
	uint64_t granted_ns = MIN(claimed_ns, pool->unknown_ns);
	uint64_t to_samples_ns = part_of(granted_ns, beyond_running_ns, claimed_ns);

	if (share->claimed_from && is_sample(share))
		return part_of(pool->running_ns + to_samples_ns, share->claimed_ns, pool->by_samples_ns);
	if (share->claimed_from)
		return part_of(granted_ns - to_samples_ns, share->claimed_ns, pool->by_waits_ns);
	if (share->root.cause.activity == ACTIVITY_RUNNING && pool->by_samples_ns > 0)
		return 0;
	if (share->root.cause.activity == ACTIVITY_UNKNOWN)
		return share->ns - part_of(granted_ns, share->ns, pool->unknown_ns);
	return share->ns;
}

share_list shares_settle(const struct shares *shares)
{
	_cleanup_(map_free) struct map pools = MAP_OF(struct pool);
	struct map settled = {0};

	MAP_FOREACH(struct share, share, &shares->items)
		fill_pool(pool_of(&pools, share), share);
	MAP_FOREACH(struct share, item, &shares->items) {
		struct share share = *item;

		share.ns = settled_ns(pool_of(&pools, item), item);
		share.claimed_ns = 0;
		share.claimed_from = NULL;
		add_under(&settled, share_hash(&share, EVERY_KEY), &share);
	}
	return sorted(&settled);
}

share_list share_list_by(const share_list *list, unsigned keys)
{
	struct map merged = {0};

	VEC_FOREACH(share, list)
		add_under(&merged, share_hash(share, keys), share);
	return sorted(&merged);
}

void share_list_free(share_list *list)
{
	vec_free(list);
}
