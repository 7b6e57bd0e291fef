/* Open addressing with linear probing. Removal shifts the run back, so churn leaves no tombstones. */
#include "lib/base/map.h"

static void grow(struct map *map)
{
	struct map old = *map;

	map->capacity = MAX(2 * old.capacity, 8);
	map->slots = xcalloc(map->capacity, map_slot_size(map));
	for (size_t i = 0; i < old.capacity; i++) {
		const struct map_slot *slot = map_slot_at(&old, i);

		if (slot->used)
			memcpy(map_slot_at(map, map_find(map, slot->key)), slot, map_slot_size(map));
	}
	free(old.slots);
}

void *map_put(struct map *map, uint64_t key, bool *added)
{
	if (3 * map->count >= 2 * map->capacity)
		grow(map);
	struct map_slot *slot = map_slot_at(map, map_find(map, key));

	if (added)
		*added = !slot->used;
	if (!slot->used) {
		*slot = (struct map_slot){.key = key, .used = true};
		memset(slot->value, 0, map->value_size);
		map->count++;
	}
	return slot->value;
}

bool map_remove(struct map *map, uint64_t key)
{
	if (map->count == 0)
		return false;
	size_t hole = map_find(map, key), mask = map->capacity - 1;

	if (!map_slot_at(map, hole)->used)
		return false;
	for (size_t next = hole + 1; map_slot_at(map, next)->used; next++) {
		size_t home = hash_mix(0, map_slot_at(map, next)->key);

		if (((next - home) & mask) >= next - hole) {
			memcpy(map_slot_at(map, hole), map_slot_at(map, next), map_slot_size(map));
			hole = next;
		}
	}
	map_slot_at(map, hole)->used = false;
	map->count--;
	return true;
}

uint64_t map_key(const void *value)
{
	return ((const struct map_slot *)value - 1)->key;
}

void *map_next(const struct map *map, const void *previous)
{
	size_t index =
		previous ? ((const uint8_t *)previous - sizeof(struct map_slot) - map->slots) / map_slot_size(map) + 1
			 : 0;

	for (; index < map->capacity; index++)
		if (map_slot_at(map, index)->used)
			return map_slot_at(map, index)->value;
	return NULL;
}

void map_free(struct map *map)
{
	free(map->slots);
	*map = (struct map){.value_size = map->value_size};
}

uint64_t hash_text(uint64_t hash, const char *text)
{
	for (size_t left = strlen(text) + 1, step; left > 0; text += step, left -= step) {
		uint64_t word = 0;

		step = MIN(left, sizeof(word));
		memcpy(&word, text, step);
		hash = hash_mix(hash, word);
	}
	return hash;
}
