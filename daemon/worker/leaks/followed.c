#include "daemon/worker/leaks/followed.h"

#include "daemon/worker/libc/chunks.h"
#include "proto/events.h"

#define MOST_BLOCKS 2048
#define COPIED_WORDS 32
/* A block is checked at this age, and then whenever its age has doubled. */
#define FIRST_CHECK_NS (250 * NS_PER_MS)
#define LAST_CHECK_NS (16 * NS_PER_SEC)
#define MOST_CHECKS_AT_ONCE 64

struct block_copy {
	uint64_t id, born_ns, next_age_ns;
	uint64_t chunk_bytes; /* 0 unless the allocator's marks can be read */
	enum block_state state;
	bool was_resident;
	unsigned word_count;
	uint64_t words[COPIED_WORDS];
};

int followed_open(struct followed *followed, int dir_fd, pid_t pid, struct inbox *inbox)
{
	*followed = (struct followed){.inbox = inbox, .pid = pid, .blocks = MAP_OF(struct block_copy)};
	int r = pages_open(&followed->pages, dir_fd);

	followed->pages.deadline_ns = UINT64_MAX;
	return r;
}

void followed_close(struct followed *followed)
{
	pages_close(&followed->pages);
	map_free(&followed->blocks);
}

bool followed_is_full(const struct followed *followed)
{
	return followed->blocks.count >= MOST_BLOCKS;
}

/* -ENOENT if the process has no such page, and -EAGAIN if it is swapped out or the process is gone. */
static int read_block(struct followed *followed, uint64_t address, uint64_t *words, size_t count)
{
	uint64_t swapped;

	if (pages_read(&followed->pages, address, words, count * sizeof(*words), true) == 0)
		return 0;
	return pages_count(&followed->pages, address, address + 1, &swapped) == 0 && !swapped ? -ENOENT : -EAGAIN;
}

static uint64_t read_word(struct followed *followed, uint64_t address, uint64_t otherwise)
{
	uint64_t word;

	return read_block(followed, address, &word, 1) == 0 ? word : otherwise;
}

static bool is_marked_free(struct followed *followed, uint64_t address, uint64_t known_bytes)
{
	uint64_t head = read_word(followed, chunk_head_at(address), known_bytes);

	if (chunk_bytes(head) != known_bytes)
		return true;
	return !chunk_is_mapped(head) &&
	       chunk_follows_free(read_word(followed, chunk_head_at(address + known_bytes), ~0ULL));
}

uint64_t followed_add(struct followed *followed, const struct new_block *block)
{
	uint64_t page_left = PAGES_PAGE_BYTES - block->address % PAGES_PAGE_BYTES, size = block->least_size;
	struct block_copy copy = {.id = block->id, .born_ns = block->time_ns, .next_age_ns = FIRST_CHECK_NS};

	if (block->is_chunk && !block->is_reused)
		copy.chunk_bytes = chunk_bytes(read_word(followed, chunk_head_at(block->address), 0));
	if (copy.chunk_bytes)
		size = chunk_usable_bytes(copy.chunk_bytes);
	copy.word_count = MIN(MAX(MIN(size, page_left) / sizeof(uint64_t), 1), COPIED_WORDS);
	copy.was_resident = !block->is_reused && read_block(followed, block->address, copy.words, copy.word_count) == 0;
	if (block->is_reused)
		copy.state = BLOCK_IS_REUSED;
	else if (copy.chunk_bytes && is_marked_free(followed, block->address, copy.chunk_bytes))
		copy.state = BLOCK_IS_FREED;
	/* A block that is gone waits under its number until it is reported, since another can have its address. */
	bool is_gone = copy.state != BLOCK_IS_INTACT;

	if (is_gone)
		copy.next_age_ns = 0;
	*(struct block_copy *)map_put(&followed->blocks, is_gone ? ~block->id : block->address, NULL) = copy;
	followed->due_ns = 0;
	return is_gone ? 0 : copy.chunk_bytes;
}

static void report(struct followed *followed, const struct block_copy *copy, enum block_state state, uint64_t now_ns)
{
	INBOX_ADD_EVENT(followed->inbox, BLOCK_CHECK, NULL, .pid = followed->pid, .block = copy->id, .state = state,
			.age = now_ns - copy->born_ns);
}

void followed_reuse(struct followed *followed, uint64_t address, uint64_t now_ns)
{
	const struct block_copy *copy = map_get(&followed->blocks, address);

	if (!copy)
		return;
	report(followed, copy, BLOCK_IS_REUSED, now_ns);
	map_remove(&followed->blocks, address);
}

/* A word that was 0 says nothing of whose block this is. */
static enum block_state compare(const uint64_t *before, const uint64_t *now, unsigned count)
{
	unsigned telling = 0, lost = 0;

	for (unsigned i = 0; i < count; i++) {
		telling += before[i] != 0;
		lost += before[i] != 0 && before[i] != now[i];
	}
	if (2 * lost > telling)
		return BLOCK_IS_OVERWRITTEN;
	return memcmp(before, now, count * sizeof(*now)) == 0 ? BLOCK_IS_INTACT : BLOCK_IS_MODIFIED;
}

/* Returns false if nothing can be told just now. */
static bool look(struct followed *followed, uint64_t address, struct block_copy *copy)
{
	uint64_t words[COPIED_WORDS] = {};
	int r = read_block(followed, address, words, copy->word_count);

	if (r == -EAGAIN)
		return false;
	if ((r < 0 && copy->was_resident) ||
	    (copy->chunk_bytes && is_marked_free(followed, address, copy->chunk_bytes)))
		copy->state = BLOCK_IS_FREED;
	else
		copy->state = compare(copy->words, words, copy->word_count);
	copy->was_resident = r == 0;
	memcpy(copy->words, words, sizeof(words));
	return true;
}

/* Returns whether the block is to be checked again. */
static bool check(struct followed *followed, struct block_copy *copy, uint64_t now_ns)
{
	if (copy->state > BLOCK_IS_MODIFIED || look(followed, map_key(copy), copy))
		report(followed, copy, copy->state, now_ns);
	copy->next_age_ns *= 2;
	return copy->state <= BLOCK_IS_MODIFIED && copy->next_age_ns <= LAST_CHECK_NS;
}

void followed_check(struct followed *followed, uint64_t now_ns)
{
	uint64_t ended[MOST_CHECKS_AT_ONCE];
	size_t checks = 0, ended_count = 0;

	if (now_ns < followed->due_ns)
		return;
	followed->due_ns = UINT64_MAX;
	MAP_FOREACH(struct block_copy, copy, &followed->blocks) {
		if (copy->born_ns + copy->next_age_ns <= now_ns && checks++ < MOST_CHECKS_AT_ONCE &&
		    !check(followed, copy, now_ns))
			ended[ended_count++] = map_key(copy);
		else
			followed->due_ns = MIN(followed->due_ns, copy->born_ns + copy->next_age_ns);
	}
	for (size_t i = 0; i < ended_count; i++)
		map_remove(&followed->blocks, ended[i]);
}
