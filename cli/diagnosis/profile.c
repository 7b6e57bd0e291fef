#include "cli/diagnosis/profile.h"

/* Unless one function has this share, the inlined ones with less than the second count for the one that they are in. */
#define LEADING_SHARE 0.5
#define LARGE_INLINED_SHARE 0.3

uint64_t profile_time_under(const struct report *report, const struct ledger *profile, const char *function)
{
	uint64_t ns = 0;

	VEC_FOREACH(item, &profile->items)
		if (site_has_function(report, item->key.site, function))
			ns += item->ns;
	return ns;
}

/* Stacks must come the longest first, so that a function keeps its commonest. */
static void charge(struct map *functions, struct stack_names names, uint32_t frame, const struct ledger_item *item)
{
	const char *name = names.details[frame]->function;
	struct hot_function *function = map_put(functions, hash_text(0, name), NULL);

	if (!function->name)
		*function = (struct hot_function){.name = name, .site = item->key.site, .frame = frame};
	function->ns += item->ns;
	function->count += item->count;
}

static bool recurs_inside(struct stack_names names, uint32_t frame)
{
	for (uint32_t i = 0; i < frame; i++)
		if (streq(names.details[i]->function, names.details[frame]->function))
			return true;
	return false;
}

/* Of two functions that both cover enough, the inner one has less time, or the same time and a place further in. */
static bool is_further_in(const struct hot_function *a, const struct hot_function *b)
{
	if (a->site == b->site)
		return a->frame < b->frame;
	return a->ns != b->ns ? a->ns < b->ns : strcmp(a->name, b->name) < 0;
}

struct hot_function profile_innermost(const struct report *report, const struct ledger *profile, double share)
{
	_free_ const struct ledger_item **stacks = ledger_order(profile);
	_cleanup_(map_free) struct map functions = MAP_OF(struct hot_function);
	struct hot_function best = {0};

	LEDGER_ORDER_FOREACH(item, stacks)
	{
		struct stack_names names = site_frames(report, item->key.site);
		uint32_t first = stack_lead(names);
		bool is_library_program = names.count > 0 && !frame_is_own(names, first);

		for (uint32_t i = first; i < names.count; i++)
			if (names.details[i]->has_symbol && !recurs_inside(names, i) &&
			    (is_library_program ? !frame_is_libc(names, i) : frame_is_own(names, i)))
				charge(&functions, names, i, item);
	}
	MAP_FOREACH(struct hot_function, function, &functions)
		if (share_of(function->ns, profile->ns) >= share && (!best.name || is_further_in(function, &best)))
			best = *function;
	return best;
}

static int hottest_first(const void *a, const void *b)
{
	const struct hot_function *x = a, *y = b;

	return x->ns != y->ns ? COMPARE(y->ns, x->ns) : strcmp(x->name, y->name);
}

/* In a stripped program, the library function that it calls is the only name there is. */
static uint32_t frame_to_charge(struct stack_names names)
{
	uint32_t frame = stack_lead(names);

	return names.details[frame]->has_symbol ? frame : MIN(frame, frames_nearest_named(names, frame));
}

/* The time of each inlined function, with that of the functions that are inlined into it. */
static struct map time_with_inlined(const struct report *report, const struct ledger_item **stacks)
{
	struct map functions = MAP_OF(struct hot_function);

	LEDGER_ORDER_FOREACH(item, stacks)
	{
		struct stack_names names = site_frames(report, item->key.site);
		uint32_t frame = names.count > 0 ? frame_to_charge(names) : 0;

		for (; frame < names.count && names.details[frame]->inline_depth > 0; frame++)
			charge(&functions, names, frame, item);
	}
	return functions;
}

/* The innermost of the program's functions at that address with a large share, or else the outermost. */
static uint32_t past_small_inlined(struct stack_names names, uint32_t frame, const struct map *inlined, uint64_t all_ns)
{
	for (uint32_t i = frame; names.details[i]->inline_depth > 0; i++) {
		const struct hot_function *function = map_get(inlined, hash_text(0, names.details[frame]->function));

		if (function && share_of(function->ns, all_ns) >= LARGE_INLINED_SHARE)
			break;
		if (frame_is_own(names, i + 1))
			frame = i + 1;
	}
	return frame;
}

/* `inlined` is from time_with_inlined, or NULL to keep each inlined function apart. */
static hot_function_list charge_all(const struct report *report, const struct ledger_item **stacks,
				    const struct map *inlined, uint64_t all_ns)
{
	_cleanup_(map_free) struct map functions = MAP_OF(struct hot_function);
	hot_function_list list = {0};

	LEDGER_ORDER_FOREACH(item, stacks)
	{
		struct stack_names names = site_frames(report, item->key.site);

		if (names.count == 0)
			continue;
		uint32_t frame = frame_to_charge(names);

		charge(&functions, names, inlined ? past_small_inlined(names, frame, inlined, all_ns) : frame, item);
	}
	MAP_FOREACH(struct hot_function, function, &functions)
		vec_push(&list, *function);
	vec_sort(&list, hottest_first);
	return list;
}

hot_function_list profile_by_function(const struct report *report, const struct ledger *profile)
{
	_free_ const struct ledger_item **stacks = ledger_order(profile);
	hot_function_list list = charge_all(report, stacks, NULL, profile->ns);

	if (list.count == 0 || share_of(list.items[0].ns, profile->ns) >= LEADING_SHARE)
		return list;
	_cleanup_(map_free) struct map inlined = time_with_inlined(report, stacks);

	vec_free(&list);
	return charge_all(report, stacks, &inlined, profile->ns);
}

void hot_function_list_free(hot_function_list *list)
{
	vec_free(list);
}

char *hot_function_name(const struct report *report, const struct hot_function *function)
{
	struct stack_names names = site_frames(report, function->site);

	uint32_t named = frames_nearest_named(names, function->frame);

	if (named <= function->frame)
		return xstrdup(names.details[function->frame]->brief);
	return xasprintf("a function without a name under %s (%s)", names.details[named]->brief, function->name);
}

char *hot_function_text(const struct report *report, const struct hot_function *function)
{
	return site_text_from(report, function->site, function->frame);
}
