/* All that a capture says of the selected processes' growth: their levels, the account of their resident memory, the
 * stacks that made what stayed, and the limits ahead. report growth shows it, and the summary's rules judge it. */
#pragma once

#include "cli/model/footprint.h"
#include "cli/model/leaks.h"
#include "cli/model/origins.h"
#include "cli/report/report.h"

enum maker_kind {
	MAKER_HEAP,
	MAKER_MAPPINGS,
	MAKER_PAGES,
	MAKER_DESCRIPTORS,
	MAKER_THREADS,
	MAKER_KIND_COUNT,
};

/* What takes memory from the kernel and hands it out in pieces. */
struct memory_manager {
	const char *name;
	bool is_malloc;
	/* Of one that collects garbage: by what factor its heap may grow before it does; else 0. */
	unsigned headroom;
	bool grows_at_will; /* its heap may go on growing after a collection, with no more in use */
};

/* What one stack made of one kind and type, in all the processes. Amounts are bytes, or descriptors or threads. */
struct maker {
	enum maker_kind kind;
	uint32_t site, type;           /* the type is a growth_origin's */
	const struct process *process; /* that has most of it */
	double made, kept, per_second;
	double kept_early; /* of what it made in the first half of the time */
	double unjoined;
	uint64_t samples;
	bool is_exact;
	const struct memory_manager *manager; /* of mappings: what asked for them on the program's behalf, or NULL */
	const struct growth_origin *origin;   /* that process's; NULL for the heap */
	const struct leak *leak;              /* of the heap: the worst verdict */
	size_t rank;                          /* within its kind, from 0 */
};

/* A gauge, added up over the processes. */
struct growth_level {
	uint64_t first, last;
	double per_second;               /* of the processes in which it is growing */
	enum trend_shape shape;          /* of the process that has most to say */
	const struct footprint *fastest; /* NULL unless it is growing */
};

struct growth_limit {
	const char *object; /* the cgroup's path, or the process's name; NULL if no such limit is ahead */
	uint64_t used, limit;
	uint64_t in_ns;     /* until it is reached at this rate */
	uint64_t latest_ns; /* the same if the rest of the cgroup's memory is cache, which gives way */
};

struct growth_table {
	VEC(struct footprint) footprints; /* by the index of a process; see FOOTPRINTS_FOREACH */
	struct growth_level levels[GAUGE_COUNT];
	struct account account;
	size_t process_count;
	uint64_t span_ns;
	VEC(struct maker) makers; /* by kind, and then with those that keep most first */
	struct growth_limit memory_limit, descriptor_limit;
	const struct memory_manager *manager; /* of the process that grows fastest, unless that is glibc; or NULL */

	struct map thread_stacks; /* some stacks that each process was found in, by its index and theirs */
	struct origin_table *origins;
	struct leaks *leaks;
	struct model *model;
	bool is_concluded;
};

/* Each process that is selected, and was seen for some time. */
#define FOOTPRINTS_FOREACH(item, table)         \
	VEC_FOREACH(item, &(table)->footprints) \
		if ((item)->readings.count > 0)

/* Before the model's first entry. The reports of one pass share the table. */
void growth_table_want(struct report *report);
/* After model_finish. */
const struct growth_table *growth_table_of(const struct report *report);
void growth_table_free(struct growth_table *table);

/* NULL if the process has none. */
const struct footprint *growth_footprint(const struct growth_table *table, const struct process *process);
bool growth_is_rising(const struct growth_table *table, const struct process *process, enum gauge gauge);
/* A leak keeps some of what it made all along. What is only in use at the end was made lately. */
bool maker_is_steady(const struct maker *maker);
/* The level that it adds to. */
enum gauge maker_gauge(const struct maker *maker);
/* Whether it is mappings that the program asked for itself, and not an allocator's or threads' stacks. */
bool maker_is_own_mapping(const struct maker *maker);

/* growth_text.c. The caller frees each text. */

/* "4.1 MB", "100", or "0.4" for a count. */
struct formatted growth_amount(double amount, bool is_bytes);
/* "live heap blocks" */
const char *account_part_title(enum account_part part);
/* "96% in live heap blocks, 3% in thread stacks"; NULL if nothing rose that could be placed. */
char *account_text(const struct account *account);
/* "the limit of 1,024 descriptors would be reached in 6.2 s" */
char *growth_limit_text(const struct growth_table *table, const struct growth_limit *limit);
/* "/etc/app.conf", "tcp": what most of its descriptors or mappings refer to. */
char *maker_subject_text(const struct maker *maker);

/* managers.c */

/* The runtime in the stack, or else the allocator, or NULL. */
const struct memory_manager *manager_of_site(const struct report *report, uint32_t site);
/* Whether the stack is of its collector, at work on the whole heap or deciding its size. */
bool manager_collects_in(const struct memory_manager *manager, const struct report *report, uint32_t site);
/* Likewise for its compiler. */
bool manager_compiles_in(const struct memory_manager *manager, const struct report *report, uint32_t site);
/* The first known allocator that the text names, other than glibc's, or NULL. */
const struct memory_manager *manager_by_name(const char *names);
extern const struct memory_manager *const plain_malloc;
