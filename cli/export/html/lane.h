/* One thread's time in bounded memory. Its longest stretches of each sort are kept one by one, as bars. The others are
 * added up in equal cells of time, so the bars and the cells together are all of it. */
#pragma once

#include "cli/export/html/activities.h"
#include "cli/export/html/state.h"

/* In the order of the digits of a cell. */
#define CELL_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

/* Equal cells of time that cover a window. */
struct grid {
	struct span window;
	uint64_t cell_ns;
	size_t cells;
};

struct grid grid_of(struct span window, size_t most_cells);
size_t grid_cell_at(const struct grid *grid, uint64_t time_ns);

static inline uint64_t grid_cell_begin_ns(const struct grid *grid, size_t cell)
{
	return grid->window.begin_ns + cell * grid->cell_ns;
}

struct bar {
	struct span span;
	enum page_state state;
	struct doing doing;
	uint32_t weight;
	bool is_hold;  /* of the lock in `doing`; it lies across the thread's other bars */
	bool is_exact; /* a hold from lock to unlock. Any other is seen only while the lock is waited for. */
	/* The other end for most of the time, or NULL; for how much; and what it mostly did. */
	const struct party *other;
	uint64_t other_ns;
	struct doing other_doing;
};

/* What all lanes have in common. All zeros but for the grid is a new one. */
struct lane_pool {
	struct grid grid;
	VEC(struct doing) doings; /* that cells refer to, from 1 */
	struct map doing_numbers;
};

void lane_pool_free(struct lane_pool *pool);

struct lane;

struct lane *lane_new(struct lane_pool *pool, size_t bars);
void lane_free(struct lane *lane);
/* Whether lane_add would keep it as a bar, so that its other end is worth finding. */
bool lane_would_keep(const struct lane *lane, const struct bar *bar);
void lane_add(struct lane *lane, const struct bar *bar);
void lane_add_sample(struct lane *lane, uint64_t time_ns, uint64_t period_ns, uint32_t stack);

/* The number of a thread's lane, from 1, or 0. */
typedef uint32_t lane_finder(const void *context, const struct thread *thread);
/* The keys `bars` and `cells`, as lane.js describes them. Nothing can be added afterwards. */
void lane_write(struct lane *lane, struct json *json, struct activities *activities, lane_finder *find,
		const void *context);
