/* The resources that threads have waited for, by key: their ids, names and other ends. Each is defined in a slice
 * before its first use there. There is a limit on their number, so keep a key, and a pointer only until the next
 * resources_see.
 */
#pragma once

#include "daemon/worker/lookups.h"
#include "daemon/worker/stream/resource_names.h"
#include "daemon/worker/stream/slicer.h"
#include "lib/base/map.h"

struct traced_resource {
	uint64_t id;
	struct resource_facts facts;
	struct resource_name name;
	uint64_t slice;      /* the last that has its definition */
	uint64_t use;        /* the number of its last use, of all resources' */
	uint64_t used_ns;    /* the time of that */
	uint32_t waiter_tid; /* the last thread to wait for it */

	bool asked, looked_up;
	uint64_t first_ns, next_lookup_ns;
	uint32_t end_count;
	VEC(struct found_end) ends;
};

struct resources {
	struct slicer *slicer;
	struct lookups *lookups; /* may be NULL */
	struct map by_key;       /* to pointers */
	uint64_t last_id, slice, uses;
};

void resources_init(struct resources *resources, struct slicer *slicer, struct lookups *lookups);
void resources_clear(struct resources *resources);

/* Finds or adds the resource. `record` is the one that the facts came with. */
struct traced_resource *resources_see(struct resources *resources, const struct resource_facts *facts,
				      const struct record *record);
/* NULL if it has been forgotten. */
struct traced_resource *resources_get(const struct resources *resources, uint64_t key);
/* The id for an entry that is about to be emitted, or 0 for NULL. */
uint64_t resources_use(struct resources *resources, struct traced_resource *resource);
/* It is being waited for: has its other ends looked up if that is due, or with `now`, in any case. */
void resources_refresh(struct resources *resources, struct traced_resource *resource, bool now);
/* Takes in the next answer that was found by that time, on the kernel's clock. Returns its resource in *answered, which
 * is NULL if that has been forgotten or nobody was found. */
bool resources_take_answer(struct resources *resources, uint64_t until_ns, struct traced_resource **answered,
			   uint64_t *found_ns);
/* Also forgets the children and the pipes that are long gone. */
void resources_begin_slice(struct resources *resources);
