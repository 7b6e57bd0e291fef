#include "cli/report/races/shadow.h"

#define WORD_BYTES 8
#define REGION_BYTES 256
#define REGION_WORDS (REGION_BYTES / WORD_BYTES)

struct remembered {
	struct memory_access access;
	uint8_t bytes; /* a bit for each byte of the word of which it is still among the latest */
};

typedef VEC(struct remembered) word_history;

struct region {
	word_history words[REGION_WORDS];
};

struct shadow shadow_new(void)
{
	return (struct shadow){MAP_OF(struct region *)};
}

void shadow_free(struct shadow *shadow)
{
	MAP_FOREACH(struct region *, region, &shadow->regions) {
		for (size_t i = 0; i < REGION_WORDS; i++)
			vec_free(&(*region)->words[i]);
		free(*region);
	}
	map_free(&shadow->regions);
}

static uint64_t last_byte(uint64_t address, uint64_t size)
{
	return address + MIN(size - 1, UINT64_MAX - address);
}

/* The bytes of a word that lie from `first` to `last`, which overlap it. */
static uint8_t bytes_within(uint64_t word, uint64_t first, uint64_t last)
{
	uint64_t base = word * WORD_BYTES;

	return 0xff << (MAX(first, base) - base) & 0xff >> (WORD_BYTES - 1 - MIN(last - base, WORD_BYTES - 1));
}

static word_history *history_of(struct shadow *shadow, uint64_t word)
{
	struct region **region = map_put(&shadow->regions, word / REGION_WORDS, NULL);

	*region = *region ?: xcalloc(1, sizeof(**region));
	return &(*region)->words[word % REGION_WORDS];
}

void shadow_add(struct shadow *shadow, uint64_t address, const struct memory_access *access, const vector_clock *seen,
		shadow_race_fn *race, void *context)
{
	uint64_t last = last_byte(address, access->size);

	for (uint64_t word = address / WORD_BYTES; word <= last / WORD_BYTES; word++) {
		word_history *history = history_of(shadow, word);
		uint8_t bytes = bytes_within(word, address, last);
		size_t kept = 0;

		VEC_FOREACH(old, history) {
			bool ordered = epoch_precedes(old->access.epoch, seen);
			uint8_t shared = old->bytes & bytes;

			if (shared && !ordered && (access->is_write || old->access.is_write))
				race(context, word * WORD_BYTES + __builtin_ctz(shared), &old->access, access);
			/* Whatever would race with the old access now races with the new one. */
			if (ordered && (access->is_write || !old->access.is_write))
				old->bytes &= ~bytes;
			if (old->bytes)
				history->items[kept++] = *old;
		}
		history->count = kept;
		vec_push(history, (struct remembered){.access = *access, .bytes = bytes});
	}
}

static void forget_in_region(struct region *region, uint64_t number, uint64_t first, uint64_t last)
{
	uint64_t last_word = MIN(last / WORD_BYTES, number * REGION_WORDS + REGION_WORDS - 1);

	for (uint64_t word = MAX(first / WORD_BYTES, number * REGION_WORDS); word <= last_word; word++)
		VEC_FOREACH(old, &region->words[word % REGION_WORDS])
			old->bytes &= ~bytes_within(word, first, last);
}

void shadow_forget(struct shadow *shadow, uint64_t address, uint64_t size)
{
	uint64_t last = last_byte(address, size);

	if (size == 0)
		return;
	if (size / REGION_BYTES > shadow->regions.count) {
		MAP_FOREACH(struct region *, region, &shadow->regions)
			forget_in_region(*region, map_key(region), address, last);
		return;
	}
	for (uint64_t number = address / REGION_BYTES; number <= last / REGION_BYTES; number++) {
		struct region **region = map_get(&shadow->regions, number);

		if (region)
			forget_in_region(*region, number, address, last);
	}
}
