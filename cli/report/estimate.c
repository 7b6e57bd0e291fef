/* Totals are Horvitz-Thompson sums. The variance between bursts is found by the method of random groups. The intervals
 * are score intervals, Poisson's for a total and Wilson's for a share, which stay in range when samples are few. */
#include "cli/report/estimate.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>

#define PPM 1e6
#define NORMAL_95 1.96
#define FIRM_SAMPLES 20
#define FIRM_EQUAL_SAMPLES 10 /* it is as precise as so many samples of one size */
#define FIRM_BURSTS 4
#define FIRM_EQUAL_BURSTS 3
/* One burst shows no spread, so it is taken to be good to a factor of about 17 either way. */
#define LONE_BURST_VARIANCE 4

static double square(double x)
{
	return x * x;
}

void estimate_add(struct estimate *estimate, double value, double weight)
{
	if (weight <= 1) {
		estimate->exact += value;
		return;
	}
	estimate->sampled += value * weight;
	estimate->variance += square(value) * weight * (weight - 1);
	estimate->samples++;
}

void estimate_add_tick(struct estimate *estimate, double period_ns)
{
	estimate->sampled += period_ns;
	estimate->variance += square(period_ns);
	estimate->samples++;
}

struct estimate estimate_of_ticks(uint64_t total_ns, uint64_t count)
{
	return (struct estimate){.sampled = (double)total_ns,
				 .samples = count,
				 .variance = square((double)total_ns) / (double)MAX(count, 1)};
}

static void add_thread(struct estimate *estimate, uint32_t tid)
{
	estimate->has_several_threads |= estimate->tid && tid && estimate->tid != tid;
	estimate->tid = estimate->tid ?: tid;
}

void estimate_add_call(struct estimate *estimate, double value, double weight, const struct burst *burst, uint32_t tid)
{
	if (!burst) {
		estimate_add(estimate, value, weight);
		return;
	}
	double scaled = value * weight;

	estimate->sampled += scaled;
	estimate->samples++;
	estimate->burst_variance += square(scaled);
	estimate->below += scaled * (1 - burst->low_ppm / PPM);
	estimate->above += scaled * (burst->high_ppm / PPM - 1);
	estimate->groups[burst->group] += scaled;
	add_thread(estimate, tid);
}

void estimate_merge(struct estimate *into, const struct estimate *other)
{
	into->exact += other->exact;
	into->sampled += other->sampled;
	into->samples += other->samples;
	into->variance += other->variance;
	into->burst_variance += other->burst_variance;
	into->below += other->below;
	into->above += other->above;
	for (size_t i = 0; i < BURST_GROUPS; i++)
		into->groups[i] += other->groups[i];
	into->has_several_threads |= other->has_several_threads;
	into->is_settled |= other->is_settled;
	add_thread(into, other->tid);
}

struct estimate estimate_portion(const struct estimate *estimate, double share)
{
	assert(estimate->burst_variance == 0);
	return (struct estimate){.exact = estimate->exact * share,
				 .sampled = estimate->sampled * share,
				 .samples = llround((double)estimate->samples * share),
				 .variance = estimate->variance * share};
}

void estimate_settle(struct estimate *estimate, const struct coverage_view *view)
{
	if (!view || estimate->is_settled)
		return;
	double scale = coverage_burst_scale(view);

	estimate->is_settled = true;
	for (size_t i = 0; i < BURST_GROUPS; i++) {
		estimate->sampled += (scale - 1) * estimate->groups[i];
		estimate->groups[i] = (float)(scale * estimate->groups[i]);
	}
	estimate->burst_variance *= square(scale);
	estimate->below *= scale;
	estimate->above *= scale;
}

static uint64_t rounded(double value)
{
	return (uint64_t)fmin(fmax(round(value), 0), (double)INT64_MAX);
}

static double sum_of(const struct estimate *estimate)
{
	return estimate->exact + estimate->sampled;
}

uint64_t estimate_value(const struct estimate *estimate)
{
	return rounded(sum_of(estimate));
}

/* The variance of a sum, from how far each group lies from its part of that sum. `sizes` are in any unit. A large group
 * pulls the sum towards itself, so its distance counts for more. Few groups, or a few large ones, say little about the
 * variance, so it is widened from the normal distribution to Student's. Negative if there is only one group. */
static double variance_between(const double residuals[BURST_GROUPS], const double sizes[BURST_GROUPS])
{
	static const double student_95[] = {12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31,
					    2.26,  2.23, 2.20, 2.18, 2.16, 2.14, 2.13};
	double all = 0, squares = 0, concentration = 0;

	_Static_assert(ARRAY_SIZE(student_95) == BURST_GROUPS - 1, "one for each degree of freedom");
	for (size_t i = 0; i < BURST_GROUPS; i++)
		all += sizes[i];
	for (size_t i = 0; i < BURST_GROUPS; i++) {
		if (sizes[i] >= all)
			return -1;
		squares += square(residuals[i]) / (1 - sizes[i] / all);
		concentration += square(sizes[i] / all);
	}
	size_t groups = MIN(MAX(lround(1 / concentration), 2), BURST_GROUPS);

	return squares * square(student_95[groups - 2] / NORMAL_95);
}

static double burst_sum(const struct estimate *estimate)
{
	double sum = 0;

	for (size_t i = 0; i < BURST_GROUPS; i++)
		sum += estimate->groups[i];
	return sum;
}

static unsigned groups_seen(const struct estimate *estimate)
{
	unsigned groups = 0;

	for (size_t i = 0; i < BURST_GROUPS; i++)
		groups += estimate->groups[i] > 0;
	return groups;
}

/* How many groups of one size would be as good as these. */
static double equal_groups(const struct estimate *estimate)
{
	double squares = 0;

	for (size_t i = 0; i < BURST_GROUPS; i++)
		squares += square(estimate->groups[i]);
	return squares > 0 ? square(burst_sum(estimate)) / squares : 0;
}

static bool has_enough_bursts(const struct estimate *estimate)
{
	return groups_seen(estimate) >= FIRM_BURSTS && equal_groups(estimate) >= FIRM_EQUAL_BURSTS;
}

/* Each group is compared with what the time that it stands for would have at the common rate. */
static double total_burst_variance(const struct estimate *estimate, const struct coverage_view *view)
{
	double sum = burst_sum(estimate), all_ns = 0, residuals[BURST_GROUPS], sizes[BURST_GROUPS];

	for (size_t i = 0; i < BURST_GROUPS; i++) {
		sizes[i] = view ? (double)view->group_ns[i] : 0;
		all_ns += sizes[i];
	}
	for (size_t i = 0; i < BURST_GROUPS; i++)
		residuals[i] = estimate->groups[i] - sum * sizes[i] / fmax(all_ns, 1);
	double variance = variance_between(residuals, sizes);

	if (variance < 0)
		return LONE_BURST_VARIANCE * square(sum);
	/* A few bursts can agree with each other and still miss a phase or a thread, so each counts as one sample. */
	if (sum > 0 && !has_enough_bursts(estimate))
		variance = fmax(variance, square(sum) / equal_groups(estimate));
	return fmax(variance, estimate->burst_variance);
}

static struct range range_of_samples(const struct estimate *estimate, const struct coverage_view *view)
{
	struct estimate settled = *estimate;

	estimate_settle(&settled, view);
	double sum = sum_of(&settled), sampled = settled.sampled;

	if (sampled <= 0)
		return (struct range){.value = sum, .low = sum, .high = sum, .is_exact = true};
	double variance = settled.variance + total_burst_variance(&settled, view);
	double shift = square(NORMAL_95) * variance / sampled / 2;
	double half = sqrt(square(NORMAL_95) * variance + square(shift));

	return (struct range){
		.value = sum,
		.low = settled.exact + (sampled + shift - half) * (1 - settled.below / sampled),
		.high = settled.exact + (sampled + shift + half) * (1 + settled.above / sampled),
	};
}

struct range estimate_total(const struct estimate *estimate, const struct coverage_view *view)
{
	struct range range = range_of_samples(estimate, view);

	/* Bursts that all fell between a program's busy spells say nothing about how many calls those had. */
	if (range.is_exact && view && coverage_has_bursts(view))
		return (struct range){.value = range.value, .low = range.low, .high = INFINITY};
	return range;
}

struct range estimate_part(const struct estimate *part, const struct estimate *whole, const struct coverage_view *view)
{
	if (part->sampled > 0 || whole->sampled <= 0)
		return estimate_total(part, view);
	struct range range = range_of_samples(part, view);

	range.high += square(NORMAL_95) * (whole->variance + whole->burst_variance) / whole->sampled;
	range.is_exact = false;
	return range;
}

/* The variance of part - share * whole, for observations that were chosen one by one. */
static double residual_variance(double share, double of_part, double of_whole)
{
	return square(1 - share) * of_part + square(share) * fmax(of_whole - of_part, 0);
}

static double share_burst_variance(const struct estimate *part, const struct estimate *whole, double share)
{
	double sum = burst_sum(whole), own = burst_sum(part), residuals[BURST_GROUPS], sizes[BURST_GROUPS];

	if (sum <= 0)
		return 0;
	for (size_t i = 0; i < BURST_GROUPS; i++) {
		sizes[i] = whole->groups[i];
		residuals[i] = part->groups[i] - own / sum * whole->groups[i];
	}
	double variance = variance_between(residuals, sizes);

	if (variance < 0)
		return square(sum) * share * (1 - share);
	return fmax(variance, residual_variance(share, part->burst_variance, whole->burst_variance));
}

/* The share, if the part were `factor` times as large beside the rest. */
static double tilt(double share, double factor)
{
	return share > 0 && share < 1 ? share * factor / (share * factor + 1 - share) : share;
}

/* The calls of one thread in one burst have one weight, whose error cancels in a share. Those of several threads, or
 * those beside calls that are exact, can err in opposite directions. */
static void widen_for_weights(struct range *share, const struct estimate *part, const struct estimate *whole)
{
	double own = sum_of(part), rest = sum_of(whole) - own;

	if (own <= 0 || rest <= 0)
		return;
	double own_low = 1 - part->below / own, own_high = 1 + part->above / own;
	double rest_low = 1 - (whole->below - part->below) / rest, rest_high = 1 + (whole->above - part->above) / rest;

	if (whole->has_several_threads) {
		share->low = tilt(share->low, own_low / rest_high);
		share->high = tilt(share->high, own_high / rest_low);
	} else {
		share->low = tilt(share->low, fmin(1, fmin(own_low / rest_low, own_high / rest_high)));
		share->high = tilt(share->high, fmax(1, fmax(own_low / rest_low, own_high / rest_high)));
	}
}

struct range estimate_share(const struct estimate *part, const struct estimate *whole)
{
	double sum = sum_of(whole), share = sum > 0 ? fmin(sum_of(part) / sum, 1) : 0;

	if (whole->sampled <= 0)
		return (struct range){.value = share, .low = share, .high = share, .is_exact = true};
	double variance =
		residual_variance(share, part->variance, whole->variance) + share_burst_variance(part, whole, share);
	/* How many equal samples would be as precise. A share of all or nothing shows no spread to tell that from. */
	double count = variance > 0 && share > 0 && share < 1 ? share * (1 - share) * square(sum) / variance
							      : square(sum) / (whole->variance + whole->burst_variance);
	/* As for a total, each of a few bursts counts as one sample. So it does for a part that they have not seen. */
	if (2 * burst_sum(whole) > sum && (!has_enough_bursts(whole) || share == 0 || share == 1))
		count = fmin(count, equal_groups(whole));
	double pull = square(NORMAL_95) / count;
	double middle = (share + pull / 2) / (1 + pull);
	double half = sqrt(pull * share * (1 - share) + square(pull) / 4) / (1 + pull);
	struct range range = {.value = share,
			      .low = fmin(fmax(middle - half, 0), share),
			      .high = fmax(fmin(middle + half, 1), share)};

	widen_for_weights(&range, part, whole);
	return range;
}

bool estimate_is_firm(const struct estimate *estimate)
{
	if (estimate->exact >= estimate->sampled)
		return true;
	return estimate->samples >= FIRM_SAMPLES &&
	       square(estimate->sampled) >= FIRM_EQUAL_SAMPLES * (estimate->variance + estimate->burst_variance) &&
	       (estimate->burst_variance == 0 || has_enough_bursts(estimate));
}

struct range range_scaled(struct range range, double factor)
{
	range.value *= factor;
	range.low *= factor;
	range.high *= factor;
	return range;
}

/* An estimate has no more than three digits that mean anything. */
static uint64_t three_digits(double value, double (*direction)(double))
{
	double unit = value >= 1000 ? pow(10, floor(log10(value)) - 2) : 1;

	return rounded(direction(value / unit) * unit);
}

struct formatted range_value_text(struct range range, struct formatted (*format)(uint64_t value))
{
	return format(range.is_exact ? rounded(range.value) : three_digits(range.value, round));
}

struct range_text range_text(struct range range, struct formatted (*format)(uint64_t value))
{
	struct range_text out;

	if (range.is_exact)
		snprintf(out.text, sizeof(out.text), "%s", range_value_text(range, format).text);
	else if (isinf(range.high))
		snprintf(out.text, sizeof(out.text), "at least %s", format(three_digits(range.low, floor)).text);
	else if (range.value == 0)
		snprintf(out.text, sizeof(out.text), "at most %s", format(three_digits(range.high, ceil)).text);
	else
		snprintf(out.text, sizeof(out.text), "%s (%s to %s)", range_value_text(range, format).text,
			 format(three_digits(range.low, floor)).text, format(three_digits(range.high, ceil)).text);
	return out;
}

struct range_text range_percent(struct range share)
{
	struct range_text out;

	if (share.is_exact)
		snprintf(out.text, sizeof(out.text), "%s", format_percent(share.value).text);
	else
		snprintf(out.text, sizeof(out.text), "%s (%s to %s)", format_percent(share.value).text,
			 format_percent(share.low).text, format_percent(share.high).text);
	return out;
}

void range_write(struct json *json, const char *key, struct range range)
{
	if (range.is_exact)
		return;
	_free_ char *name = xasprintf("%s_interval", key);

	json_begin_array(json, name);
	json_double(json, NULL, range.low);
	json_double(json, NULL, range.high);
	json_end_array(json);
}

void range_write_share(struct json *json, const char *key, struct range share)
{
	json_double(json, key, share.value);
	range_write(json, key, share);
}

void range_write_total(struct json *json, const char *key, struct range range)
{
	json_uint(json, key, rounded(range.value));
	range_write(json, key, range);
}
