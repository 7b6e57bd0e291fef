/* A report's rows in the form that a fleet's store adds up. Each has a key that is the same on every host and in every
 * run, so it is made of names, and never of addresses or ids. Keys are stored: a change to one splits its row in two.
 */
#pragma once

#include "cli/report/report.h"

/* cli/fleet/kinds.c says what each is in each report. All are sums, but for `peak`. */
enum total_figure {
	TOTAL_VALUE,
	TOTAL_VARIANCE, /* of the value, from sampling */
	TOTAL_COUNT,
	TOTAL_EXTRA1,
	TOTAL_EXTRA2,
	TOTAL_PEAK,
	TOTAL_FIGURES,
};

enum total_text {
	TOTAL_KIND,
	TOTAL_NAME,
	TOTAL_OBJECT,
	TOTAL_SENTENCE,
	TOTAL_OTHER, /* the name of the process at the other end */
	TOTAL_TEXTS,
};

/* In the value of a row of growth, a descriptor or a thread counts as so many bytes, so that all rank together. */
#define GROWTH_BYTES_PER_OBJECT 1e6

struct total {
	uint64_t key;
	double figures[TOTAL_FIGURES];
	const char *texts[TOTAL_TEXTS]; /* raw; NULL for none */
	uint32_t site, other_site;
};

/* All zeros is an empty one. It owns its rows' texts. */
struct totals {
	VEC(struct total) rows;
	struct map index_by_key;
};

/* Rows with one key are added up, and the first one's texts and sites stand for all: so add the heaviest first. */
void totals_add(struct totals *totals, const struct total *total);
/* Sorts by value, and adds up all but the first `limit` rows into one. Nothing may be added afterwards. */
void totals_limit(struct totals *totals, size_t limit);
void totals_free(struct totals *totals);

/* Of the functions in user mode, without their lines. Nameless frames of libraries are left out, since their offsets
 * change with every update of the system. */
uint64_t total_key_of_site(const struct report *report, uint64_t key, uint32_t site);
/* Of a name without the numbers that differ between runs: addresses, inodes, pids and clients' ports. */
uint64_t total_key_of_object(uint64_t key, const char *name);
/* Gives a total the other end that most of the shares' time went to. */
void total_take_other_end(struct total *total, const share_list *shares);
const char *total_party_name(const struct party *party);
