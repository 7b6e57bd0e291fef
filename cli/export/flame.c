#include "cli/export/flame.h"

struct growth {
	struct flame *flame;
	struct names *names;
	struct map children;    /* nodes by parent and name */
	struct map frame_names; /* name numbers by frame */
};

static uint32_t frame_name_number(struct growth *growth, const struct frame_name *frame)
{
	bool added;
	uint32_t *number = map_put(&growth->frame_names, callpath_frame_key(frame), &added);

	if (added) {
		/* Flame graph tools know a kernel frame by this ending. */
		_free_ char *text = xasprintf("%s%s", frame->label, frame->kind == FRAME_KIND_KERNEL ? "_[k]" : "");

		*number = texts_number(&growth->flame->names, text, NULL);
	}
	return *number;
}

static uint32_t descend(struct growth *growth, uint32_t parent, uint32_t name, uint64_t amount)
{
	uint32_t *child = map_put(&growth->children, (uint64_t)parent << 32 | name, NULL);

	if (!*child)
		*child = vec_push(&growth->flame->nodes, (struct flame_node){parent, name});
	growth->flame->nodes.items[*child].total += amount;
	return *child;
}

void flame_build(struct flame *flame, const struct profile *profile, const struct source *source)
{
	struct growth growth = {flame, source->names, MAP_OF(uint32_t), MAP_OF(uint32_t)};

	*flame = (struct flame){.names = TEXTS_EMPTY};
	vec_push(&flame->nodes, (struct flame_node){.name = texts_number(&flame->names, "all", NULL)});
	VEC_FOREACH(sample, &profile->samples) {
		struct callpath path;

		if (sample->amount == 0)
			continue;
		uint32_t group = texts_number(&flame->names, profile->groups.all.items[sample->group], NULL);
		uint32_t node = descend(&growth, 0, group, sample->amount);

		callpath_of(growth.names, sample->stack, sample->call_site, &path);
		while (path.depth > 0)
			node = descend(&growth, node, frame_name_number(&growth, path.frames[--path.depth]),
				       sample->amount);
		flame->nodes.items[node].self += sample->amount;
		flame->nodes.items[0].total += sample->amount;
	}
	map_free(&growth.children);
	map_free(&growth.frame_names);
}

void flame_free(struct flame *flame)
{
	vec_free(&flame->nodes);
	texts_free(&flame->names);
}
