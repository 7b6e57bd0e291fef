/* What each process held over the window, by the kernel's counters: the trend of each level, and an account of the
 * change in its resident memory. */
#pragma once

#include "cli/model/model.h"
#include "cli/model/trend.h"

enum gauge {
	GAUGE_MEMORY, /* anonymous, resident or swapped: pages of files are only being touched, and can be dropped */
	GAUGE_FILES,
	GAUGE_SHARED,
	GAUGE_SWAPPED,
	GAUGE_MAPPED,
	GAUGE_MAPPINGS,
	GAUGE_DESCRIPTORS,
	GAUGE_THREADS,
	GAUGE_COUNT,
};

enum account_part {
	PART_LIVE_HEAP,
	PART_FREE_HEAP,
	PART_HEAP, /* the allocator's, where live cannot be told from free */
	PART_MAPPINGS,
	PART_STACKS,
	PART_FILES,
	PART_SHARED,
	PART_SWAPPED, /* the parts above count what is swapped out too, so this takes it away again */
	PART_UNEXPLAINED,
	PART_COUNT,
};

/* The parts add up to the change. All but the unexplained one are measured. */
struct account {
	uint64_t first_bytes, last_bytes; /* resident */
	double bytes[PART_COUNT], per_second[PART_COUNT];
	double large_block_length; /* the change in what glibc has mapped for single blocks, resident or not */
	bool lacks_layout; /* the memory of some process changed, and the capture has fewer than two looks at it */
	bool lacks_free;   /* glibc's free chunks could not all be read */
	bool has_arenas;
};

struct footprint_reading {
	uint64_t time_ns;
	struct args_of_PROCESS_RESOURCES levels;
};

struct footprint {
	const struct process *process;
	uint32_t generation; /* only the last program that it ran counts */
	VEC(struct footprint_reading) readings;
	VEC(struct args_of_MEMORY_LAYOUT) layouts;
	/* After footprint_conclude */
	struct trend trends[GAUGE_COUNT];
	struct account account;
};

/* Takes a PROCESS_RESOURCES or MEMORY_LAYOUT of its process. All zeros is an empty footprint. */
void footprint_add(struct footprint *footprint, const struct process *process, const struct entry *entry);
/* It must have a reading. */
void footprint_conclude(struct footprint *footprint);
void footprint_free(struct footprint *footprint);

void account_add(struct account *sum, const struct account *more);
/* Moves up to this many bytes of one part's rise to another part. */
void account_move(struct account *account, enum account_part from, enum account_part to, double bytes);
/* The rise of the parts that are anonymous memory and that rose, without the unexplained one. */
double account_placed_bytes(const struct account *account);
