/* The heap blocks of one process that are being followed. Each is read from outside now and then, and compared with a
 * copy of its first bytes. Only the outcome goes into the capture. */
#pragma once

#include "daemon/worker/counters/pages.h"
#include "daemon/worker/stream/inbox.h"

struct followed {
	struct inbox *inbox;
	pid_t pid;
	struct pages pages;
	struct map blocks; /* by address */
	uint64_t due_ns;   /* of the next check */
};

struct new_block {
	uint64_t id, address, time_ns;
	uint64_t least_size; /* that its site has asked for */
	bool is_chunk;       /* of glibc's allocator */
	bool is_reused;      /* already */
};

/* `dir_fd` is from proc_open. */
int followed_open(struct followed *followed, int dir_fd, pid_t pid, struct inbox *inbox);
void followed_close(struct followed *followed);
bool followed_is_full(const struct followed *followed);
/* Takes the first look. Returns the block's size if the allocator's marks give it, and otherwise 0. */
uint64_t followed_add(struct followed *followed, const struct new_block *block);
/* The allocator has handed this address out, so a block that was there has been freed. */
void followed_reuse(struct followed *followed, uint64_t address, uint64_t now_ns);
/* Checks the blocks that are due. */
void followed_check(struct followed *followed, uint64_t now_ns);
