/* Waiting time, added up by whom it was for and by what was being done meanwhile. */
#pragma once

#include "cli/model/wait_class.h"

/* The thread or process at the other end of a wait. It lives as long as the wait graph. */
struct party {
	const struct thread *thread; /* NULL if it is not traced */
	uint32_t tid, pid;           /* 0 if unknown */
	char name[16];               /* of one that is not traced; raw text, which may be empty */
};

struct share {
	const struct party *other; /* the holder, or else whoever ended the wait; NULL if unknown */
	uint32_t wake_stack;       /* where it released the lock or ended the wait */
	struct doing doing;        /* what it did meanwhile; `thread` is NULL unless it is traced */
	/* Where the chain of waits ends: at a thread that ran, or at a wait that leads to no traced thread. That may be
	 * `doing`, or the wait that is being explained. */
	struct doing root;
	const struct party *root_other; /* of the root's wait, or NULL */
	uint64_t ns;
	uint64_t samples; /* how many CPU samples a running root's stack rests on */

	/* Until shares_settle: time that a sample or a sampled wait stands for, and the thread that it was taken from.
	 */
	uint64_t claimed_ns;
	const struct thread *claimed_from;
};

/* All zeros is an empty one. */
struct shares {
	struct map items;
	/* Some waits spanned so many switches of another thread that they were divided by its average. */
	bool estimated;
	/* There were so many that the smallest have lost their locks, and perhaps their stacks. Their time is kept. */
	bool is_thinned;
	uint32_t next_thinning; /* the count at which that is done again */
};

typedef VEC(struct share) share_list;

void shares_add(struct shares *shares, const struct share *share);
/* Adds every share of `from`, times `factor`. */
void shares_add_all(struct shares *shares, const struct shares *from, double factor);
/* If there are more than `limit`, the smaller half forget which lock they waited for. */
void shares_thin_locks(struct shares *shares, size_t limit);
void shares_free(struct shares *shares);

/* The longest first. The time in which a thread ran, or was between its recorded waits, is divided among its CPU
 * samples and its sampled waits, so the total stays the same. For `_cleanup_(share_list_free)`. */
share_list shares_settle(const struct shares *shares);

enum share_key {
	SHARE_OTHER = 1 << 0,
	SHARE_WAKE_STACK = 1 << 1,
	SHARE_DOING = 1 << 2,
	SHARE_ROOT = 1 << 3,       /* with its other end */
	SHARE_ANY_THREAD = 1 << 4, /* the same activity of different threads is one */
};

/* Merges the shares that agree in these keys. The other members are those of the longest. The longest comes first. */
share_list share_list_by(const share_list *list, unsigned keys);
void share_list_free(share_list *list);
