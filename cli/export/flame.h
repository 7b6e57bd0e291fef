/* Stacks as a tree of names: the root, each sample's group, then its frames from the outermost in. An
 * interpreter's machine code between and outside script frames is left out. */
#pragma once

#include "cli/export/callpath.h"
#include "cli/export/profile.h"

struct flame_node {
	uint32_t parent, name;
	uint64_t total, self;
	const struct frame_name *frame; /* the first that it stood for; NULL if it is no frame */
	bool has_many_lines, has_many_files;
	uint8_t tag; /* the caller's own */
};

struct flame {
	VEC(struct flame_node) nodes; /* the root is first, and a parent is before its children */
	struct texts names;           /* raw text */
	struct map children;          /* nodes by parent and name */
	struct map frame_names;       /* name numbers by frame */
	enum {
		FLAME_WHOLE,
		FLAME_MEASURING,
		FLAME_PRUNING
	} mode;
	uint64_t *sketch;     /* upper bounds of the totals, by the hash of a path */
	uint64_t least_total; /* of a frame that is kept */
};

/* `add_all` calls flame_add for each stack, and may be called more than once. If the tree would be too large, frames
 * that are too narrow to draw give way to one FLAME_NARROW in each caller. All other totals are exact. */
#define FLAME_NARROW "[narrow stacks]"
void flame_build(struct flame *flame, void (*add_all)(struct flame *flame, const void *context), const void *context);
/* `ending` is one more name inside the innermost frame, or NULL. The result is the innermost node, until the next call.
 */
struct flame_node *flame_add(struct flame *flame, const char *group, const struct callpath *path, const char *ending,
			     uint64_t amount);
void flame_add_profile(struct flame *flame, const struct profile *profile, struct names *names);
void flame_free(struct flame *flame);
