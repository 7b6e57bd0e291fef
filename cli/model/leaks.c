#include "cli/model/leaks_internal.h"
#include "lib/text/units.h"

struct leaks {
	struct exact_leaks *exact;
	struct followed_leaks *followed;
	uint32_t whole_cost_ppm;
	bool is_judged;
	leak_list all;
};

static void on_entry(void *context, const struct entry *entry, const struct thread *thread __attribute__((unused)))
{
	struct leaks *leaks = context;

	if (entry->type == EV_ZONE_STATE && entry->as.ZONE_STATE.zone == ZONE_HEAP && entry->as.ZONE_STATE.cost_ppm)
		leaks->whole_cost_ppm = (uint32_t)MIN(entry->as.ZONE_STATE.cost_ppm, UINT32_MAX);
}

struct leaks *leaks_new_followed(struct model *model)
{
	static const struct observer observer = {.entry = on_entry, .entry_zones = ZONE_BIT(ZONE_PROCESS)};
	struct leaks *leaks = xcalloc(1, sizeof(*leaks));

	leaks->followed = followed_leaks_new(model);
	model_observe(model, &observer, leaks);
	return leaks;
}

struct leaks *leaks_new(struct model *model)
{
	struct leaks *leaks = leaks_new_followed(model);

	leaks->exact = exact_leaks_new(model);
	return leaks;
}

void leaks_free(struct leaks *leaks)
{
	if (!leaks)
		return;
	exact_leaks_free(leaks->exact);
	followed_leaks_free(leaks->followed);
	vec_free(&leaks->all);
	free(leaks);
}

int leak_worst_first(const void *a, const void *b)
{
	const struct leak *x = a, *y = b;

	return COMPARE(x->verdict, y->verdict)
		       ?: COMPARE(y->kept_bytes, x->kept_bytes)
		       ?: COMPARE(x->stack, y->stack) ?: COMPARE(x->process->index, y->process->index);
}

static void list_if_suspect(void *list, const struct leak *leak)
{
	if (leak->verdict <= LEAK_SUSPECT)
		vec_push((leak_list *)list, *leak);
}

const leak_list *leaks_listed(struct leaks *leaks)
{
	if (!leaks->is_judged) {
		if (leaks->exact)
			exact_leaks_judge(leaks->exact, list_if_suspect, &leaks->all);
		followed_leaks_judge(leaks->followed, &leaks->all);
		vec_sort(&leaks->all, leak_worst_first);
		leaks->is_judged = true;
	}
	return &leaks->all;
}

void leaks_visit(struct leaks *leaks, leak_visitor *visit, void *context)
{
	VEC_FOREACH(leak, leaks_listed(leaks))
		if (!leak->is_exact)
			visit(context, leak);
	if (leaks->exact)
		exact_leaks_judge(leaks->exact, visit, context);
}

uint32_t leaks_whole_cost_ppm(const struct leaks *leaks)
{
	return leaks->whole_cost_ppm;
}

const char *leak_verdict_name(enum leak_verdict verdict)
{
	static const char *const names[] = {
		[LEAK_CONFIRMED] = "confirmed",
		[LEAK_SUSPECT] = "suspect",
		[LEAK_UNDECIDED] = "undecided",
		[LEAK_CLEARED] = "cleared",
	};

	return names[verdict];
}

const char *leak_doubt_name(enum leak_doubt doubt)
{
	static const char *const names[] = {
		[DOUBT_TOO_FEW] = "too few",       [DOUBT_FREES] = "frees",       [DOUBT_MODIFIED] = "changing",
		[DOUBT_OLD_MEMORY] = "old memory", [DOUBT_TOO_FAST] = "too fast", [DOUBT_RIVAL] = "rival",
		[DOUBT_ONCE] = "not steady",       [DOUBT_LOSSES] = "losses",
	};

	return names[doubt];
}

char *leak_evidence(const struct leak *leak)
{
	static const char *const doubts[] = {
		[DOUBT_NONE] = "",
		[DOUBT_TOO_FEW] = ", which is too few to tell",
		[DOUBT_FREES] = "",
		[DOUBT_MODIFIED] = ", and the others keep changing",
		[DOUBT_OLD_MEMORY] = ", but they take the place of older blocks",
		[DOUBT_TOO_FAST] = ", but it allocates far more than the process grows by",
		[DOUBT_RIVAL] = ", but so do another stack's blocks of that size",
		[DOUBT_ONCE] = ", but they were not allocated all through the capture",
		[DOUBT_LOSSES] = ", but some frees may not have been recorded",
	};
	struct formatted all = format_count(leak->blocks), kept = format_count(leak->kept_blocks);
	struct formatted freed = format_count(leak->freed_blocks);

	if (leak->enlarged_to)
		return xasprintf("realloc keeps enlarging one block, which has reached %s",
				 format_size(leak->enlarged_to).text);
	if (leak->is_exact)
		return xasprintf("%s of %s blocks were not freed%s", kept.text, all.text, doubts[leak->doubt]);
	if (leak->kept_blocks == 0)
		return xasprintf("of %s sampled blocks, %s were freed and none was seen to stay", all.text, freed.text);
	return xasprintf("of %s sampled blocks, %s were %s and %s looked the same after up to %s%s", all.text,
			 freed.text, leak->resizes ? "resized or freed" : "freed", kept.text,
			 format_duration(leak->longest_ns).text, doubts[leak->doubt]);
}
