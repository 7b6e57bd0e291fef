/* A hash table from 64-bit keys to values of one size, stored in place. It is on the path of every event. */
#pragma once

#include "lib/base/base.h"

struct map {
	size_t value_size;
	size_t count, capacity;
	uint8_t *slots;
};

#define MAP_OF(type) ((struct map){.value_size = sizeof(type)})

/* Pointers to values hold until the next map_put or map_remove. */
static inline void *map_get(const struct map *map, uint64_t key);
/* The key's value, which is all zeros if it is new. `added` may be NULL. */
void *map_put(struct map *map, uint64_t key, bool *added) __attribute__((returns_nonnull));
bool map_remove(struct map *map, uint64_t key);
uint64_t map_key(const void *value);
/* The value after `previous`, or the first one after NULL, in no particular order. */
void *map_next(const struct map *map, const void *previous);
/* Leaves an empty map that can be used again. */
void map_free(struct map *map);

#define MAP_FOREACH(type, value, map) \
	for (__typeof__(type) *(value) = map_next(map, NULL); (value); (value) = map_next(map, value))

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	__uint128_t product = (__uint128_t)(hash ^ value ^ UINT64_C(0x2d358dccaa6c78a5)) * UINT64_C(0x9e3779b97f4a7c15);

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_text(uint64_t hash, const char *text);

/* The rest is here so that look-ups are inlined. */

struct map_slot {
	uint64_t key;
	uint64_t used;
	uint8_t value[];
};

static inline size_t map_slot_size(const struct map *map)
{
	return sizeof(struct map_slot) + ((map->value_size + 7) & ~(size_t)7);
}

static inline struct map_slot *map_slot_at(const struct map *map, size_t index)
{
	return (struct map_slot *)(map->slots + (index & (map->capacity - 1)) * map_slot_size(map));
}

/* The index of the key, or of the free slot where it belongs. */
static inline size_t map_find(const struct map *map, uint64_t key)
{
	size_t index = hash_mix(0, key);

	while (map_slot_at(map, index)->used && map_slot_at(map, index)->key != key)
		index++;
	return index;
}

static inline void *map_get(const struct map *map, uint64_t key)
{
	if (map->count == 0)
		return NULL;
	struct map_slot *slot = map_slot_at(map, map_find(map, key));

	return slot->used ? slot->value : NULL;
}
