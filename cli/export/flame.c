#include "cli/export/flame.h"

#define MOST_NODES 150000
#define SKETCH_COUNTERS (1 << 21)
#define NARROWEST_PART 4096

static uint32_t frame_name_number(struct flame *flame, const struct frame_name *frame)
{
	bool added;
	uint32_t *number = map_put(&flame->frame_names, callpath_frame_key(frame), &added);

	if (added) {
		_free_ char *text = xasprintf("%s%s", frame->label, callpath_label_ending(frame));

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

static void start(struct flame *flame)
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

/* Whether the frame at the end of this path is wide enough to keep. A count-min sketch never errs towards too little.
 */
static bool weigh(struct flame *flame, uint64_t path_hash, uint64_t amount)
{
	/* The two are neighbours, so as to be in one line of the cache. */
	uint64_t *first = &flame->sketch[path_hash % SKETCH_COUNTERS];
	uint64_t *second = &flame->sketch[(path_hash % SKETCH_COUNTERS) ^ (1 + (path_hash >> 32) % 7)];

	if (flame->mode == FLAME_PRUNING)
		return MIN(*first, *second) >= flame->least_total;
	*first += amount;
	*second += amount;
	return true;
}

/* Returns the innermost node. */
static uint32_t add_frames(struct flame *flame, uint32_t node, const struct callpath *path, uint64_t amount)
{
	uint32_t script = innermost_script_frame(path);
	uint64_t hash = hash_mix(0, flame->nodes.items[node].name);

	for (uint32_t i = path->depth; i-- > 0;) {
		if (i > script && path->frames[i]->role == ROLE_RUNTIME)
			continue;
		uint32_t name = frame_name_number(flame, path->frames[i]);

		hash = hash_mix(hash, name);
		if (flame->sketch && !weigh(flame, hash, amount))
			return descend(flame, node, texts_number(&flame->names, FLAME_NARROW, NULL), NULL, amount);
		if (flame->mode != FLAME_MEASURING)
			node = descend(flame, node, name, path->frames[i], amount);
	}
	return node;
}

static bool is_too_large(const struct flame *flame)
{
	return flame->mode == FLAME_WHOLE && flame->nodes.count > MOST_NODES;
}

struct flame_node *flame_add(struct flame *flame, const char *group, const struct callpath *path, const char *ending,
			     uint64_t amount)
{
	if (is_too_large(flame))
		return flame->nodes.items;
	uint32_t node = descend(flame, 0, texts_number(&flame->names, group, NULL), NULL, amount);

	node = add_frames(flame, node, path, amount);
	if (ending && flame->mode != FLAME_MEASURING)
		node = descend(flame, node, texts_number(&flame->names, ending, NULL), NULL, amount);
	flame->nodes.items[0].total += amount;
	flame->nodes.items[node].self += amount;
	return &flame->nodes.items[node];
}

/* The names keep their numbers. */
static void add_again(struct flame *flame, void (*add_all)(struct flame *flame, const void *context),
		      const void *context)
{
	flame->nodes.items[0] = (struct flame_node){.name = flame->nodes.items[0].name};
	flame->nodes.count = 1;
	map_free(&flame->children);
	add_all(flame, context);
}

void flame_build(struct flame *flame, void (*add_all)(struct flame *flame, const void *context), const void *context)
{
	start(flame);
	add_all(flame, context);
	if (!is_too_large(flame))
		return;
	flame->sketch = xcalloc(SKETCH_COUNTERS, sizeof(*flame->sketch));
	flame->mode = FLAME_MEASURING;
	add_again(flame, add_all, context);
	flame->least_total = flame->nodes.items[0].total / NARROWEST_PART;
	flame->mode = FLAME_PRUNING;
	add_again(flame, add_all, context);
	free(TAKE_PTR(flame->sketch));
}

void flame_add_profile(struct flame *flame, const struct profile *profile, struct names *names)
{
	VEC_FOREACH(sample, &profile->samples) {
		struct callpath path;

		if (sample->amount == 0 || is_too_large(flame))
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
