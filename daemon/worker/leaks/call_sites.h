/* The places from which a process allocates, and which of them to probe next. It makes no system call.
 *
 * A site is where a call of the allocator returns to. If the function there is a wrapper, which passes the block on to
 * several callers, each of those callers is a site in its place. So a rare caller can be probed without the hot ones.
 */
#pragma once

#include "bpf/abi/records.h"
#include "lib/base/map.h"
#include "lib/base/vec.h"

#define BURST_SITES 16
/* A site that was seen n times may well have deserved so many more. */
#define UNSEEN_CALLS 2

/* The function of the allocator that is called. */
struct allocator_entry {
	uint64_t address;     /* in it; 0 if it is known only by its name */
	uint16_t type;        /* of its BEFORE event */
	uint8_t size_operand; /* enum call_operand */
	bool has_chunks;      /* it is glibc's */
};

/* The innermost frames of some allocations that bursts have seen. */
struct call_path {
	uint64_t frames[PATH_FRAMES];       /* 0 past the last */
	uint8_t wrappers;                   /* so many of the first are in functions that pass the block on */
	uint32_t hit_ns[PATH_FRAMES];       /* what a probe on each costs; 0 if it cannot have one */
	uint8_t size_operands[PATH_FRAMES]; /* enum call_operand: where each call has the size, if that is known */
	struct allocator_entry entry;
	uint64_t samples, bytes, least_size;
	double candidate_burst_ns; /* the process's own time in the burst of candidates that found it */
};

struct call_site {
	uint32_t id;
	uint64_t address;
	/* From the paths. */
	struct call_path path; /* the most common one through it */
	uint8_t depth;         /* its place in that path */
	uint64_t samples, bytes, least_size;
	double candidate_burst_ns;
	/* From its own probes. */
	uint64_t calls;
	double length_ns;
	uint32_t bursts, blocks; /* since call_sites_renew */
	uint32_t reused_blocks;  /* those of them that were handed out again within their burst */
};

struct call_sites {
	struct map paths, sites;
	struct map known;   /* every frame of the paths */
	double surveyed_ns; /* the process's own time that the paths are from */
	uint32_t *last_id;
};

struct site_choice {
	struct call_site *sites[BURST_SITES]; /* they hold until the next choice */
	size_t count;
	double density; /* the part of the time that their probes may take */
};

/* `last_id` numbers the sites of all processes. */
struct call_sites call_sites_new(uint32_t *last_id);
void call_sites_free(struct call_sites *sites);
/* The path with these frames. If it has no samples yet, the caller describes it. NULL if there are too many. */
struct call_path *call_sites_path(struct call_sites *sites, const uint64_t frames[PATH_FRAMES]);
void call_path_count(struct call_path *path, uint64_t size);
/* Whether a call that returns there has been seen. */
bool call_sites_know(const struct call_sites *sites, uint64_t address);
/* Chooses the site that most needs samples, and those that are no hotter. None if all have enough. `growth` is in bytes
 * a second. */
struct site_choice call_sites_choose(struct call_sites *sites, double growth);
static inline bool call_site_resizes(const struct call_site *site)
{
	return site->path.entry.type == EV_BEFORE_REALLOC;
}

/* A site that is probed for the sake of another has its blocks followed too, up to a point. */
bool call_site_wants_blocks(const struct call_site *site);
/* Every site needs samples again. */
void call_sites_renew(struct call_sites *sites);
