#include "daemon/worker/elf/match.h"

#include <fnmatch.h>

/* A name such as operator[] is no valid pattern for itself. */
static bool text_matches(const char *glob, const char *text)
{
	return streq(glob, text) || fnmatch(glob, text, 0) == 0;
}

static bool some_spelling_matches(const char *glob, const char *name)
{
	if (text_matches(glob, name))
		return true;
	if (name[0] != '_')
		return false;
	_free_ char *brief = elf_demangle_brief(name);

	if (text_matches(glob, brief))
		return true;
	_free_ char *full = elf_demangle(name);

	return text_matches(glob, full);
}

bool elf_name_matches(const char *glob, const char *name)
{
	static const char *const copies[] = {".constprop.", ".isra.", ".lto_priv.", ".llvm."};
	const char *suffix = strchr(name, '.');

	/* A part is called by the rest of its function, so under that name each call would count twice. */
	if (strstr(name, ".part."))
		return text_matches(glob, name);
	for (size_t i = 0; suffix && i < ARRAY_SIZE(copies); i++)
		if (starts_with(suffix, copies[i])) {
			_free_ char *original = xstrndup(name, suffix - name);

			if (some_spelling_matches(glob, original))
				return true;
		}
	return some_spelling_matches(glob, name);
}

bool elf_name_is_cold(const char *name)
{
	const char *suffix = strstr(name, ".cold");

	return suffix && (suffix[5] == '\0' || suffix[5] == '.');
}

int elf_file_match(struct elf_file *file, const char *glob, size_t limit, struct elf_matches *matches)
{
	struct elf_symbol symbol;
	uint64_t last = 0;

	for (size_t i = 0; elf_file_symbol(file, i, &symbol); i++) {
		if (!symbol.is_function || !symbol.size || symbol.address == last || elf_name_is_cold(symbol.name) ||
		    !elf_name_matches(glob, symbol.name))
			continue;
		last = symbol.address;
		if (symbol.is_ifunc)
			vec_push(&matches->ifuncs, symbol);
		else if (matches->functions.count >= limit)
			return -E2BIG;
		else
			vec_push(&matches->functions, symbol);
	}
	return 0;
}

void elf_matches_free(struct elf_matches *matches)
{
	vec_free(&matches->functions);
	vec_free(&matches->ifuncs);
}
