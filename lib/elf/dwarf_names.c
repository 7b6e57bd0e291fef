#include "lib/elf/dwarf_names.h"

#include <dwarf.h>

#include "lib/elf/brief.h"
#include "lib/elf/elf.h"
#include "lib/text/out.h"

/* So that the deepest inlining fits in a location. A longer name loses its template arguments. */
#define LONGEST_NAME 512
#define MOST_SCOPES 32
#define MOST_REFERENCES 8

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* Only the declaration lies inside the function's class and namespace. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute link;

	for (int i = 0; i < MOST_REFERENCES; i++) {
		if (!dwarf_attr(&die, DW_AT_abstract_origin, &link) && !dwarf_attr(&die, DW_AT_specification, &link))
			break;
		if (!dwarf_formref_die(&link, &die))
			break;
	}
	return die;
}

/* Moves to the child that is the target or holds it. Entries lie in the order of a walk through their tree. */
static bool step_towards(Dwarf_Die *scope, Dwarf_Off target)
{
	Dwarf_Die child, next;

	if (dwarf_child(scope, &child) != 0)
		return false;
	while (dwarf_dieoffset(&child) < target && dwarf_siblingof(&child, &next) == 0 &&
	       dwarf_dieoffset(&next) <= target)
		child = next;
	*scope = child;
	return dwarf_dieoffset(scope) < target;
}

static void print_scope(struct out *out, Dwarf_Die *scope, Dwarf_Die *function)
{
	const char *name = text_of(scope, DW_AT_name), *mangled = text_of(scope, DW_AT_linkage_name);
	int tag = dwarf_tag(scope), line;

	if (tag == DW_TAG_lexical_block)
		return;
	if (tag == DW_TAG_subprogram && mangled) {
		_free_ char *whole = elf_demangle_brief(mangled);

		out->used = 0;
		out_printf(out, "%s::", whole);
	} else if (name && !starts_with(name, "<lambda")) {
		out_printf(out, "%s::", name);
	} else if (tag == DW_TAG_namespace) {
		out_text(out, "(anonymous namespace)::");
	} else if (dwarf_decl_line(scope, &line) == 0 || dwarf_decl_line(function, &line) == 0) {
		out_printf(out, "{lambda:%d}::", line);
	} else {
		out_text(out, "{lambda}::");
	}
}

static char *qualified_name(Dwarf_Die *die, const char *name)
{
	Dwarf_Die declaration = declaration_of(*die), scope;
	struct out out = OUT_TO_MEMORY;

	if (dwarf_diecu(&declaration, &scope, NULL, NULL))
		for (int depth = 0; depth < MOST_SCOPES && step_towards(&scope, dwarf_dieoffset(&declaration)); depth++)
			print_scope(&out, &scope, die);
	out_text(&out, name);
	return out_take(&out);
}

static bool has_scopes(int language)
{
	return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 && language != DW_LANG_C11 &&
	       language != DW_LANG_Go;
}

/* gcc gives no mangled name to a function that no other file can call, such as a lambda. */
static char *whole_name(Dwarf_Die *die, int language)
{
	const char *mangled = text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name);
	const char *name = text_of(die, DW_AT_name);
	_free_ char *demangled = mangled ? elf_demangle(mangled) : NULL;

	if (demangled && (!name || !streq(demangled, mangled)))
		return TAKE_PTR(demangled);
	if (!name)
		return NULL;
	return has_scopes(language) ? qualified_name(die, name) : xstrdup(name);
}

char *die_function_name(Dwarf_Die *die, int language)
{
	_free_ char *whole = whole_name(die, language);

	if (!whole || strlen(whole) <= LONGEST_NAME)
		return TAKE_PTR(whole);
	char *brief = name_brief(whole);

	brief[strnlen(brief, LONGEST_NAME)] = '\0';
	return brief;
}
