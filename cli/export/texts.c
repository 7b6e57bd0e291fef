#include "cli/export/texts.h"

/* The key under which the text is, or would be put. One whose hash is taken by another has the next free key. */
static const uint32_t *look_up(const struct texts *texts, const char *text, uint64_t *key)
{
	const uint32_t *number;

	for (*key = hash_text(0, text); (number = map_get(&texts->by_hash, *key)); ++*key)
		if (streq(texts->all.items[*number], text))
			break;
	return number;
}

uint32_t texts_number(struct texts *texts, const char *text, bool *added)
{
	uint64_t key;
	const uint32_t *number = look_up(texts, text, &key);

	if (added)
		*added = !number;
	if (number)
		return *number;
	return *(uint32_t *)map_put(&texts->by_hash, key, NULL) = vec_push(&texts->all, xstrdup(text));
}

uint32_t texts_find(const struct texts *texts, const char *text, uint32_t otherwise)
{
	uint64_t key;
	const uint32_t *number = look_up(texts, text, &key);

	return number ? *number : otherwise;
}

void texts_free(struct texts *texts)
{
	VEC_FOREACH(text, &texts->all)
		free(*text);
	vec_free(&texts->all);
	map_free(&texts->by_hash);
}
