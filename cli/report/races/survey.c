#include "cli/report/races/survey.h"

#include "proto/events.h"

#define NEEDED_ZONES (ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_MEMORY))

static bool is_needed(uint64_t zone)
{
	return zone < ZONE_COUNT && (ZONE_BIT(zone) & NEEDED_ZONES);
}

static void keep_holes(struct survey *survey, const struct coverage *coverage)
{
	VEC_FOREACH(change, coverage_changes(coverage))
		if (change->ends && (change->hole.zones & NEEDED_ZONES))
			vec_push(&survey->holes, change->hole);
}

/* A thread's latest entry, and the last one before it that had another time. */
struct pace {
	uint64_t last_ns, earlier_ns;
	uint64_t last_turn, earlier_turn;
};

struct paces {
	struct map threads;
	uint32_t last_tid;
	uint64_t turn; /* goes up whenever an entry is of another thread than the one before */
};

static void find_unseen_writes(struct survey *survey, struct paces *paces, const struct entry *entry)
{
	if (entry->type == EV_THREAD_EXIT)
		map_remove(&paces->threads, entry->tid);
	if (entry->type != EV_THREAD_START && !is_needed(event_table[entry->type].zone))
		return;
	struct pace *pace = map_put(&paces->threads, entry->tid, NULL);

	paces->turn += TAKE(paces->last_tid, entry->tid) != entry->tid;
	if (entry->time_ns != pace->last_ns)
		*pace = (struct pace){.last_ns = entry->time_ns,
				      .earlier_ns = pace->last_ns,
				      .last_turn = paces->turn,
				      .earlier_turn = pace->last_turn};
	else if ((entry->type == EV_AFTER_ATOMIC_INST || entry->type == EV_AFTER_MEM_WRITE) && pace->earlier_ns &&
		 pace->earlier_turn != paces->turn)
		*(uint64_t *)map_put(&survey->unseen_writes, hash_mix(entry->tid, 0) ^ pace->earlier_ns, NULL) =
			entry->as.AFTER_MEM_WRITE.address;
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE(((const struct hole *)a)->from_ns, ((const struct hole *)b)->from_ns);
}

int survey_read(struct survey *survey, const char *path, struct error *error)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	struct paces paces = {.threads = MAP_OF(struct pace)};
	uint64_t now_ns = 0;
	int r = reader_open(path, &reader, error);

	survey->atomics = MAP_OF(bool);
	survey->unseen_writes = MAP_OF(uint64_t);
	if (r < 0)
		return r;
	for (const struct entry *entry; (entry = reader_next(reader));) {
		now_ns = MAX(now_ns, entry->time_ns);
		if (entry->type == EV_BEFORE_ATOMIC_INST)
			map_put(&survey->atomics, hash_mix(entry->pid, 0) ^ entry->as.BEFORE_ATOMIC_INST.address, NULL);
		/* The entries that overtook a late one were ordered without it. */
		if ((entry->flags & ENTRY_LATE) && is_needed(event_table[entry->type].zone))
			vec_push(&survey->holes,
				 (struct hole){.from_ns = entry->time_ns, .to_ns = now_ns, .pid = entry->pid});
		keep_holes(survey, reader_coverage(reader));
		find_unseen_writes(survey, &paces, entry);
	}
	map_free(&paces.threads);
	keep_holes(survey, reader_coverage(reader));
	/* A stray event of a zone that was never announced does not show that all of its calls are there. */
	if (!coverage_was_on(reader_coverage(reader), ZONE_PTHREAD) ||
	    reader_summary(reader)->zones[ZONE_PTHREAD] == ZONE_OFF)
		vec_push(&survey->holes, (struct hole){.to_ns = HOLE_OPEN});
	vec_sort(&survey->holes, earliest_first);
	return 0;
}

void survey_free(struct survey *survey)
{
	vec_free(&survey->holes);
	map_free(&survey->atomics);
	map_free(&survey->unseen_writes);
}

bool survey_is_atomic(const struct survey *survey, uint32_t pid, uint64_t address)
{
	return map_get(&survey->atomics, hash_mix(pid, 0) ^ address);
}

uint64_t survey_unseen_write(const struct survey *survey, const struct entry *entry)
{
	const uint64_t *address = map_get(&survey->unseen_writes, hash_mix(entry->tid, 0) ^ entry->time_ns);

	return address ? *address : 0;
}
