/* A hash table from 64-bit keys to ids that are not 0, for tables that can have millions of entries. An entry takes
 * about 20 bytes, where a struct map takes 50, and about 4 if the keys are small numbers with few gaps. Nothing can be
 * removed. All zeros is an empty one. */
#pragma once

#include "lib/base/map.h"

struct id_slot {
	uint64_t key;
	uint32_t id;
} __attribute__((packed, aligned(4)));

struct id_map {
	struct id_slot *slots;
	uint32_t *by_small_key; /* a plain array, in which 0 leaves the answer to the slots */
	uint32_t count, hashed, capacity, small_keys;
};

/* Gives the key this id, in place of any other. */
void id_map_set(struct id_map *map, uint64_t key, uint32_t id);
/* The key's id. If it has none, it gets this one. */
uint32_t id_map_intern(struct id_map *map, uint64_t key, uint32_t id);
void id_map_free(struct id_map *map);

/* The key's slot, or the free one where it belongs. */
static inline struct id_slot *id_map_find(const struct id_map *map, uint64_t key)
{
	uint32_t at = (hash_mix(0, key) & UINT32_MAX) * map->capacity >> 32;

	while (map->slots[at].id && map->slots[at].key != key)
		at = at + 1 < map->capacity ? at + 1 : 0;
	return &map->slots[at];
}

/* 0 if the key has none. */
static inline uint32_t id_map_get(const struct id_map *map, uint64_t key)
{
	if (key < map->small_keys && map->by_small_key[key])
		return map->by_small_key[key];
	return map->hashed ? id_map_find(map, key)->id : 0;
}
