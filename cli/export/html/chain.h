/* One chain of the picture of who waits for whom, as a tree. Its root is what was waited for; then come parties and
 * what they did, in turn. The threads of a pool are one party. */
#pragma once

#include "cli/report/doing.h"

struct chain_node {
	uint64_t key, ns;
	uint64_t place; /* tells apart the waits for one object that a finding tells apart, such as by their stacks */
	bool is_party;
	struct party party;   /* the first of them */
	struct doing doing;   /* if it is no party */
	struct ledger ledger; /* a party's threads, or the stacks of running */
	char *text;           /* its own, in place of what `party` or `doing` would give; may be NULL */
	bool closes_cycle;    /* its other end is the chain's waiter */
	VEC(struct chain_node) children;
};

struct chain {
	struct chain_node root;
	struct chain_node waiters; /* only its children */
	bool is_deadlock;
};

/* Equal for waits for one lock, file or peer, and for waits without such an object that are in one place. */
uint64_t chain_key(const struct doing *doing);
/* Each adds the time to that child, which holds until the parent gets another. NULL if it has too many, or
 * is NULL itself. */
struct chain_node *chain_add_party(struct chain_node *parent, const struct party *party, uint64_t ns);
struct chain_node *chain_add_doing(struct chain_node *parent, const struct doing *doing, uint64_t ns);
/* Leaves out the branches that have little of the time. */
void chain_prune(struct chain *chain);
/* Whether a node below this one has the key. */
bool chain_has(const struct chain_node *node, uint64_t key);
void chain_write(const struct report *report, struct json *json, const struct chain *chain);
void chain_free(struct chain *chain);
