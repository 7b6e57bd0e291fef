/* Which kind of lock a futex belongs to, where that lock begins and who owns it. The kind comes from the library
 * function that waits, never from a guess at the words in memory. These are pure functions of their arguments. */
#pragma once

#include "bpf/abi/libc.h"
#include "lib/base/vec.h"

/* How far the layout of a library's locks is known. */
enum lock_layout {
	LAYOUT_UNKNOWN,
	LAYOUT_GLIBC,
	LAYOUT_NEWER_GLIBC, /* newer than any that we have read, but its code looks the same */
};

/* glibc has laid conditions out in three ways, and changed its rwlocks together with the second. Distributions have
 * backported the third, so the version does not tell. */
enum condition_layout {
	CONDITION_UNKNOWN,
	CONDITION_BEFORE_2_25,
	CONDITION_2_25,
	CONDITION_2_41,
};

/* A piece of a public function that can wait. */
struct waiting_code {
	uint64_t start, end;
	enum lock_kind kind;
	bool is_jumped_to; /* it is outside the function's own extent, as the target of a tail call is */
};

/* One file. All zeros describes a file that has nothing to do with locks. */
struct lock_library {
	VEC(struct waiting_code) code;
	enum lock_layout layout;
	enum condition_layout conditions;
	bool is_all_glibc;  /* it has none of the program's code */
	const char *caveat; /* what a capture must say when a thread waits in this file, or NULL */
};

/* The waiter's innermost frames, as far as they are in the library. */
struct wait_frames {
	uint64_t addresses[LIBC_WAIT_FRAMES]; /* the file's own, each inside the instruction that waits or calls */
	unsigned count;
	bool has_caller; /* the stack has more than one frame, in whatever file */
};

enum owner_form {
	OWNER_NONE,
	OWNER_TID,        /* the thread's id as its process sees it */
	OWNER_HANDLE,     /* perhaps its pthread_t, and perhaps no thread's at all */
	OWNER_DESCRIPTOR, /* an address inside its descriptor */
};

struct lock_owner {
	enum owner_form form;
	uint64_t value;
	uint64_t address; /* where to read it again; 0 if it never changes */
	bool is_certain;  /* a value that is no live thread's means that the owner is gone */
};

struct lock_identity {
	enum lock_kind kind;
	uint64_t object;
	struct lock_owner owner;
};

struct lock_identity lock_identify(const struct lock_library *library, const struct wait_frames *frames,
				   const struct futex_wait *wait);

/* How many bytes the owner takes at its address, and the value that those bytes stand for. */
size_t lock_owner_bytes(const struct lock_owner *owner);
uint64_t lock_owner_value(const struct lock_owner *owner, uint64_t bytes);

/* The pthread_t values that an owner of the form OWNER_HANDLE or OWNER_DESCRIPTOR may stand for, likeliest first, from
 * index 0 until it returns 0. */
uint64_t lock_owner_handle(const struct lock_owner *owner, unsigned index);
