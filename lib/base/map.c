/* Open addressing with linear probing. Removal shifts the run back, so churn leaves no tombstones. */
#include "lib/base/map.h"

struct slot {
	uint64_t key;
	uint64_t used;
	uint8_t value[];
};

static size_t slot_size(const struct map *map)
{
	return sizeof(struct slot) + ((map->value_size + 7) & ~(size_t)7);
}

static struct slot *slot_at(const struct map *map, size_t index)
{
	return (struct slot *)(map->slots + (index & (map->capacity - 1)) * slot_size(map));
}

/* The index of the key, or of the free slot where it belongs. */
static size_t find(const struct map *map, uint64_t key)
{
	size_t index = hash_mix(0, key);

	while (slot_at(map, index)->used && slot_at(map, index)->key != key)
		index++;
	return index;
}

void *map_get(const struct map *map, uint64_t key)
{
	if (map->count == 0)
		return NULL;
	struct slot *slot = slot_at(map, find(map, key));

	return slot->used ? slot->value : NULL;
}

static void grow(struct map *map)
{
	struct map old = *map;

	map->capacity = MAX(2 * old.capacity, 8);
	map->slots = xcalloc(map->capacity, slot_size(map));
	for (size_t i = 0; i < old.capacity; i++) {
		const struct slot *slot = slot_at(&old, i);

		if (slot->used)
			memcpy(slot_at(map, find(map, slot->key)), slot, slot_size(map));
	}
	free(old.slots);
}

void *map_put(struct map *map, uint64_t key, bool *added)
{
	if (3 * map->count >= 2 * map->capacity)
		grow(map);
	struct slot *slot = slot_at(map, find(map, key));

	if (added)
		*added = !slot->used;
	if (!slot->used) {
		*slot = (struct slot){key, true};
		memset(slot->value, 0, map->value_size);
		map->count++;
	}
	return slot->value;
}

bool map_remove(struct map *map, uint64_t key)
{
	if (map->count == 0)
		return false;
	size_t hole = find(map, key), mask = map->capacity - 1;

	if (!slot_at(map, hole)->used)
		return false;
	for (size_t next = hole + 1; slot_at(map, next)->used; next++) {
		size_t home = hash_mix(0, slot_at(map, next)->key);

		if (((next - home) & mask) >= next - hole) {
			memcpy(slot_at(map, hole), slot_at(map, next), slot_size(map));
			hole = next;
		}
	}
	slot_at(map, hole)->used = false;
	map->count--;
	return true;
}

uint64_t map_key(const void *value)
{
	return ((const struct slot *)value - 1)->key;
}

void *map_next(const struct map *map, const void *previous)
{
	size_t index =
		previous ? ((const uint8_t *)previous - sizeof(struct slot) - map->slots) / slot_size(map) + 1 : 0;

	for (; index < map->capacity; index++)
		if (slot_at(map, index)->used)
			return slot_at(map, index)->value;
	return NULL;
}

void map_free(struct map *map)
{
	free(map->slots);
	*map = (struct map){.value_size = map->value_size};
}
