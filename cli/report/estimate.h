/* A total that is scaled up from samples, and how good it is. An estimate adds up weighted observations in a fixed
 * amount of memory, and gives a 95% interval for the total, or for its share of a larger one. What has a weight of 1 is
 * exact, so the same code serves whole and sampled captures. All zeros is an empty one, and it owns no memory. */
#pragma once

#include "lib/text/json.h"
#include "lib/text/units.h"
#include "lib/trace/coverage.h"

struct estimate {
	double exact;     /* the sum of what was not sampled */
	double sampled;   /* the weighted sum of the rest */
	uint64_t samples; /* how many observations that rest really is */
	double variance;  /* of the observations that were chosen one by one */
	/* Calls in one burst are alike, so their error is the spread between bursts. */
	double burst_variance; /* as if they had been chosen one by one, which is the least that is assumed */
	double below, above;   /* how far the errors of the weights could move the sum */
	float groups[BURST_GROUPS];
	uint32_t tid; /* of the calls in bursts */
	bool has_several_threads;
	bool is_settled;
};

struct range {
	double value, low, high;
	bool is_exact;
};

#define ESTIMATE_EXACT(value) ((struct estimate){.exact = (double)(value)})

/* An observation that was chosen by itself, one in `weight`: a sampled wait, or a call under --rate. */
void estimate_add(struct estimate *estimate, double value, double weight);
/* A CPU sample, which stands for its period and is never exact. */
void estimate_add_tick(struct estimate *estimate, double period_ns);
/* The same as so many ticks of one period. */
struct estimate estimate_of_ticks(uint64_t total_ns, uint64_t count);
/* A call of this thread. Without a burst, it is the same as estimate_add. */
void estimate_add_call(struct estimate *estimate, double value, double weight, const struct burst *burst, uint32_t tid);
/* The two must have no observation in common, and their bursts must be of one zone. */
void estimate_merge(struct estimate *into, const struct estimate *other);
/* What a part that is not counted by itself is taken to be: `share` of the observations, like the others.
 * They must not be from bursts. */
struct estimate estimate_portion(const struct estimate *estimate, double share);

/* After the pass, and after its last observation: applies coverage_burst_scale to the calls from bursts, once.
 * estimate_total does that itself, so it is needed only before estimate_value. */
void estimate_settle(struct estimate *estimate, const struct coverage_view *view);
/* The total, rounded. */
uint64_t estimate_value(const struct estimate *estimate);
/* `view` is of the zone whose bursts the calls were in, and may be NULL if there were none. If none of its bursts saw
 * a call, the range has no upper end. */
struct range estimate_total(const struct estimate *estimate, const struct coverage_view *view);
/* The same for a part of `whole`. A part that no sample fell into may still be as large as a few of them. */
struct range estimate_part(const struct estimate *part, const struct estimate *whole, const struct coverage_view *view);
/* From 0 to 1. Every observation of `part` is in `whole` too. */
struct range estimate_share(const struct estimate *part, const struct estimate *whole);

/* The one rule for whether a finding may rest on a figure. It may if most of the figure is exact. Otherwise it needs
 * 20 samples, of which no few make up most of the total; and if they are from bursts, then likewise from 4. */
bool estimate_is_firm(const struct estimate *estimate);

/* Whether a share is known well enough to name its owner: it is at least half of what it seems to be. */
static inline bool share_is_telling(struct range share)
{
	return 2 * share.low >= share.value;
}

/* The range, `factor` times as large. */
struct range range_scaled(struct range range, double factor);

struct range_text {
	char text[3 * sizeof(struct formatted) + 16];
};

/* "1,200" if it is exact, and otherwise "1,200 (1,100 to 1,400)", "at most 90" or "at least 90", with format_count,
 * format_size or format_duration. */
struct range_text range_text(struct range range, struct formatted (*format)(uint64_t value));
/* The value alone, with no more digits than mean something. */
struct formatted range_value_text(struct range range, struct formatted (*format)(uint64_t value));
/* "42%", or "42% (38% to 46%)". */
struct range_text range_percent(struct range share);
/* Unless it is exact, the key KEY_interval with an array of the low end and the high end. */
void range_write(struct json *json, const char *key, struct range range);
/* The share under KEY, and then the same. */
void range_write_share(struct json *json, const char *key, struct range share);
/* The rounded value under KEY, and then the same. */
void range_write_total(struct json *json, const char *key, struct range range);
