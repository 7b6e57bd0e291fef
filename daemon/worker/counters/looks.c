#include "daemon/worker/counters/looks.h"

/* The CPU times below are for this overhead limit, a higher one or none. They shrink in step with a lower one. */
#define FULL_LIMIT_PPM 20000
/* The allowance grows by 0.25% of the time that passes. */
#define TIME_FOR_EACH_NS 400
#define MAX_ALLOWANCE_NS (16 * NS_PER_MS)
/* A process may never grow, so the first looks are brief and leave half of the allowance. */
#define BRIEF_LOOK_NS (4 * NS_PER_MS)
#define FULL_LOOK_NS (30 * NS_PER_MS)
#define MIN_PAUSE_NS NS_PER_SEC
#define MIN_CHANGE_BYTES (256 * KIB)

static uint64_t scaled(const struct look_allowance *allowance, uint64_t ns)
{
	return ns * allowance->limit_ppm / FULL_LIMIT_PPM;
}

void looks_begin_round(struct look_allowance *allowance, uint64_t now_ns, uint32_t limit_ppm, bool is_last)
{
	allowance->limit_ppm = MIN(limit_ppm ?: FULL_LIMIT_PPM, FULL_LIMIT_PPM);
	int64_t earned_ns = (int64_t)scaled(allowance, (now_ns - allowance->round_ns) / TIME_FOR_EACH_NS);
	int64_t most_ns = (int64_t)scaled(allowance, MAX_ALLOWANCE_NS);

	allowance->left_ns = MIN(allowance->left_ns + earned_ns, most_ns);
	if (allowance->rounds == 0 || is_last)
		allowance->left_ns = most_ns;
	allowance->round_ns = now_ns;
	allowance->rounds++;
	allowance->is_last = is_last;
}

void looks_see(struct look_state *state, uint64_t bytes)
{
	if (!state->is_seen)
		state->look_bytes = bytes;
	state->is_seen = true;
	state->bytes = bytes;
}

uint64_t looks_urgency(const struct look_state *state)
{
	return MAX(state->bytes, state->look_bytes) - MIN(state->bytes, state->look_bytes);
}

uint64_t looks_limit_ns(const struct look_allowance *allowance, const struct look_state *state)
{
	if (allowance->rounds == 1)
		return allowance->left_ns > (int64_t)scaled(allowance, MAX_ALLOWANCE_NS / 2)
			       ? scaled(allowance, BRIEF_LOOK_NS)
			       : 0;
	if (allowance->left_ns <= 0)
		return 0;
	/* One look alone tells nothing. */
	if (allowance->is_last)
		return state->looks > 0 && looks_urgency(state) > (state->looks > 1 ? 0 : MIN_CHANGE_BYTES)
			       ? scaled(allowance, FULL_LOOK_NS)
			       : 0;
	if (looks_urgency(state) < MIN_CHANGE_BYTES)
		return 0;
	bool is_soon = state->looks > 0 && allowance->round_ns - state->look_ns < MIN_PAUSE_NS;

	return is_soon && !state->is_worth_another ? 0 : scaled(allowance, FULL_LOOK_NS);
}

void looks_charge(struct look_allowance *allowance, struct look_state *state, uint64_t limit_ns, uint64_t took_ns)
{
	allowance->left_ns -= (int64_t)took_ns;
	state->is_worth_another = limit_ns < scaled(allowance, FULL_LOOK_NS) && took_ns >= limit_ns;
	state->looks++;
	state->look_ns = allowance->round_ns;
	state->look_bytes = state->bytes;
}
