/* A profile as a tree of names: the root, each sample's group, then its frames from the outermost in. */
#pragma once

#include "cli/export/callpath.h"
#include "cli/export/profile.h"

struct flame_node {
	uint32_t parent, name;
	uint64_t total, self;
};

struct flame {
	VEC(struct flame_node) nodes; /* the root is first, and a parent is before its children */
	struct texts names;           /* raw text */
};

void flame_build(struct flame *flame, const struct profile *profile, const struct source *source);
void flame_free(struct flame *flame);
