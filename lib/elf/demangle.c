/* C++ and Rust names as people read them. */
#include "lib/elf/elf.h"

/* libiberty.h declares its own xstrndup, with another type. */
#define xstrndup libiberty_xstrndup
#include <libiberty/demangle.h>
#undef xstrndup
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

static char *demangle_as(const char *name, int options)
{
	struct output output;

	if ((!starts_with(name, "_Z") && !starts_with(name, "_R")) ||
	    strnlen(name, MANGLED_MAX_BYTES + 1) > MANGLED_MAX_BYTES)
		return xstrdup(name);
	/* Rust's older names are valid C++ names too, so it goes first. */
	if (demangle_with(rust_demangle_callback, name, options, &output) ||
	    demangle_with(cplus_demangle_v3_callback, name, options, &output))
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
