#include "daemon/worker/leaks/search.h"

#include <unistd.h>

#include "proto/events.h"

/* Of one site in one burst. Blocks from many moments say more than many blocks from one. */
#define MOST_FOLLOWED 8
#define MOST_FOLLOWED_RESIZED 64
/* Until surveys have seen so many calls, or there have been so many, a site that they have missed may still be hot. */
#define FIRST_SURVEYED_CALLS 200
#define FIRST_SURVEYS 3
/* No address space has room for a larger one. */
#define MOST_BLOCK_BYTES (1ULL << 47)

struct search *search_new(struct search_shared *shared, pid_t pid)
{
	int dir_fd = proc_open(pid, NULL);

	if (dir_fd < 0)
		return NULL;
	struct search *search = xcalloc(1, sizeof(*search));

	search->shared = shared;
	search->pid = pid;
	search->returns = returns_new(shared->files, dir_fd);
	search->sites = call_sites_new(&shared->last_site);
	if (followed_open(&search->followed, dir_fd, pid, shared->inbox) == 0 && search_renew(search) == 0)
		return search;
	search_free(search);
	return NULL;
}

void search_free(struct search *search)
{
	if (!search)
		return;
	file_probes_free(&search->probes);
	followed_close(&search->followed);
	old_pages_free(&search->old_pages);
	candidates_free(&search->candidates);
	call_sites_free(&search->sites);
	returns_free(&search->returns);
	close(search->returns.dir_fd);
	free(search);
}

int search_renew(struct search *search)
{
	if (!returns_refresh(&search->returns))
		return -ESTALE;
	call_sites_renew(&search->sites);
	candidates_renew(&search->candidates);
	memset(search->bursts, 0, sizeof(search->bursts));
	search->is_resting = false;
	return old_pages_read(&search->old_pages, search->returns.dir_fd, search->shared->limit_ppm);
}

/* An open pagemap stays with its address space, and is empty once that is gone. */
bool search_is_stale(const struct search *search)
{
	uint64_t entry;

	return pread(search->followed.pages.map_fd, &entry, sizeof(entry), 0) == 0;
}

static size_t logged_count(const struct burst_log *log)
{
	return MIN(log->count, BURST_LOG_CALLS);
}

static unsigned frame_count(const struct logged_call *call)
{
	return MIN(call->frame_count, LOGGED_FRAMES);
}

/* `seen` has the frames and the entry. */
static void add_call(struct search *search, const struct call_path *seen, uint64_t size)
{
	struct call_path *path = size < MOST_BLOCK_BYTES ? call_sites_path(&search->sites, seen->frames) : NULL;

	if (!path)
		return;
	if (path->samples == 0) {
		path->entry = seen->entry;
		path->candidate_burst_ns = seen->candidate_burst_ns;
		returns_describe(&search->returns, path, &search->shared->costs);
		candidates_add(&search->candidates, &search->returns, path);
	}
	call_path_count(path, size);
}

static void add_survey(struct search *search, const struct burst_log *log, double progress_ns)
{
	search->sites.surveyed_ns += progress_ns;
	search->surveyed_calls += logged_count(log);
	for (const struct logged_call *call = log->calls; call < log->calls + logged_count(log); call++) {
		struct call_path seen = {.entry = {.address = call->address,
						   .type = call->site >> ENTRY_TYPE_SHIFT,
						   .size_operand = call->site % (1 << ENTRY_TYPE_SHIFT)}};

		memcpy(seen.frames, call->frames, MIN(frame_count(call), PATH_FRAMES) * sizeof(*seen.frames));
		if (frame_count(call) > 0)
			add_call(search, &seen, call->size);
	}
}

static void add_candidates_seen(struct search *search, const struct burst_log *log, double progress_ns)
{
	for (const struct logged_call *call = log->calls; call < log->calls + logged_count(log); call++) {
		struct call_path seen = {.candidate_burst_ns = progress_ns};

		if (!call->address && frame_count(call) > 0 && candidates_trace(&search->candidates, call, &seen))
			add_call(search, &seen, call->size);
	}
}

/* The blocks of one realloc differ too much in size for an average to do. */
static void plan_following(struct search *search)
{
	search->choice = call_sites_choose(&search->sites, search->growth);
	search->density = search->choice.density;
	for (size_t i = 0; i < search->choice.count; i++) {
		const struct call_site *site = search->choice.sites[i];

		returns_probe_block(&search->returns, site->address, i, &search->probes);
		if (call_site_resizes(site))
			returns_probe_call(&search->returns, site->address, site->path.size_operands[site->depth], i,
					   &search->probes);
	}
}

static bool plan_step(struct search *search)
{
	static const uint32_t most_bursts[] = {[SEARCH_SURVEY] = 16, [SEARCH_CANDIDATES] = 24, [SEARCH_FOLLOW] = 48};

	if (search->bursts[search->step] >= most_bursts[search->step])
		return false;
	if (search->step == SEARCH_SURVEY)
		return true;
	if (search->surveyed_calls < FIRST_SURVEYED_CALLS && search->bursts[SEARCH_SURVEY] < FIRST_SURVEYS)
		return false;
	if (search->step == SEARCH_CANDIDATES) {
		candidates_plan(&search->candidates, &search->returns, &search->sites, &search->probes);
		search->density = MIN(UNSEEN_CALLS * returns_hit_ns(&search->shared->costs, true) /
					      MAX(search->sites.surveyed_ns, 1),
				      1);
	} else if (!followed_is_full(&search->followed)) {
		plan_following(search);
	}
	return search->probes.count > 0;
}

/* A burst counts once it is planned, so one that can never be attached is given up. */
bool search_plan(struct search *search)
{
	static const enum search_step turns[] = {SEARCH_SURVEY, SEARCH_CANDIDATES, SEARCH_FOLLOW,
						 SEARCH_FOLLOW, SEARCH_FOLLOW,     SEARCH_FOLLOW};

	for (size_t tries = 0; tries < ARRAY_SIZE(turns) && !search->is_resting; tries++) {
		file_probes_free(&search->probes);
		search->step = turns[search->turn++ % ARRAY_SIZE(turns)];
		if (plan_step(search)) {
			search->bursts[search->step]++;
			return true;
		}
	}
	search->is_resting = true;
	return false;
}

/* The frames begin with the wrappers that have returned already, and with the call in place of the probe. */
static void announce_block(struct search *search, const struct logged_call *call, const union record_args *args)
{
	const struct call_site *site = search->choice.sites[call->site];
	uint64_t frames[PATH_FRAMES + LOGGED_FRAMES];
	struct record head = {.pid = search->pid,
			      .type = EV_FOLLOWED_BLOCK,
			      .args = EVENT_ARG_COUNT(FOLLOWED_BLOCK),
			      .frames = site->depth + frame_count(call),
			      .marks = call->marks & (RECORD_STACK | RECORD_INCOMPLETE)};

	memcpy(frames + site->depth, call->frames, frame_count(call) * sizeof(*frames));
	memcpy(frames, site->path.frames, (site->depth + 1UL) * sizeof(*frames));
	inbox_add_with_frames(search->shared->inbox, head, args, frames);
}

/* From the probe before the call, or 0. */
static uint64_t size_asked_for(const struct burst_log *log, const struct logged_call *block)
{
	for (const struct logged_call *call = block; call-- > log->calls;)
		if (call->tid == block->tid && call->site == block->site)
			return call->address || call->size >= MOST_BLOCK_BYTES ? 0 : call->size;
	return 0;
}

static void follow(struct search *search, const struct logged_call *call, uint64_t size, bool is_reused,
		   uint64_t now_ns)
{
	struct call_site *site = search->choice.sites[call->site];
	struct new_block block = {.id = ++search->shared->last_block,
				  .address = call->address,
				  .time_ns = now_ns,
				  .least_size = size ?: site->least_size,
				  .is_chunk = site->path.entry.has_chunks,
				  .is_reused = is_reused};
	uint64_t chunk_bytes = followed_add(&search->followed, &block);

	site->blocks++;
	site->reused_blocks += is_reused;
	announce_block(search, call,
		       &(union record_args){.FOLLOWED_BLOCK = {
						    .pid = search->pid,
						    .site = site->id,
						    .block = block.id,
						    .address = call->address,
						    .size = size ?: chunk_bytes ?: site->bytes / site->samples,
						    .is_new = !old_pages_hold(&search->old_pages, call->address),
					    }});
}

/* One allocation can pass two probes, if one is in a function that the other's has called. */
static bool is_same_allocation(const struct search *search, const struct logged_call *inner,
			       const struct logged_call *outer)
{
	const struct call_site *site = search->choice.sites[outer->site];

	for (unsigned i = 1; i <= site->depth && i < frame_count(inner); i++)
		if (inner->tid == outer->tid && inner->frames[i] == site->address)
			return true;
	return false;
}

enum sequel {
	SEQUEL_NONE,   /* its thread did nothing more, and may not even have filled the block in */
	SEQUEL_OTHERS, /* it went on to other blocks */
	SEQUEL_REUSED,
	SEQUEL_REPEATED, /* by an outer probe */
};

static bool is_block(const struct search *search, const struct logged_call *call)
{
	return call->site < search->choice.count && frame_count(call) > 0 && call->address &&
	       call->address % sizeof(uint64_t) == 0;
}

static enum sequel sequel_of(const struct search *search, const struct burst_log *log, const struct logged_call *call)
{
	enum sequel sequel = SEQUEL_NONE;

	for (const struct logged_call *later = call + 1; later < log->calls + logged_count(log); later++) {
		if (is_block(search, later) && later->address == call->address)
			return is_same_allocation(search, call, later) ? SEQUEL_REPEATED : SEQUEL_REUSED;
		if (later->tid == call->tid)
			sequel = SEQUEL_OTHERS;
	}
	return sequel;
}

/* Takes blocks from all through the burst. Of a thread that resizes a block again and again, the last is the one that
 * may stay. */
static void follow_site(struct search *search, const struct burst_log *log, size_t index, uint64_t now_ns)
{
	const struct logged_call *calls[BURST_LOG_CALLS];
	enum sequel sequels[BURST_LOG_CALLS];
	bool resizes = call_site_resizes(search->choice.sites[index]);
	size_t count = 0;

	for (const struct logged_call *call = log->calls; call < log->calls + logged_count(log); call++) {
		if (!is_block(search, call) || call->site != index)
			continue;
		calls[count] = call;
		sequels[count] = sequel_of(search, log, call);
		if (sequels[count] != SEQUEL_REPEATED && (sequels[count] != SEQUEL_NONE || count == 0 || resizes))
			count++;
	}
	size_t wanted = MIN(count, resizes ? MOST_FOLLOWED_RESIZED : MOST_FOLLOWED);

	for (size_t i = 0; i < wanted; i++) {
		size_t first = i * count / wanted, at = first + arc4random_uniform((i + 1) * count / wanted - first);

		follow(search, calls[at], size_asked_for(log, calls[at]), sequels[at] == SEQUEL_REUSED, now_ns);
	}
}

static void add_blocks(struct search *search, const struct burst_log *log, double progress_ns, uint64_t now_ns)
{
	uint32_t calls[BURST_SITES] = {};

	for (const struct logged_call *call = log->calls; call < log->calls + logged_count(log); call++) {
		if (!is_block(search, call))
			continue;
		calls[call->site]++;
		followed_reuse(&search->followed, call->address, now_ns);
	}
	for (size_t i = 0; i < search->choice.count; i++) {
		struct call_site *site = search->choice.sites[i];

		site->bursts++;
		site->calls += calls[i];
		site->length_ns += progress_ns;
		INBOX_ADD_EVENT(search->shared->inbox, FOLLOWED_SITE, NULL, .pid = search->pid, .site = site->id,
				.calls = calls[i], .length = (uint64_t)progress_ns, .growth = (uint64_t)search->growth,
				.resizes = call_site_resizes(site));
		if (call_site_wants_blocks(site))
			follow_site(search, log, i, now_ns);
	}
}

void search_add_burst(struct search *search, const struct burst_log *log, double progress_ns, uint64_t now_ns)
{
	if (search->step == SEARCH_SURVEY)
		add_survey(search, log, progress_ns);
	else if (search->step == SEARCH_CANDIDATES)
		add_candidates_seen(search, log, progress_ns);
	else
		add_blocks(search, log, progress_ns, now_ns);
}

const char *search_step_name(enum search_step step)
{
	static const char *const names[] = {[SEARCH_SURVEY] = "surveying",
					    [SEARCH_CANDIDATES] = "probing candidates",
					    [SEARCH_FOLLOW] = "following"};

	return names[step];
}
