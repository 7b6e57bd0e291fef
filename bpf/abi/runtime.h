/* What the stack walker is told of a process's language runtime, and what it says of that runtime's frames. */
#pragma once

#include <linux/types.h>

enum runtime_kind {
	RUNTIME_NONE,
#define RUNTIME(id, ...) RUNTIME_##id,
#include "bpf/abi/runtimes.def"
#undef RUNTIME
	RUNTIME_KIND_COUNT,
};

/* Each runtime's walker is an enum program_part of its own. */
#define PART_OF_RUNTIME(kind) (1U << (8 + (kind)))
#define PARTS_OF_RUNTIMES (PART_OF_RUNTIME(RUNTIME_KIND_COUNT) - PART_OF_RUNTIME(RUNTIME_NONE + 1))

/* Addresses and offsets in one process. `own` holds a struct from bpf/abi/runtimes/. */
struct runtime_layout {
	__u64 kind; /* enum runtime_kind */
	__u64 own[47];
};

/* Among a record's frames, a runtime writes pairs of words. The first has a tag, which no address has, and 56 bits of
 * the runtime's own; all of the second is its own. */
enum runtime_tag {
	/* A frame. Its name is looked up once for each such pair, so the two words must tell it from whatever else may
	 * later be at the same address. */
	TAG_FRAME = 0xa0,
	/* No frame, but what the runtime said of a wait as the stack was walked. It is never a stack's first word. */
	TAG_WAIT = 0xa1,
};

#define TAG_SHIFT 56
#define TAG_OF(word) ((word) >> TAG_SHIFT)
#define UNTAGGED(word) ((word) & ((1ULL << TAG_SHIFT) - 1))
#define TAGGED(tag, bits) ((__u64)(tag) << TAG_SHIFT | UNTAGGED(bits))
