/* Each definition is one allocation that holds its strings or frames, found by id in a hash table. */
#include "lib/trace/dictionary.h"

#include "lib/base/map.h"

#define ALLOCATOR_OVERHEAD 16

struct table {
	struct map by_id; /* of pointers */
	uint32_t last_id;
	size_t bytes;
};

struct dictionary {
	struct table images, locations, stacks;
	struct map stack_ids; /* by the hash of the frames; a collision moves on to the next key */
};

static const void *table_get(const struct table *table, uint32_t id)
{
	void **record = map_get(&table->by_id, id);

	return record ? *record : NULL;
}

/* NULL if the id is not free. */
static void *table_allocate(struct table *table, uint32_t id, size_t size)
{
	if (id == 0 || table_get(table, id))
		return NULL;
	void **record = map_put(&table->by_id, id, NULL);

	table->bytes += size + ALLOCATOR_OVERHEAD;
	table->last_id = MAX(table->last_id, id);
	*record = xcalloc(1, size);
	return *record;
}

static void table_clear(struct table *table)
{
	MAP_FOREACH(void *, record, &table->by_id)
		free(*record);
	map_free(&table->by_id);
	table->bytes = 0;
}

static size_t map_bytes(const struct map *map)
{
	return map->capacity * 3 * sizeof(uint64_t);
}

static size_t table_bytes(const struct table *table)
{
	return table->bytes + map_bytes(&table->by_id);
}

struct dictionary *dictionary_new(void)
{
	struct dictionary *dictionary = xcalloc(1, sizeof(*dictionary));

	dictionary->images.by_id = dictionary->locations.by_id = dictionary->stacks.by_id = MAP_OF(void *);
	dictionary->stack_ids = MAP_OF(uint32_t);
	return dictionary;
}

void dictionary_forget(struct dictionary *dictionary)
{
	table_clear(&dictionary->locations);
	table_clear(&dictionary->stacks);
	map_free(&dictionary->stack_ids);
}

void dictionary_free(struct dictionary *dictionary)
{
	if (!dictionary)
		return;
	dictionary_forget(dictionary);
	table_clear(&dictionary->images);
	free(dictionary);
}

size_t dictionary_bytes(const struct dictionary *dictionary)
{
	return table_bytes(&dictionary->images) + table_bytes(&dictionary->locations) +
	       table_bytes(&dictionary->stacks) + map_bytes(&dictionary->stack_ids);
}

static const void *copy_to(void *to, const void *from, size_t size)
{
	return size ? memcpy(to, from, size) : to;
}

void dictionary_define_image(struct dictionary *dictionary, uint32_t id, const struct image *image)
{
	struct bytes path = bytes_of(image->path);
	struct image *copy =
		table_allocate(&dictionary->images, id, sizeof(*copy) + path.size + 1 + image->build_id.size);

	if (!copy)
		return;
	*copy = *image;
	copy->path = copy_to(copy + 1, path.data, path.size);
	copy->build_id.data = copy_to((char *)(copy + 1) + path.size + 1, image->build_id.data, image->build_id.size);
}

void dictionary_define_location(struct dictionary *dictionary, uint32_t id, const struct location *location)
{
	struct bytes symbol = bytes_of(location->symbol);
	struct location *copy = table_allocate(&dictionary->locations, id, sizeof(*copy) + symbol.size + 1);

	if (!copy)
		return;
	*copy = *location;
	copy->symbol = symbol.size ? copy_to(copy + 1, symbol.data, symbol.size) : NULL;
}

void dictionary_define_stack(struct dictionary *dictionary, uint32_t id, const struct stack *stack)
{
	uint32_t depth = MIN(stack->depth, STACK_MAX_FRAMES);
	struct stack *copy = table_allocate(&dictionary->stacks, id, sizeof(*copy) + depth * sizeof(uint32_t));

	if (!copy)
		return;
	copy->frames = copy_to(copy + 1, stack->frames, depth * sizeof(uint32_t));
	copy->depth = depth;
	copy->incomplete = stack->incomplete || depth < stack->depth;
}

uint32_t dictionary_add_image(struct dictionary *dictionary, const struct image *image)
{
	uint32_t id = dictionary->images.last_id + 1;

	dictionary_define_image(dictionary, id, image);
	return id;
}

uint32_t dictionary_add_location(struct dictionary *dictionary, const struct location *location)
{
	uint32_t id = dictionary->locations.last_id + 1;

	dictionary_define_location(dictionary, id, location);
	return id;
}

static bool stacks_equal(const struct stack *a, const struct stack *b)
{
	return a->depth == b->depth && a->incomplete == b->incomplete &&
	       (a->depth == 0 || memcmp(a->frames, b->frames, a->depth * sizeof(uint32_t)) == 0);
}

uint32_t dictionary_add_stack(struct dictionary *dictionary, const struct stack *stack)
{
	struct stack kept = {stack->frames, MIN(stack->depth, STACK_MAX_FRAMES),
			     stack->incomplete || stack->depth > STACK_MAX_FRAMES};
	uint64_t key = hash_mix(kept.incomplete, (uint64_t)kept.depth << 32);
	const uint32_t *known;

	for (uint32_t i = 0; i < kept.depth; i++)
		key = hash_mix(key, kept.frames[i]);
	for (; (known = map_get(&dictionary->stack_ids, key)); key++)
		if (stacks_equal(dictionary_stack(dictionary, *known), &kept))
			return *known;
	uint32_t id = dictionary->stacks.last_id + 1;

	if (id == 0)
		return 0;
	dictionary_define_stack(dictionary, id, &kept);
	*(uint32_t *)map_put(&dictionary->stack_ids, key, NULL) = id;
	return id;
}

const struct image *dictionary_image(const struct dictionary *dictionary, uint32_t id)
{
	return table_get(&dictionary->images, id);
}

const struct location *dictionary_location(const struct dictionary *dictionary, uint32_t id)
{
	return table_get(&dictionary->locations, id);
}

const struct stack *dictionary_stack(const struct dictionary *dictionary, uint32_t id)
{
	return table_get(&dictionary->stacks, id);
}
