/* A file's unwind table while it is built: ranges of code, each with its own rows. */
#pragma once

#include "daemon/worker/elf/unwind.h"
#include "lib/base/vec.h"

#define UNWIND_MAX_ROWS (16U << 20)

/* Code that one entry of the unwind information describes. */
struct unwind_range {
	uint32_t start, end;
	uint32_t first_row;
	uint32_t row_count : 30, has_handlers : 1;
	uint32_t is_filler : 1; /* made up by us, for code that the file does not describe */
};

struct unwind_ranges {
	VEC(struct unwind_range) all;
	VEC(struct unwind_row) rows;
};

/* Rows go to the range that was begun last, in order. */
bool unwind_ranges_begin(struct unwind_ranges *ranges, uint64_t start, uint64_t size, bool has_handlers);
void unwind_ranges_add_row(struct unwind_ranges *ranges, uint64_t address, unsigned rule);
/* By address, without overlaps. Of ranges that start together, the one that was read first stays. */
void unwind_ranges_sort(struct unwind_ranges *ranges);

/* The index of the first of `count` sorted ranges that ends after the address. */
size_t unwind_ranges_after(const struct unwind_ranges *ranges, size_t count, uint64_t address);
/* Begins a range for as much of the code as lies before the next of the `known` ones, which are sorted. */
bool unwind_ranges_begin_filler(struct unwind_ranges *ranges, size_t known, uint64_t start, uint64_t size);
/* The rule at an address, while the ranges are sorted and not yet flattened. */
unsigned unwind_ranges_rule_at(const struct unwind_ranges *ranges, uint64_t address);

/* Puts the rows in the order of their addresses, with a row for each hole. Fillers are no functions, so they go. */
void unwind_ranges_flatten(struct unwind_ranges *ranges);
