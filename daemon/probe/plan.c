#include "daemon/probe/plan.h"

#include <stdarg.h>
#include <stdio.h>

void plan_free(struct plan *plan)
{
	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		vec_free(&plan->probes[program]);
	VEC_FOREACH(note, &plan->notes)
		free(note->text);
	vec_free(&plan->notes);
}

void plan_note(struct plan *plan, enum note_kind kind, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	vec_push(&plan->notes, (struct plan_note){kind, xstrdup(text)});
}

bool plan_add(struct plan *plan, const struct mapped_file *file, enum uprobe_program program, uint64_t address,
	      uint64_t cookie)
{
	struct uprobe probe = {.cookie = cookie};

	if (!elf_file_code_offset(file->elf, address, &probe.offset))
		return false;
	VEC_FOREACH(other, &plan->probes[program])
		if (other->offset == probe.offset && other->cookie == cookie)
			return true;
	vec_push(&plan->probes[program], probe);
	return true;
}
