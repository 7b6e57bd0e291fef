#include "daemon/worker/libc/arenas.h"

#include "daemon/worker/libc/chunks.h"
#include "lib/base/map.h"

#define WORD sizeof(uint64_t)
#define SCAN_STEP (4 * KIB)
#define MAX_SCAN_BYTES (256 * KIB)
#define MAX_ARENAS 4096
#define MAX_HEAPS 65536
#define TRIES_FOR_EACH_LIST 8

#define FAST_BINS 10
#define BINS 127
#define SMALL_BIN_LIMIT 64
/* A heap of any arena but the main one is aligned to this, and has as much reserved. */
#define HEAP_ALIGNMENT (64 * MIB)
/* An arena takes at least this from the system, and has fewer threads. */
#define MIN_SYSTEM_BYTES (32 * KIB)
#define DEFAULT_MMAP_MAX 65536
#define DEFAULT_ARENA_TEST 8

/* The part of struct malloc_state that is the same in every version. */
struct arena {
	uint64_t fast_bins[FAST_BINS];
	uint64_t top, last_remainder;
	struct {
		uint64_t forward, back;
	} bins[BINS];
	uint32_t bin_map[4];
	uint64_t next, next_free;
	uint64_t counts[2]; /* attached_threads and system_mem; before 2.23, system_mem and its maximum */
};

/* What comes before `fast_bins`: the lock and flags, and from 2.27 another flag. */
static const uint64_t header_sizes[] = {16, 8};

struct chunk {
	uint64_t previous_size, size, forward, back;
};

struct heap_header {
	uint64_t arena, previous;
};

/* The middle of struct malloc_par. */
struct mmap_totals {
	int32_t count, limit, peak_count, is_threshold_fixed;
};

static int read_arena(const struct arena_memory *memory, uint64_t top, struct arena *arena)
{
	return memory->read(memory->context, top - offsetof(struct arena, top), arena, sizeof(*arena), true);
}

/* A bin's two links stand for those of a chunk at this address. */
static uint64_t bin_address(uint64_t top, unsigned bin)
{
	return top + 2 * WORD * bin;
}

static bool is_chunk_address(uint64_t address)
{
	return address && address % CHUNK_ALIGNMENT == 0;
}

/* The last bin is never used, so it always links to itself. */
static bool has_shape_of_arena(const struct arena *arena, uint64_t top)
{
	for (unsigned bin = 0; bin < BINS; bin++)
		if (!arena->bins[bin].forward || !arena->bins[bin].back ||
		    (arena->bins[bin].forward | arena->bins[bin].back) % WORD)
			return false;
	return arena->top && arena->next && arena->bins[BINS - 1].forward == bin_address(top, BINS - 1);
}

/* The arenas are a ring, which must lead back to the main one. */
static int follow_ring(struct arenas *arenas, const struct arena_memory *memory, uint64_t main_top, uint64_t to_top)
{
	uint64_t top = main_top;

	arenas->tops.count = 0;
	do {
		struct arena arena;
		int r = read_arena(memory, top, &arena);

		if (r == -ETIME)
			return r;
		if (r < 0 || !has_shape_of_arena(&arena, top) || arenas->tops.count == MAX_ARENAS)
			return -ENOENT;
		if (top == main_top)
			arenas->main_bytes = arena.counts[arena.counts[0] < MIN_SYSTEM_BYTES];
		vec_push(&arenas->tops, top);
		top = arena.next + to_top;
	} while (top != main_top);
	return 0;
}

/* The top chunk is in an arena's newest heap, and each heap names the one before. */
static int add_heaps(struct arenas *arenas, const struct arena_memory *memory, uint64_t top, uint64_t to_top)
{
	struct heap_header header;
	uint64_t top_chunk;
	int r = memory->read(memory->context, top, &top_chunk, sizeof(top_chunk), true);

	if (r < 0)
		return r;
	for (uint64_t heap = top_chunk - top_chunk % HEAP_ALIGNMENT; heap; heap = header.previous) {
		r = memory->read(memory->context, heap, &header, sizeof(header), true);
		if (r < 0)
			return r;
		if (heap % HEAP_ALIGNMENT || header.arena != top - to_top || arenas->heaps.count == MAX_HEAPS)
			return -ENOENT;
		vec_push(&arenas->heaps, heap);
	}
	return 0;
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int try_main_arena(struct arenas *arenas, const struct arena_memory *memory, uint64_t top)
{
	for (size_t i = 0; i < ARRAY_SIZE(header_sizes); i++) {
		uint64_t to_top = header_sizes[i] + offsetof(struct arena, top);
		int r = follow_ring(arenas, memory, top, to_top);

		arenas->heaps.count = 0;
		for (size_t other = 1; r == 0 && other < arenas->tops.count; other++)
			r = add_heaps(arenas, memory, arenas->tops.items[other], to_top);
		vec_sort(&arenas->heaps, compare_addresses);
		if (r == 0 || r == -ETIME)
			return r;
	}
	return -ENOENT;
}

/* Whether words[at] is the last link of a run of empty bins. */
static bool ends_empty_bins(const uint64_t *words, size_t at, uint64_t start)
{
	uint64_t bin = start + (at - 3) * WORD;

	return words[at - 1] == bin && words[at] == bin && words[at + 1] != bin + 2 * WORD;
}

/* struct malloc_par is known by two settings that are hardly ever changed. 2.35 put 20 bytes between them. */
static void find_large_blocks(struct arenas *arenas, const uint64_t *words, size_t count)
{
	static const size_t totals_offsets[] = {2 * WORD, 2 * WORD + 20};
	size_t found = 0;

	for (size_t at = 0; at + 10 <= count; at++) {
		for (size_t i = 0; words[at] == DEFAULT_ARENA_TEST && i < ARRAY_SIZE(totals_offsets); i++) {
			const uint64_t *bytes =
				words + at + (totals_offsets[i] + sizeof(struct mmap_totals) + 7) / WORD;
			struct mmap_totals totals;

			memcpy(&totals, (const uint8_t *)(words + at) + totals_offsets[i], sizeof(totals));
			if (totals.limit != DEFAULT_MMAP_MAX || totals.count < 0 || (bytes[0] | bytes[1]) % SCAN_STEP)
				continue;
			arenas->large_block_bytes = bytes[0];
			found++;
		}
	}
	arenas->knows_large_blocks = found == 1;
}

bool arenas_are_in_file(const char *path)
{
	const char *name = strrchr(path, '/');

	return name && (starts_with(name, "/libc.so.6") || starts_with(name, "/libc-2."));
}

int arenas_find(struct arenas *arenas, const struct arena_memory *memory, uint64_t start, uint64_t end)
{
	size_t count = MIN(end - start, MAX_SCAN_BYTES) / SCAN_STEP * SCAN_STEP / WORD;
	_free_ uint64_t *words = xcalloc(count + 1, WORD);

	/* A page that cannot be read stays zero. */
	for (size_t at = 0; at < count; at += SCAN_STEP / WORD)
		if (memory->read(memory->context, start + at * WORD, words + at, SCAN_STEP, false) == -ETIME)
			return -ETIME;
	find_large_blocks(arenas, words, count);
	for (size_t at = 2 * BINS + 1; at < count; at++) {
		if (!ends_empty_bins(words, at, start))
			continue;
		int r = try_main_arena(arenas, memory, start + (at - 2 * BINS - 1) * WORD);

		if (r != -ENOENT)
			return r;
	}
	return -ENOENT;
}

void arenas_free(struct arenas *arenas)
{
	vec_free(&arenas->tops);
	vec_free(&arenas->heaps);
}

bool arenas_have_heap_at(const struct arenas *arenas, uint64_t address)
{
	uint64_t heap = address - address % HEAP_ALIGNMENT;

	return arenas->heaps.count > 0 &&
	       bsearch(&heap, arenas->heaps.items, arenas->heaps.count, sizeof(heap), compare_addresses);
}

uint64_t arenas_next_edge(const struct arenas *arenas, uint64_t address)
{
	VEC_FOREACH(heap, &arenas->heaps)
		if (*heap + HEAP_ALIGNMENT > address)
			return *heap > address ? *heap : *heap + HEAP_ALIGNMENT;
	return UINT64_MAX;
}

struct walk {
	const struct arena_memory *memory;
	struct map seen; /* each chunk that has been counted, to the pass that met it last */
	uint64_t pass;   /* rises with each try at a list */
	uint64_t bytes;
	uint64_t at; /* the chunk that was read last */
	bool afresh;
};

static int read_chunk(struct walk *walk, uint64_t address, struct chunk *chunk)
{
	walk->at = address;
	if (!is_chunk_address(address))
		return -EFAULT;
	return walk->memory->read(walk->memory->context, address, chunk, sizeof(*chunk), walk->afresh);
}

static uint64_t size_of(const struct chunk *chunk)
{
	return chunk->size & ~CHUNK_FLAGS;
}

static bool has_sound_size(const struct chunk *chunk)
{
	return size_of(chunk) >= CHUNK_LEAST_BYTES && size_of(chunk) < CHUNK_MOST_BYTES &&
	       size_of(chunk) % CHUNK_ALIGNMENT == 0 && !(chunk->size & CHUNK_MAPPED);
}

/* Bin 0 is the unsorted one, and each small bin after it has one size. Free neighbours are always merged. */
static bool belongs_in_bin(const struct chunk *chunk, unsigned bin)
{
	if (!has_sound_size(chunk) || !(chunk->size & CHUNK_PREVIOUS_IN_USE))
		return false;
	return bin == 0 || MIN(size_of(chunk) / CHUNK_ALIGNMENT, SMALL_BIN_LIMIT) == MIN(bin + 1, SMALL_BIN_LIMIT);
}

/* Counts a chunk once. -ELOOP if this pass has met it already. */
static int take_chunk(struct walk *walk, uint64_t address, const struct chunk *chunk)
{
	uint64_t *pass = map_put(&walk->seen, address, NULL), bytes = 0;
	int r = 0;

	if (*pass == walk->pass)
		return -ELOOP;
	if (*pass == 0)
		r = walk->memory->count(walk->memory->context, address, address + size_of(chunk), &bytes);
	if (r < 0)
		return r;
	*pass = walk->pass;
	walk->bytes += bytes;
	return 0;
}

/* Odd tries go backwards, so that a long list with a busy spot in it is read from both sides. They are done when they
 * meet a chunk of the try before. */
static int walk_bin(struct walk *walk, uint64_t top, unsigned bin, unsigned try)
{
	uint64_t head = bin_address(top, bin), previous = head;
	bool backwards = try % 2;
	struct chunk chunk;
	int r = walk->memory->read(walk->memory->context, head, &chunk, sizeof(chunk), walk->afresh);

	while (r == 0) {
		uint64_t address = backwards ? chunk.back : chunk.forward;
		const uint64_t *pass = map_get(&walk->seen, address);

		if (address == head)
			return 0;
		r = read_chunk(walk, address, &chunk);
		if (r < 0)
			return r;
		if (!belongs_in_bin(&chunk, bin) || (backwards ? chunk.forward : chunk.back) != previous)
			return -EFAULT;
		if (backwards && pass && *pass == walk->pass - 1)
			return 0;
		r = take_chunk(walk, address, &chunk);
		previous = address;
	}
	return r;
}

static int read_fast_chunk(struct walk *walk, uint64_t address, unsigned bin, struct chunk *chunk)
{
	int r = read_chunk(walk, address, chunk);

	if (r < 0)
		return r;
	return size_of(chunk) == CHUNK_LEAST_BYTES + (uint64_t)bin * CHUNK_ALIGNMENT ? 0 : -EFAULT;
}

/* From 2.32 a link is mixed with the number of the page that it is on. Only one reading of it leads to a chunk of the
 * bin's size. */
static int walk_fast_bin(struct walk *walk, uint64_t top, unsigned bin, unsigned try __attribute__((unused)))
{
	uint64_t address, head = top - offsetof(struct arena, top) + bin * WORD;
	struct chunk chunk;
	int r = walk->memory->read(walk->memory->context, head, &address, sizeof(address), walk->afresh);

	if (r < 0 || !address)
		return r;
	r = read_fast_chunk(walk, address, bin, &chunk);
	while (r == 0) {
		uint64_t plain = chunk.forward, unmixed = plain ^ (address + offsetof(struct chunk, forward)) >> 12;

		r = take_chunk(walk, address, &chunk);
		if (r < 0 || !plain || !unmixed)
			return r;
		address = unmixed;
		r = read_fast_chunk(walk, address, bin, &chunk);
		if (r == -EFAULT) {
			address = plain;
			r = read_fast_chunk(walk, address, bin, &chunk);
		}
	}
	return r;
}

static int walk_top(struct walk *walk, uint64_t top, unsigned bin __attribute__((unused)),
		    unsigned try __attribute__((unused)))
{
	uint64_t address, again;
	struct chunk chunk = {0};
	int r = walk->memory->read(walk->memory->context, top, &address, sizeof(address), walk->afresh);

	/* An arena that has not allocated yet has its first bin for a top. */
	if (r < 0 || address == bin_address(top, 0))
		return r;
	walk->at = address;
	if (!is_chunk_address(address))
		return -EFAULT;
	/* Nothing may have touched the page after its size. */
	r = walk->memory->read(walk->memory->context, address, &chunk, offsetof(struct chunk, forward), walk->afresh);
	if (r < 0)
		return r;
	r = walk->memory->read(walk->memory->context, top, &again, sizeof(again), walk->afresh);
	if (r < 0)
		return r;
	return address == again && has_sound_size(&chunk) ? take_chunk(walk, address, &chunk) : -EFAULT;
}

typedef int walk_fn(struct walk *walk, uint64_t top, unsigned bin, unsigned try);

/* A list that breaks at another chunk each time turns over faster than it can be read. Chunks that are free so briefly
 * add up to little, so what has been seen of it will do. One that breaks at the same chunk is damaged or swapped out.
 */
static bool walk_patiently(struct walk *walk, walk_fn *walk_list, uint64_t top, unsigned bin)
{
	uint64_t broke_at[TRIES_FOR_EACH_LIST];
	bool is_stuck = false;

	for (unsigned try = 0; try < TRIES_FOR_EACH_LIST; try++) {
		walk->pass++;
		walk->at = 0;
		walk->afresh = try >= 2;
		int r = walk_list(walk, top, bin, try);

		if (r == 0 || r == -ETIME)
			return r == 0;
		broke_at[try] = walk->at;
		is_stuck = try >= 4 && broke_at[try] == broke_at[try - 2] && broke_at[try] == broke_at[try - 4];
	}
	return !is_stuck;
}

/* The large chunks come first, since they are fewer and have most of the bytes. */
struct free_chunks arenas_count_free(const struct arenas *arenas, const struct arena_memory *memory)
{
	struct walk walk = {.memory = memory, .seen = MAP_OF(uint64_t)};
	struct free_chunks chunks = {.has_all_large = true};

	VEC_FOREACH(top, &arenas->tops) {
		chunks.has_all_large &= walk_patiently(&walk, walk_top, *top, 0);
		for (unsigned bin = BINS; bin-- > SMALL_BIN_LIMIT - 1;)
			chunks.has_all_large &= walk_patiently(&walk, walk_bin, *top, bin);
	}
	chunks.large_bytes = walk.bytes;
	chunks.has_all = chunks.has_all_large;
	VEC_FOREACH(top, &arenas->tops) {
		chunks.has_all &= walk_patiently(&walk, walk_bin, *top, 0);
		for (unsigned bin = SMALL_BIN_LIMIT - 1; bin-- > 1;)
			chunks.has_all &= walk_patiently(&walk, walk_bin, *top, bin);
		for (unsigned bin = FAST_BINS; bin-- > 0;)
			chunks.has_all &= walk_patiently(&walk, walk_fast_bin, *top, bin);
	}
	map_free(&walk.seen);
	chunks.bytes = walk.bytes;
	return chunks;
}
