#include "cli/export/flame.h"

static uint32_t frame_name_number(struct flame *flame, const struct frame_name *frame)
{
	bool added;
	uint32_t *number = map_put(&flame->frame_names, callpath_frame_key(frame), &added);

	if (added) {
		/* Flame graph tools know a kernel frame by this ending. */
		_free_ char *text = xasprintf("%s%s", frame->label, frame->kind == FRAME_KIND_KERNEL ? "_[k]" : "");

		*number = texts_number(&flame->names, text, NULL);
	}
	return *number;
}

static uint32_t descend(struct flame *flame, uint32_t parent, uint32_t name, const struct frame_name *frame,
			uint64_t amount)
{
	uint32_t *child = map_put(&flame->children, (uint64_t)parent << 32 | name, NULL);

	if (!*child)
		*child = vec_push(&flame->nodes, (struct flame_node){.parent = parent, .name = name, .frame = frame});
	struct flame_node *node = &flame->nodes.items[*child];

	node->total += amount;
	if (frame && node->frame && frame != node->frame) {
		node->has_many_lines |= frame->line != node->frame->line;
		node->has_many_files |= !streq(frame->file ?: "", node->frame->file ?: "");
	}
	return *child;
}

void flame_start(struct flame *flame)
{
	*flame = (struct flame){.names = TEXTS_EMPTY, .children = MAP_OF(uint32_t), .frame_names = MAP_OF(uint32_t)};
	vec_push(&flame->nodes, (struct flame_node){.name = texts_number(&flame->names, "all", NULL)});
}

/* The path's depth if it has none. */
static uint32_t innermost_script_frame(const struct callpath *path)
{
	uint32_t at = 0;

	while (at < path->depth && path->frames[at]->kind != FRAME_KIND_INTERPRETED &&
	       path->frames[at]->kind != FRAME_KIND_JIT)
		at++;
	return at;
}

struct flame_node *flame_add(struct flame *flame, const char *group, const struct callpath *path, const char *ending,
			     uint64_t amount)
{
	uint32_t node = descend(flame, 0, texts_number(&flame->names, group, NULL), NULL, amount);
	uint32_t script = flame->folds_runtime ? innermost_script_frame(path) : path->depth;

	for (uint32_t i = path->depth; i-- > 0;)
		if (i <= script || path->frames[i]->role != ROLE_RUNTIME)
			node = descend(flame, node, frame_name_number(flame, path->frames[i]), path->frames[i], amount);
	if (ending)
		node = descend(flame, node, texts_number(&flame->names, ending, NULL), NULL, amount);
	flame->nodes.items[0].total += amount;
	flame->nodes.items[node].self += amount;
	return &flame->nodes.items[node];
}

void flame_add_profile(struct flame *flame, const struct profile *profile, struct names *names)
{
	VEC_FOREACH(sample, &profile->samples) {
		struct callpath path;

		if (sample->amount == 0)
			continue;
		callpath_of(names, sample->stack, sample->call_site, &path);
		flame_add(flame, profile->groups.all.items[sample->group], &path, NULL, sample->amount);
	}
}

void flame_free(struct flame *flame)
{
	vec_free(&flame->nodes);
	texts_free(&flame->names);
	map_free(&flame->children);
	map_free(&flame->frame_names);
}
