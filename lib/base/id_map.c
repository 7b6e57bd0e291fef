/* Open addressing with linear probing. The table grows by half, so its size need not be a power of two. */
#include "lib/base/id_map.h"

#include <assert.h>

#define MOST_GAPS_AN_ENTRY 6
#define FEW_GAPS 1024

static void grow(struct id_map *map)
{
	struct id_map old = *map;

	assert(old.capacity < UINT32_MAX / 2);
	map->capacity = old.capacity + old.capacity / 2 + 8;
	map->slots = xcalloc(map->capacity, sizeof(*map->slots));
	for (uint32_t i = 0; i < old.capacity; i++)
		if (old.slots[i].id)
			*id_map_find(map, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

static void add_small(struct id_map *map, uint32_t key, uint32_t id)
{
	if (key >= map->small_keys) {
		uint32_t size = key + key / 8 + 64;

		map->by_small_key = xreallocarray(map->by_small_key, size, sizeof(id));
		memset(map->by_small_key + map->small_keys, 0, (size - map->small_keys) * sizeof(id));
		map->small_keys = size;
	}
	map->by_small_key[key] = id;
}

uint32_t id_map_intern(struct id_map *map, uint64_t key, uint32_t id)
{
	uint32_t known = id_map_get(map, key);

	assert(id != 0);
	if (known)
		return known;
	map->count++;
	if (key < MIN(MOST_GAPS_AN_ENTRY * (uint64_t)map->count + FEW_GAPS, INT32_MAX)) {
		add_small(map, key, id);
		return id;
	}
	if (4 * (uint64_t)map->hashed >= 3 * (uint64_t)map->capacity)
		grow(map);
	*id_map_find(map, key) = (struct id_slot){.key = key, .id = id};
	map->hashed++;
	return id;
}

void id_map_set(struct id_map *map, uint64_t key, uint32_t id)
{
	if (id_map_intern(map, key, id) == id)
		return;
	if (key < map->small_keys && map->by_small_key[key])
		map->by_small_key[key] = id;
	else
		id_map_find(map, key)->id = id;
}

void id_map_free(struct id_map *map)
{
	free(map->slots);
	free(map->by_small_key);
	*map = (struct id_map){0};
}
