/* Percentiles in bounded memory: log-linear buckets, so a value is off by less than 1%. All zeros is an empty one. */
#pragma once

#include "lib/base/map.h"

struct histogram {
	uint64_t count, sum, min, max;
	struct map buckets; /* only those in use: most locks and threads see few distinct values */
};

void histogram_add(struct histogram *histogram, uint64_t value);
/* A value that stands for `weight` of its kind, which is at least 1. */
void histogram_add_weighted(struct histogram *histogram, uint64_t value, uint64_t weight);
/* The value at or below which `percent` of them lie; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, double percent);
void histogram_free(struct histogram *histogram);
