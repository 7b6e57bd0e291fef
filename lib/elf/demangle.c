/* C++ and Rust names as people read them. */
#include "lib/elf/elf.h"

/* libiberty.h declares allocators of its own under the names of ours. */
#define xasprintf libiberty_xasprintf
#define xcalloc libiberty_xcalloc
#define xstrdup libiberty_xstrdup
#define xstrndup libiberty_xstrndup
#include <libiberty/demangle.h>
#undef xasprintf
#undef xcalloc
#undef xstrdup
#undef xstrndup
#include <ctype.h>
#include <setjmp.h>

/* Back references let a short name expand without bound, and the demanglers recurse on their input. */
#define MANGLED_MAX_BYTES 1024
#define DEMANGLED_MAX_BYTES 8192

struct output {
	char text[DEMANGLED_MAX_BYTES];
	size_t size;
	jmp_buf full;
};

typedef int (*demangler)(const char *name, int options, demangle_callbackref append, void *output);

/* The callback demanglers keep their state on the stack, so they can be left by a jump. */
static void append(const char *text, size_t size, void *context)
{
	struct output *output = context;

	if (size > sizeof(output->text) - output->size)
		longjmp(output->full, 1);
	if (size)
		memcpy(output->text + output->size, text, size);
	output->size += size;
}

static bool demangle_with(demangler demangle, const char *name, int options, struct output *output)
{
	output->size = 0;
	if (setjmp(output->full))
		return false;
	return demangle(name, options, append, output) && output->size;
}

/* Back references make the tree a graph. Returns whether it has at most `budget` nodes once it is spelt out. */
static bool tree_fits(const struct demangle_component *node, int *budget)
{
	if (!node)
		return true;
	if (--*budget < 0)
		return false;
	switch (node->type) {
	case DEMANGLE_COMPONENT_NAME:
	case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
	case DEMANGLE_COMPONENT_FUNCTION_PARAM:
	case DEMANGLE_COMPONENT_SUB_STD:
	case DEMANGLE_COMPONENT_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_FIXED_TYPE:
	case DEMANGLE_COMPONENT_OPERATOR:
	case DEMANGLE_COMPONENT_CHARACTER:
	case DEMANGLE_COMPONENT_NUMBER:
	case DEMANGLE_COMPONENT_UNNAMED_TYPE:
		return true;
	case DEMANGLE_COMPONENT_CTOR:
		return tree_fits(node->u.s_ctor.name, budget);
	case DEMANGLE_COMPONENT_DTOR:
		return tree_fits(node->u.s_dtor.name, budget);
	case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
		return tree_fits(node->u.s_extended_operator.name, budget);
	case DEMANGLE_COMPONENT_LAMBDA:
	case DEMANGLE_COMPONENT_DEFAULT_ARG:
		return tree_fits(node->u.s_unary_num.sub, budget);
	default:
		return tree_fits(node->u.s_binary.left, budget) && tree_fits(node->u.s_binary.right, budget);
	}
}

/* The C++ demangler searches all of a pack expansion before it prints any, so a full output would not stop it. */
static bool packs_are_small(const char *name, int options)
{
	int budget = DEMANGLED_MAX_BYTES;
	_free_ void *memory = NULL;

	if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ") && !strstr(name, "sP"))
		return true;
	const struct demangle_component *tree = cplus_demangle_v3_components(name, options, &memory);

	return tree && tree_fits(tree, &budget);
}

/* The Rust demangler counts up to a binder's number of lifetimes, even where it prints nothing. */
static bool binders_are_small(const char *name)
{
	for (const char *binder = name; name[1] == 'R' && (binder = strchr(binder + 1, 'G'));) {
		size_t digits = 0;

		while (isalnum((unsigned char)binder[1 + digits]))
			digits++;
		if (strchr("FD", binder[-1]) && digits > 2 && binder[1 + digits] == '_')
			return false;
	}
	return true;
}

static char *demangle_as(const char *name, int options)
{
	struct output output;

	if ((!starts_with(name, "_Z") && !starts_with(name, "_R")) ||
	    strnlen(name, MANGLED_MAX_BYTES + 1) > MANGLED_MAX_BYTES)
		return xstrdup(name);
	/* Rust's older names are valid C++ names too, so it goes first. */
	if ((binders_are_small(name) && demangle_with(rust_demangle_callback, name, options, &output)) ||
	    (packs_are_small(name, options) && demangle_with(cplus_demangle_v3_callback, name, options, &output)))
		return xstrndup(output.text, output.size);
	return xstrdup(name);
}

char *elf_demangle(const char *name)
{
	return demangle_as(name, DMGL_PARAMS | DMGL_ANSI);
}

char *elf_demangle_brief(const char *name)
{
	return demangle_as(name, DMGL_ANSI);
}
