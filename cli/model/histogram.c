/* A bucket is a value's top seven bits, and stands for the middle of its range. */
#include "cli/model/histogram.h"

#include <math.h>

#include "lib/base/vec.h"

#define KEPT_BITS 7

struct bucket {
	uint64_t middle, count;
};

static uint64_t bucket_middle(uint64_t value)
{
	if (value < (1 << KEPT_BITS))
		return value;
	unsigned dropped = 64 - KEPT_BITS - __builtin_clzll(value);

	return (value >> dropped << dropped) | UINT64_C(1) << (dropped - 1);
}

static void count_value(struct histogram *histogram, uint64_t value, uint64_t weight)
{
	histogram->buckets.value_size = sizeof(uint64_t);
	*(uint64_t *)map_put(&histogram->buckets, bucket_middle(value), NULL) += weight;
}

void histogram_add_weighted(struct histogram *histogram, uint64_t value, uint64_t weight)
{
	/* A single value needs no buckets. */
	if (histogram->count == 1)
		count_value(histogram, histogram->min, 1);
	if (histogram->count + weight > 1)
		count_value(histogram, value, weight);
	histogram->min = histogram->count ? MIN(histogram->min, value) : value;
	histogram->max = MAX(histogram->max, value);
	histogram->count += weight;
	histogram->sum += value * weight;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
	histogram_add_weighted(histogram, value, 1);
}

static int compare_buckets(const void *a, const void *b)
{
	return COMPARE(((const struct bucket *)a)->middle, ((const struct bucket *)b)->middle);
}

uint64_t histogram_percentile(const struct histogram *histogram, double percent)
{
	uint64_t rank = (uint64_t)ceil(percent * (double)histogram->count / 100), seen = 0, value = 0;
	VEC(struct bucket) sorted = {0};

	if (rank >= histogram->count)
		return histogram->max;
	MAP_FOREACH(uint64_t, count, &histogram->buckets)
		vec_push(&sorted, (struct bucket){.middle = map_key(count), .count = *count});
	vec_sort(&sorted, compare_buckets);
	for (size_t i = 0; i < sorted.count && seen < MAX(rank, 1); i++) {
		seen += sorted.items[i].count;
		value = sorted.items[i].middle;
	}
	vec_free(&sorted);
	return MIN(MAX(value, histogram->min), histogram->max);
}

void histogram_free(struct histogram *histogram)
{
	map_free(&histogram->buckets);
	*histogram = (struct histogram){0};
}
