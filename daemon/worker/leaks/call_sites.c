#include "daemon/worker/leaks/call_sites.h"

#include <math.h>

#define MOST_PATHS 512
/* In times the growth. A site that allocates less cannot matter, and one that allocates more must free most of it. */
#define LEAST_RATE 0.05
#define MOST_LIKELY_RATE 10
#define BLOCKS_OF_LIKELY 48
#define BLOCKS_OF_UNLIKELY 16
#define BLOCKS_OF_SHORT_LIVED 8
/* Most blocks of realloc are soon resized again, and the few that are not are what matters. */
#define BLOCKS_OF_RESIZING 400
#define MOST_BURSTS 24
/* A site can seem too rare because its thread was off the CPU. It gets so many bursts, once no other needs them. */
#define BURSTS_OF_RARE 3
#define LAST_TURN 1e9
/* To attach a burst costs the target as much as this many hits. */
#define HITS_IN_ATTACHING 20
/* A likely site gets this many times the share of another. */
#define PREFERENCE 4
/* Sites up to this many times as hot as the one that a burst is for are probed with it. */
#define COMPANY 3

struct call_sites call_sites_new(uint32_t *last_id)
{
	return (struct call_sites){.paths = MAP_OF(struct call_path),
				   .sites = MAP_OF(struct call_site),
				   .known = MAP_OF(bool),
				   .last_id = last_id};
}

void call_sites_free(struct call_sites *sites)
{
	map_free(&sites->paths);
	map_free(&sites->sites);
	map_free(&sites->known);
}

struct call_path *call_sites_path(struct call_sites *sites, const uint64_t frames[PATH_FRAMES])
{
	uint64_t key = 0;

	for (unsigned i = 0; i < PATH_FRAMES; i++)
		key = hash_mix(key, frames[i]);
	if (sites->paths.count >= MOST_PATHS)
		return map_get(&sites->paths, key);
	struct call_path *path = map_put(&sites->paths, key, NULL);

	memcpy(path->frames, frames, sizeof(path->frames));
	for (unsigned i = 0; i < PATH_FRAMES; i++)
		map_put(&sites->known, frames[i], NULL);
	return path;
}

bool call_sites_know(const struct call_sites *sites, uint64_t address)
{
	return map_get(&sites->known, address);
}

void call_path_count(struct call_path *path, uint64_t size)
{
	path->least_size = path->samples++ ? MIN(path->least_size, size) : size;
	path->bytes += size;
}

/* The outermost caller of wrappers at which another path parts from this one. */
static unsigned depth_of(const struct call_sites *sites, const struct call_path *path)
{
	unsigned depth = 0;

	while (depth < path->wrappers && !path->hit_ns[depth])
		depth++;
	MAP_FOREACH(struct call_path, other, &sites->paths) {
		unsigned shared = 0;

		while (shared <= path->wrappers && other->frames[shared] == path->frames[shared])
			shared++;
		if (shared <= path->wrappers && path->hit_ns[shared])
			depth = MAX(depth, shared);
	}
	return depth;
}

static void add_path(struct call_sites *sites, const struct call_path *path)
{
	unsigned depth = depth_of(sites, path);

	if (!path->hit_ns[depth])
		return;
	struct call_site *site = map_put(&sites->sites, path->frames[depth], NULL);

	site->id = site->id ?: ++*sites->last_id;
	site->address = path->frames[depth];
	site->least_size = site->samples ? MIN(site->least_size, path->least_size) : path->least_size;
	if (site->samples == 0 || path->samples > site->path.samples) {
		site->path = *path;
		site->depth = depth;
	}
	site->samples += path->samples;
	site->bytes += path->bytes;
	site->candidate_burst_ns = MAX(site->candidate_burst_ns, path->candidate_burst_ns);
}

/* A site that has proved to be in a wrapper is left with no samples. */
static void gather(struct call_sites *sites)
{
	MAP_FOREACH(struct call_site, site, &sites->sites)
		site->samples = site->bytes = 0;
	MAP_FOREACH(struct call_path, path, &sites->paths)
		add_path(sites, path);
}

static double calls_in_ns(const struct call_sites *sites, const struct call_site *site, unsigned more)
{
	return (double)(site->samples + site->calls + more) /
	       MAX(sites->surveyed_ns + site->candidate_burst_ns + site->length_ns, 1);
}

static double times_growth(const struct call_sites *sites, const struct call_site *site, double growth)
{
	return calls_in_ns(sites, site, 0) * NS_PER_SEC * (double)site->bytes / (double)site->samples / MAX(growth, 1);
}

static uint32_t blocks_wanted(const struct call_site *site)
{
	return call_site_resizes(site) ? BLOCKS_OF_RESIZING : BLOCKS_OF_LIKELY;
}

/* Sites get equal shares of the cost, so a rare one has more bursts. Lower comes first; INFINITY if it needs nothing.
 */
static double turn_of(const struct call_sites *sites, const struct call_site *site, double growth)
{
	double rate = site->samples ? times_growth(sites, site, growth) : 0;
	/* A site that was seen once or twice can be any amount rarer than it seems. */
	bool is_likely =
		rate <= MOST_LIKELY_RATE || call_site_resizes(site) || site->samples + site->calls <= UNSEEN_CALLS;

	if (rate < LEAST_RATE)
		return site->bursts < BURSTS_OF_RARE ? LAST_TURN : INFINITY;
	if (site->bursts >= MOST_BURSTS || site->blocks >= (is_likely ? blocks_wanted(site) : BLOCKS_OF_UNLIKELY))
		return INFINITY;
	double hits = MIN(calls_in_ns(sites, site, 0) * LONGEST_LOGGED_NS, BURST_LOG_CALLS);

	return (site->bursts + 1) * (HITS_IN_ATTACHING + hits) * (is_likely ? 1 : PREFERENCE);
}

static bool is_chosen(const struct site_choice *choice, const struct call_site *site)
{
	for (size_t i = 0; i < choice->count; i++)
		if (choice->sites[i] == site)
			return true;
	return false;
}

static bool is_short_lived(const struct call_site *site)
{
	return !call_site_resizes(site) && site->blocks >= BLOCKS_OF_SHORT_LIVED &&
	       2 * site->reused_blocks > site->blocks;
}

/* Sites that need no more samples come too: a block that one of them is handed has been freed by its last owner. */
static struct call_site *next_site(struct call_sites *sites, const struct site_choice *choice, double growth)
{
	double most_calls = choice->count ? COMPANY * calls_in_ns(sites, choice->sites[0], 0) : INFINITY;
	struct call_site *next = NULL;

	MAP_FOREACH(struct call_site, site, &sites->sites) {
		if (site->samples == 0 || is_short_lived(site) || is_chosen(choice, site) ||
		    calls_in_ns(sites, site, 0) > most_calls)
			continue;
		if (times_growth(sites, site, growth) < LEAST_RATE && (choice->count || site->bursts >= BURSTS_OF_RARE))
			continue;
		if (!next || turn_of(sites, site, growth) < turn_of(sites, next, growth))
			next = site;
	}
	return next && (choice->count || isfinite(turn_of(sites, next, growth))) ? next : NULL;
}

struct site_choice call_sites_choose(struct call_sites *sites, double growth)
{
	struct site_choice choice = {};

	gather(sites);
	for (struct call_site *site; choice.count < BURST_SITES && (site = next_site(sites, &choice, growth));) {
		choice.sites[choice.count++] = site;
		choice.density += calls_in_ns(sites, site, UNSEEN_CALLS) * site->path.hit_ns[site->depth] *
				  (call_site_resizes(site) ? 2 : 1);
	}
	choice.density /= 1 + choice.density;
	return choice;
}

bool call_site_wants_blocks(const struct call_site *site)
{
	return site->blocks < 2 * blocks_wanted(site);
}

void call_sites_renew(struct call_sites *sites)
{
	MAP_FOREACH(struct call_site, site, &sites->sites)
		site->bursts = site->blocks = site->reused_blocks = 0;
}
