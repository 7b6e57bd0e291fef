/* Each definition is one allocation that holds its strings or frames, found by id in a hash table. */
#include "lib/trace/dictionary.h"

#include "lib/base/map.h"
#include "lib/trace/bounds.h"
#include "lib/trace/packed_stacks.h"

#define ALLOCATOR_OVERHEAD 16
/* A reader packs the stacks that come after so many. */
#define MOST_PLAIN_STACKS 32768

struct table {
	struct map by_id; /* of pointers */
	uint32_t last_id;
	size_t bytes;
};

struct dictionary {
	struct table images, locations, stacks;
	struct map stack_ids; /* by the hash of the frames; a collision moves on to the next key */
	struct packed_stacks packed;
	size_t packed_bytes; /* as if they were not packed, so that the limit is the same for all stacks */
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
	packed_stacks_free(&dictionary->packed);
	dictionary->packed_bytes = 0;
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
	       table_bytes(&dictionary->stacks) + map_bytes(&dictionary->stack_ids) + dictionary->packed_bytes;
}

static const void *copy_to(void *to, const void *from, size_t size)
{
	return size ? memcpy(to, from, size) : to;
}

static size_t image_bytes(const struct image *image)
{
	return sizeof(*image) + bytes_of(image->path).size + 1 + image->build_id.size;
}

void dictionary_forget_image(struct dictionary *dictionary, uint32_t id)
{
	struct image *image = (struct image *)table_get(&dictionary->images, id);

	if (!image)
		return;
	dictionary->images.bytes -= image_bytes(image) + ALLOCATOR_OVERHEAD;
	map_remove(&dictionary->images.by_id, id);
	free(image);
}

void dictionary_define_image(struct dictionary *dictionary, uint32_t id, const struct image *image)
{
	struct bytes path = bytes_of(image->path);
	struct image *copy = table_allocate(&dictionary->images, id, image_bytes(image));

	if (!copy)
		return;
	*copy = *image;
	copy->path = copy_to(copy + 1, path.data, path.size);
	copy->build_id.data = copy_to((char *)(copy + 1) + path.size + 1, image->build_id.data, image->build_id.size);
}

const char *frame_kind_name(enum frame_kind kind)
{
	static const char *const names[] = {
		[FRAME_KIND_NATIVE] = "native",
		[FRAME_KIND_KERNEL] = "kernel",
		[FRAME_KIND_INTERPRETED] = "interpreted",
		[FRAME_KIND_JIT] = "jit",
	};

	return kind < ARRAY_SIZE(names) ? names[kind] : NULL;
}

/* The room that a copy takes, with its terminator. */
static size_t text_bytes(const char *text, size_t limit)
{
	return (text ? strnlen(text, limit) : 0) + 1;
}

/* Copies to zeroed memory at *room, and moves that on. An empty text becomes NULL. */
static const char *copy_text(char **room, const char *text, size_t limit)
{
	size_t length = text_bytes(text, limit) - 1;
	const char *copy = length ? memcpy(*room, text, length) : NULL;

	*room += length + 1;
	return copy;
}

/* How many of the innermost inlined frames are within the limits, and the room that their texts take. */
static uint32_t inlined_that_fit(const struct location *location, size_t *bytes)
{
	/* If some are left out, the frame that says so needs the last place. */
	uint32_t limit =
		location->inlined_count > LOCATION_MAX_INLINED ? LOCATION_MAX_INLINED - 1 : location->inlined_count;
	uint32_t count = 0;

	for (*bytes = 0; count < limit; count++) {
		const struct inlined_frame *frame = &location->inlined[count];
		size_t more =
			text_bytes(frame->function, STRING_MAX_BYTES) + text_bytes(frame->file, SOURCE_PATH_MAX_BYTES);

		if (*bytes + more > LOCATION_MAX_INLINED_BYTES)
			break;
		*bytes += more;
	}
	return count;
}

void dictionary_define_location(struct dictionary *dictionary, uint32_t id, const struct location *location)
{
	size_t inlined_bytes;
	uint32_t kept = inlined_that_fit(location, &inlined_bytes);
	uint32_t count = kept < location->inlined_count ? kept + 1 : kept;
	size_t size = sizeof(*location) + count * sizeof(struct inlined_frame) + inlined_bytes +
		      text_bytes(location->symbol, STRING_MAX_BYTES) +
		      text_bytes(location->file, SOURCE_PATH_MAX_BYTES);
	struct location *copy = table_allocate(&dictionary->locations, id, size);

	if (!copy)
		return;
	struct inlined_frame *inlined = (struct inlined_frame *)(copy + 1);
	char *room = (char *)(inlined + count);

	*copy = *location;
	copy->symbol = copy_text(&room, location->symbol, STRING_MAX_BYTES);
	copy->file = copy_text(&room, location->file, SOURCE_PATH_MAX_BYTES);
	copy->inlined = inlined;
	copy->inlined_count = count;
	for (uint32_t i = 0; i < kept; i++) {
		inlined[i].function = copy_text(&room, location->inlined[i].function, STRING_MAX_BYTES);
		inlined[i].file = copy_text(&room, location->inlined[i].file, SOURCE_PATH_MAX_BYTES);
		inlined[i].line = location->inlined[i].line;
	}
	if (kept < count)
		inlined[kept].function = INLINED_LEFT_OUT;
}

static struct stack within_limit(const struct stack *stack)
{
	return (struct stack){.frames = stack->frames,
			      .depth = MIN(stack->depth, STACK_MAX_FRAMES),
			      .incomplete = stack->incomplete || stack->depth > STACK_MAX_FRAMES};
}

static size_t stack_bytes(const struct stack *stack)
{
	return sizeof(*stack) + stack->depth * sizeof(uint32_t);
}

static const struct stack *keep_stack(struct dictionary *dictionary, uint32_t id, const struct stack *stack)
{
	struct stack *copy = table_allocate(&dictionary->stacks, id, stack_bytes(stack));

	if (!copy)
		return NULL;
	*copy = *stack;
	copy->frames = copy_to(copy + 1, stack->frames, stack->depth * sizeof(uint32_t));
	return copy;
}

void dictionary_define_stack(struct dictionary *dictionary, uint32_t id, const struct stack *stack)
{
	struct stack kept = within_limit(stack);

	if (dictionary->stacks.by_id.count < MOST_PLAIN_STACKS) {
		keep_stack(dictionary, id, &kept);
	} else if (id && !table_get(&dictionary->stacks, id) && !id_map_get(&dictionary->packed.places, id)) {
		packed_stacks_add(&dictionary->packed, id, &kept);
		dictionary->packed_bytes += stack_bytes(&kept) + ALLOCATOR_OVERHEAD;
		dictionary->stacks.last_id = MAX(dictionary->stacks.last_id, id);
	}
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

void dictionary_add_lines(struct dictionary *dictionary, uint32_t id, const struct location *lines)
{
	_free_ struct location *old = (struct location *)dictionary_location(dictionary, id);

	if (!old)
		return;
	old->file = lines->file;
	old->line = lines->line;
	old->inlined = lines->inlined;
	old->inlined_count = lines->inlined_count;
	map_remove(&dictionary->locations.by_id, id);
	dictionary_define_location(dictionary, id, old);
}

static bool stacks_equal(const struct stack *a, const struct stack *b)
{
	return a->depth == b->depth && a->incomplete == b->incomplete &&
	       (a->depth == 0 || memcmp(a->frames, b->frames, a->depth * sizeof(uint32_t)) == 0);
}

uint32_t dictionary_add_stack(struct dictionary *dictionary, const struct stack *stack)
{
	struct stack kept = within_limit(stack);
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
	keep_stack(dictionary, id, &kept);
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

const struct stack *dictionary_read_stack(const struct dictionary *dictionary, uint32_t id, struct stack_room *room)
{
	return packed_stacks_get(&dictionary->packed, id, &room->stack, room->frames)
		       ?: table_get(&dictionary->stacks, id);
}

bool dictionary_stack_is_whole(const struct dictionary *dictionary, uint32_t id)
{
	struct stack head;
	const struct stack *stack =
		table_get(&dictionary->stacks, id) ?: packed_stacks_get(&dictionary->packed, id, &head, NULL);

	return stack && !stack->incomplete;
}

const struct stack *dictionary_stack(const struct dictionary *dictionary, uint32_t id)
{
	const struct stack *stack = table_get(&dictionary->stacks, id);
	struct stack_room room;

	if (stack || !packed_stacks_get(&dictionary->packed, id, &room.stack, room.frames))
		return stack;
	((struct dictionary *)dictionary)->packed_bytes -= stack_bytes(&room.stack) + ALLOCATOR_OVERHEAD;
	return keep_stack((struct dictionary *)dictionary, id, &room.stack);
}
