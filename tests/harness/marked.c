#include "tests/harness/marked.h"

#include <inttypes.h>

#include "lib/base/map.h"
#include "proto/events.h"

static void check_count(const struct trace_summary *summary, enum event_type type, uint64_t count, uint64_t expected)
{
	check(count == expected, "%" PRIu64 " marked %s in place of %" PRIu64 "\n%s", count, event_by_type(type)->name,
	      expected, warnings_of(summary));
}

const struct trace_summary *assert_marked_blocks(const char *capture, uint64_t blocks)
{
	const struct trace_summary *summary = assert_lossless(capture);
	struct map live = MAP_OF(bool);
	uint64_t begun = 0, allocated = 0, freed = 0;

	ENTRY_FOREACH(entry, capture_open(capture)) {
		uint64_t block = hash_mix(hash_mix(0, entry->pid), entry->arg[entry->type == EV_AFTER_MALLOC]);
		bool is_new;

		begun += entry->type == EV_BEFORE_MALLOC && entry->as.BEFORE_MALLOC.size == MARKED_SIZE;
		if (entry->type == EV_AFTER_MALLOC && entry->as.AFTER_MALLOC.size == MARKED_SIZE) {
			map_put(&live, block, &is_new);
			allocated += is_new;
		} else if (entry->type == EV_BEFORE_FREE && map_get(&live, block)) {
			map_remove(&live, block);
			freed++;
		}
	}
	map_free(&live);
	check_count(summary, EV_BEFORE_MALLOC, begun, blocks);
	check_count(summary, EV_AFTER_MALLOC, allocated, blocks);
	check_count(summary, EV_BEFORE_FREE, freed, blocks);
	return summary;
}

const struct trace_summary *assert_marked_calls(const char *capture, const struct process *workload, uint64_t rounds)
{
	const struct trace_summary *summary = assert_marked_blocks(capture, rounds);

	for (unsigned type = EV_BEFORE_PTHREAD_MUTEX_LOCK; type <= EV_AFTER_PTHREAD_MUTEX_UNLOCK; type++)
		check_count(summary, type,
			    count_with_arg_at(capture, type, EVENT_ARG_INDEX(BEFORE_PTHREAD_MUTEX_LOCK, mutex),
					      truth(workload, "mutex")),
			    rounds);
	return summary;
}

uint64_t count_so_far(const char *capture, enum event_type type, const char *text)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	uint64_t count = 0;

	if (reader_open(capture, &reader, NULL) < 0)
		return 0;
	ENTRY_FOREACH(entry, reader)
		count += entry->type == type && strstr(entry_text(entry, 0), text);
	return count;
}

void wait_for_entry(const char *capture, enum event_type type, const char *text)
{
	WAIT_UNTIL(count_so_far(capture, type, text) > 0);
}
