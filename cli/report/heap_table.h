/* Allocations by stack, and double frees, as `report heap` gathers them. */
#pragma once

#include "cli/model/row_store.h"
#include "cli/report/report.h"

struct heap_site {
	uint32_t site;
	struct estimate allocated_bytes, count;
	/* The rest is of blocks, which bursts have none of. */
	uint64_t blocks, short_lived;
	uint64_t current_bytes, peak_bytes;
	struct estimate live_bytes;
	uint64_t live_blocks;
	uint64_t oldest_ns, newest_ns; /* of its live blocks */
};

struct double_free {
	const struct thread *thread;
	uint64_t address, time_ns, count;
	uint32_t site, first_site, allocation_site;
};

struct heap_table {
	struct report *report;
	struct row_store sites; /* if only findings are wanted, one stands for all */
	struct id_map numbers;  /* of the sites, plus one */
	struct heap_site total;
	uint64_t first_ns, last_ns; /* of all allocations */
	uint64_t older_frees, missed_frees, left_bytes, double_free_count;
	uint64_t unwatched_bytes, unwatched_blocks;
	bool has_baseline;
	VEC(struct double_free) double_frees;
};

/* In the report's `start`. `heap` is all zeros, and does not move. */
void heap_table_start(struct heap_table *heap, struct report *report);
void heap_table_free(struct heap_table *heap);
