#include "daemon/server/ambiguous.h"

#include "lib/settings/values.h"

static int try_value(const char *key, const char *value, struct error *error)
{
	_cleanup_(setting_list_free) setting_list scratch = {0};

	return setting_list_add(&scratch, key, value, error);
}

char *ambiguous_respell(const char *key, const char *value)
{
	/* It ignored letter case, and took a bare number for bytes or a percentage. */
	static const char *const suffixes[] = {"", "B", "%"};
	_free_ char *lower = lower_case_copy(value);

	if (try_value(key, value, NULL) != -ENOTUNIQ)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		_free_ char *spelling = xasprintf("%s%s", lower, suffixes[i]);

		if (try_value(key, spelling, NULL) == 0)
			return TAKE_PTR(spelling);
	}
	return NULL;
}

int ambiguous_respell_list(const setting_list *written, setting_list *list, struct error *error)
{
	int count = 0;

	VEC_FOREACH(setting, written) {
		_free_ char *spelling = ambiguous_respell(setting->key, setting->value);
		struct error why;

		if (setting_list_add(list, setting->key, spelling ?: setting->value, &why) < 0)
			return error_set(error, EINVAL, "--%.64s: %s", setting->key, why.text);
		if (spelling && count++ == 0 && try_value(setting->key, setting->value, &why) < 0)
			error_format(error, ENOTUNIQ, "--%s: %s", setting->key, why.text);
	}
	return count;
}
