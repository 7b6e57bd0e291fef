#include "daemon/worker/stream/burst_weights.h"

#include "proto/events.h"

#define MILLION 1000000

void burst_weights_learn(struct burst_weights *weights, const struct record *record)
{
	const union record_args *args = record_args(record);

	if (record->type == EV_BURST) {
		map_free(&weights->millionths);
		weights->millionths = MAP_OF(uint64_t);
		weights->zone = args->BURST.zone;
		weights->pid = args->BURST.pid;
		weights->from_ns = record->time_ns;
		weights->to_ns = record->time_ns + args->BURST.length;
		weights->rare_factor = 0;
	} else if (record->type == RECORD_RARE_CALLS) {
		weights->rare_factor = args->rare.factor;
		weights->common = args->rare.common;
	} else {
		*(uint64_t *)map_put(&weights->millionths, record->tid, NULL) = args->weight.millionths;
	}
}

/* What rounding takes from one entry goes to another. It goes by a hash of the time, and not to the next entry, which
 * in a loop would always be of the same kind. */
static uint32_t whole_weight(uint64_t millionths, uint64_t time_ns)
{
	uint64_t weight = (millionths + hash_mix(0, time_ns) % MILLION) / MILLION;

	return (uint32_t)MIN(MAX(weight, 1), UINT32_MAX);
}

bool burst_weights_apply(struct burst_weights *weights, const struct record *record, struct entry *entry)
{
	if (event_table[entry->type].zone != weights->zone || record->time_ns < weights->from_ns ||
	    record->time_ns > weights->to_ns || (weights->pid && record->pid != weights->pid))
		return false;
	const uint64_t *millionths = map_get(&weights->millionths, record->tid) ?: map_get(&weights->millionths, 0);
	bool is_rare =
		weights->rare_factor && !(CALL_SET_WORD(&weights->common, entry->type) & CALL_SET_BIT(entry->type));

	entry->flags |= ENTRY_IN_BURST;
	entry->weight = whole_weight((millionths ? *millionths : MILLION) * (is_rare ? weights->rare_factor : 1),
				     record->time_ns);
	return true;
}

void burst_weights_free(struct burst_weights *weights)
{
	map_free(&weights->millionths);
}
