#include "cli/report/totals.h"

#include <ctype.h>

#define REST_NAME "[smaller rows]"

static void add_figures(struct total *into, const struct total *total)
{
	for (enum total_figure figure = 0; figure < TOTAL_PEAK; figure++)
		into->figures[figure] += total->figures[figure];
	into->figures[TOTAL_PEAK] = MAX(into->figures[TOTAL_PEAK], total->figures[TOTAL_PEAK]);
}

void totals_add(struct totals *totals, const struct total *total)
{
	struct total copy = *total;
	bool is_new;

	totals->index_by_key.value_size = sizeof(size_t);
	size_t *index = map_put(&totals->index_by_key, total->key, &is_new);

	if (!is_new) {
		add_figures(&totals->rows.items[*index], total);
		return;
	}
	for (enum total_text text = 0; text < TOTAL_TEXTS; text++)
		copy.texts[text] = xstrdup(total->texts[text] ?: "");
	*index = totals->rows.count;
	vec_push(&totals->rows, copy);
}

static void free_texts(struct total *total)
{
	for (enum total_text text = 0; text < TOTAL_TEXTS; text++)
		free((char *)total->texts[text]);
}

static int heaviest_first(const void *a, const void *b)
{
	const struct total *x = a, *y = b;

	if (x->figures[TOTAL_VALUE] != y->figures[TOTAL_VALUE])
		return COMPARE(y->figures[TOTAL_VALUE], x->figures[TOTAL_VALUE]);
	return COMPARE(y->figures[TOTAL_EXTRA1], x->figures[TOTAL_EXTRA1]) ?: COMPARE(x->key, y->key);
}

void totals_limit(struct totals *totals, size_t limit)
{
	struct total rest = {.key = hash_text(0, REST_NAME), .texts[TOTAL_NAME] = REST_NAME};

	vec_sort(&totals->rows, heaviest_first);
	map_free(&totals->index_by_key);
	if (totals->rows.count <= limit)
		return;
	while (totals->rows.count > limit) {
		struct total *last = &totals->rows.items[--totals->rows.count];

		add_figures(&rest, last);
		free_texts(last);
	}
	/* The time under functions that call each other does not add up. */
	rest.figures[TOTAL_EXTRA1] = 0;
	totals_add(totals, &rest);
}

void totals_free(struct totals *totals)
{
	VEC_FOREACH(total, &totals->rows)
		free_texts(total);
	vec_free(&totals->rows);
	map_free(&totals->index_by_key);
}

uint64_t total_key_of_site(const struct report *report, uint64_t key, uint32_t site)
{
	struct stack_names names = site_frames(report, site);

	for (uint32_t i = stack_names_in_kernel(names); i < names.count; i++)
		if (names.details[i]->has_symbol || names.details[i]->role == ROLE_OWN)
			key = hash_text(key, names.details[i]->function);
	return key;
}

static bool is_number(const char *word, size_t length)
{
	size_t prefix = starts_with(word, "0x") ? 2 : 0;

	return strcspn(word, "0123456789") < length &&
	       prefix + strspn(word + prefix, "0123456789abcdefABCDEF") >= length;
}

uint64_t total_key_of_object(uint64_t key, const char *name)
{
	/* In "TCP to 10.0.0.7:5432" the port says which service it is. */
	const char *port = strstr(name, " to ") ? strrchr(name, ':') : NULL;

	for (const char *at = name; *at && at != port;) {
		size_t length = 0;

		while (isalnum((unsigned char)at[length]) || at[length] == '_')
			length++;
		if (length > 0 && is_number(at, length)) {
			at += length;
			continue;
		}
		for (const char *end = at + MAX(length, 1); at < end; at++)
			key = hash_mix(key, (uint8_t)*at);
	}
	return hash_text(key, port ?: "");
}

const char *total_party_name(const struct party *party)
{
	return party->thread ? party->thread->process->name : party->name;
}

void total_take_other_end(struct total *total, const share_list *shares)
{
	_cleanup_(share_list_free) share_list others = share_list_by(shares, SHARE_OTHER | SHARE_WAKE_STACK);

	VEC_FOREACH(share, &others) {
		if (!share->other)
			continue;
		total->texts[TOTAL_OTHER] = total_party_name(share->other);
		total->other_site = share->wake_stack;
		return;
	}
}
