#include "cli/report/races/survey.h"

#include "proto/events.h"

#define NEEDED_ZONES (ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_MEMORY))

/* Whether all that is needed is being recorded. */
struct sight {
	uint32_t zones_off;
	bool sampled;
	uint64_t blind_from_ns;
};

static bool is_blind(const struct sight *sight)
{
	return (sight->zones_off & NEEDED_ZONES) || sight->sampled;
}

static void follow_settings(struct survey *survey, struct sight *sight, const struct entry *entry)
{
	bool was_blind = is_blind(sight);

	if (entry->type == EV_SETTINGS)
		sight->sampled = entry->arg[0] == LEVEL_OFF || entry->arg[1] > 1;
	else if (entry->arg[0] < ZONE_COUNT && entry->arg[1] == ZONE_ON)
		sight->zones_off &= ~ZONE_BIT(entry->arg[0]);
	else if (entry->arg[0] < ZONE_COUNT)
		sight->zones_off |= ZONE_BIT(entry->arg[0]);
	if (!was_blind)
		sight->blind_from_ns = entry->time_ns;
	else if (!is_blind(sight) && entry->time_ns > sight->blind_from_ns)
		vec_push(&survey->holes, (struct hole){sight->blind_from_ns, entry->time_ns});
}

static bool is_needed(uint64_t zone)
{
	return zone < ZONE_COUNT && (ZONE_BIT(zone) & NEEDED_ZONES);
}

static void find_holes(struct survey *survey, const struct entry *entry, uint64_t now_ns)
{
	if (entry->type == EV_DATA_LOSS && (ZONES_MISSING_WITH(entry->arg[3]) & NEEDED_ZONES))
		vec_push(&survey->holes, (struct hole){entry->time_ns, MAX(entry->time_ns, entry->arg[2])});
	else if (entry->type == EV_COVERAGE_GAP && (entry->arg[0] == ZONE_PROCESS || is_needed(entry->arg[0])))
		vec_push(&survey->holes, (struct hole){entry->arg[2], entry->time_ns, entry->arg[1]});
	else if ((entry->flags & ENTRY_LATE) && is_needed(event_table[entry->type].zone))
		vec_push(&survey->holes, (struct hole){entry->time_ns, now_ns, entry->pid});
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
		*pace = (struct pace){entry->time_ns, pace->last_ns, paces->turn, pace->last_turn};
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
	struct sight sight = {.zones_off = ZONE_BIT(ZONE_PTHREAD)};
	struct paces paces = {MAP_OF(struct pace)};
	uint64_t now_ns = 0;
	uint32_t damages = 0;
	int r = reader_open(path, &reader, error);

	survey->atomics = MAP_OF(bool);
	survey->unseen_writes = MAP_OF(uint64_t);
	if (r < 0)
		return r;
	for (const struct entry *entry; (entry = reader_next(reader));) {
		if (TAKE(damages, reader_summary(reader)->damages) != reader_summary(reader)->damages)
			vec_push(&survey->holes, (struct hole){now_ns, entry->time_ns});
		now_ns = MAX(now_ns, entry->time_ns);
		if (entry->type == EV_BEFORE_ATOMIC_INST)
			map_put(&survey->atomics, hash_mix(entry->pid, 0) ^ entry->as.BEFORE_ATOMIC_INST.address, NULL);
		if (entry->type == EV_ZONE_STATE || entry->type == EV_SETTINGS)
			follow_settings(survey, &sight, entry);
		find_holes(survey, entry, now_ns);
		find_unseen_writes(survey, &paces, entry);
	}
	map_free(&paces.threads);
	if (is_blind(&sight))
		vec_push(&survey->holes, (struct hole){sight.blind_from_ns, UINT64_MAX});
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
