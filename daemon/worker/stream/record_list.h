/* Reading and making records (bpf/abi/records.h) in the worker. */
#pragma once

#include "bpf/abi/records.h"
#include "lib/base/vec.h"

/* Records as a ring holds them. */
typedef VEC(uint8_t) record_list;

/* Of a record in a list. */
static inline uint32_t record_size(const struct record *record)
{
	return ((const uint32_t *)record)[-2];
}

static inline const struct record *record_after(const struct record *record)
{
	return (const void *)((const uint8_t *)record + RECORD_STRIDE(record_size(record)));
}

#define RECORD_FOREACH(record, list)                                                                         \
	for (const struct record *(record) = (list)->count ? (void *)((list)->items + RECORD_PREFIX) : NULL; \
	     (record) && (const uint8_t *)(record) < (list)->items + (list)->count; (record) = record_after(record))

static inline const union record_args *record_args(const struct record *record)
{
	return (const union record_args *)(record + 1);
}

static inline const uint64_t *record_frames(const struct record *record)
{
	return (const uint64_t *)(record + 1) + record->args;
}

static inline struct bytes record_data(const struct record *record)
{
	const uint8_t *data = (const uint8_t *)(record_frames(record) + record->frames);

	return (struct bytes){data, (const uint8_t *)record + record_size(record) - data};
}

/* The first or second string, without its terminator; empty if there is none. */
struct bytes record_string(const struct record *record, unsigned index);
/* The path of a RECORD_MAP. The caller frees it. */
char *record_path(const struct record *record);

/* Appends a record with `head->args` arguments, no frames, and a string unless that is NULL. */
void record_add(record_list *list, const struct record *head, const union record_args *args, const char *string);
void record_add_with_frames(record_list *list, const struct record *head, const union record_args *args,
			    const uint64_t *frames);
void record_add_copy(record_list *list, const struct record *record);
