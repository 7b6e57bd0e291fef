#include "daemon/worker/attach/choices.h"

#include <fnmatch.h>

#include "lib/base/map.h"

char *choice_pattern(const char *glob, const struct mapped_file *file)
{
	const char *at = strchr(glob, '@');

	if (!at)
		return xstrdup(glob);
	if (fnmatch(at + 1, strchr(at, '/') ? file->path : basename(file->path), 0) != 0)
		return NULL;
	return xstrndup(glob, at - glob);
}

void choices_match_functions(struct plan *plan, const struct mapped_file *file, const string_list *globs,
			     struct elf_matches *matches)
{
	_cleanup_(map_free) struct map seen = MAP_OF(bool);
	struct name_sample ifuncs = {};
	bool is_new;

	for (size_t i = 0; i < globs->count; i++) {
		_cleanup_(elf_matches_free) struct elf_matches found = {};
		_free_ char *pattern = choice_pattern(globs->items[i], file);

		if (pattern && elf_file_match(file->elf, pattern, PLAN_MAX_PROBES, &found) < 0)
			plan_refuse(plan, "'%s' matches more than %d functions in %s. Narrow it", globs->items[i],
				    PLAN_MAX_PROBES, file->path);
		if (found.functions.count || found.ifuncs.count)
			plan->matched_globs |= UINT64_C(1) << i;
		VEC_FOREACH(function, &found.functions) {
			map_put(&seen, function->address, &is_new);
			if (is_new)
				vec_push(&matches->functions, *function);
		}
		VEC_FOREACH(resolver, &found.ifuncs)
			name_sample_add(&ifuncs, resolver->name);
	}
	if (matches->functions.count && !elf_file_layout(file->elf)->is_64bit)
		plan_refuse(plan, "%s is 32-bit code, which cannot be probed", file->path);
	if (plan->refusal)
		matches->functions.count = 0;
	plan_note_names(plan, &ifuncs, file->path, "chosen at load time (IFUNC), and so not traced; name the variant");
}

static int check_globs(uint64_t found, const string_list *globs, const char *flag, const char *complaint,
		       struct error *error)
{
	for (size_t i = 0; i < globs->count; i++)
		if (!(found >> i & 1))
			return error_set(error, ENOENT, "--%s '%s' %s", flag, globs->items[i], complaint);
	return 0;
}

int choices_check(const struct choices_found *found, const struct settings *settings, enum zone zone,
		  struct error *error)
{
	const char *no_function = "matches no function in the target or the libraries that it has loaded. One that is "
				  "always inlined has no symbol, and a stripped file needs its debug file";

	if (zone == ZONE_FUNCTION)
		return check_globs(found->globs[zone], &settings->functions, "function", no_function, error);
	if (zone == ZONE_USER)
		return check_globs(found->globs[zone], &settings->usdts, "usdt",
				   "matches no USDT probe in the target or the libraries that it has loaded. "
				   "`readelf -n FILE` lists a file's probes",
				   error);
	if (zone != ZONE_MEMORY)
		return 0;
	int r = check_globs(found->globs[zone], &settings->memory, "memory", no_function, error);

	if (r < 0)
		return r;
	return check_globs(found->watches, &settings->watches, "watch",
			   "names no variable in the target or the libraries that it has loaded. For one "
			   "that has no symbol, give ADDRESS:LEN",
			   error);
}
