#include "daemon/worker/attach/plan.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "daemon/worker/arch/instructions.h"

void plan_free(struct plan *plan)
{
	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		vec_free(&plan->probes[program]);
	VEC_FOREACH(note, &plan->notes)
		free(note->text);
	vec_free(&plan->notes);
	vec_free(&plan->spare_probes[false]);
	vec_free(&plan->spare_probes[true]);
	vec_free(&plan->descriptions);
	free(plan->refusal);
}

void plan_note(struct plan *plan, enum note_kind kind, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	vec_push(&plan->notes, (struct plan_note){.kind = kind, .text = xstrdup(text)});
}

/* Every probe passes here, so a planner's mistake costs an event and not the target. */
static bool find_offset(struct plan *plan, const struct mapped_file *file, uint64_t address, uint64_t *offset)
{
	if (instruction_may_be_probed(file->elf, address))
		return elf_file_code_offset(file->elf, address, offset);
	plan_note(plan, NOTE_WARNING,
		  "the instruction at 0x%" PRIx64 " in %s cannot be probed safely, so its events are missing", address,
		  file->path);
	return false;
}

bool plan_add(struct plan *plan, const struct mapped_file *file, enum uprobe_program program, uint64_t address,
	      uint64_t cookie)
{
	struct uprobe probe = {.cookie = cookie};

	if (!find_offset(plan, file, address, &probe.offset))
		return false;
	VEC_FOREACH(other, &plan->probes[program])
		if (other->offset == probe.offset && other->cookie == cookie)
			return true;
	vec_push(&plan->probes[program], probe);
	return true;
}

bool plan_append(struct plan *plan, const struct mapped_file *file, enum uprobe_program program, uint64_t address,
		 struct uprobe probe)
{
	if (!find_offset(plan, file, address, &probe.offset))
		return false;
	vec_push(&plan->probes[program], probe);
	return true;
}

void plan_describe(struct plan *plan, const struct mapped_file *file, enum zone zone,
		   const struct site_description *site, uint64_t semaphore)
{
	struct uprobe probe = {.semaphore = semaphore, .cookie = SITE_KEY(file->id, zone, plan->descriptions.count)};

	if (plan_append(plan, file, zone == ZONE_USER ? PROGRAM_USER_SITE : PROGRAM_MEMORY_SITE, site->address, probe))
		vec_push(&plan->descriptions, *site);
}

void plan_refuse(struct plan *plan, const char *format, ...)
{
	struct error why;
	va_list args;

	va_start(args, format);
	vsnprintf(why.text, sizeof(why.text), format, args);
	va_end(args);
	if (!plan->refusal)
		plan->refusal = xstrdup(why.text);
}

size_t plan_probe_count(const struct plan *plan)
{
	size_t count = 0;

	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		count += plan->probes[program].count;
	return count;
}

void name_sample_add(struct name_sample *sample, const char *name)
{
	if (sample->count < ARRAY_SIZE(sample->names))
		sample->names[sample->count] = name;
	sample->count++;
}

void plan_note_names(struct plan *plan, const struct name_sample *sample, const char *path, const char *what)
{
	size_t shown = MIN(sample->count, ARRAY_SIZE(sample->names)), length = 0;
	char list[512];

	for (size_t i = 0; i < shown; i++) {
		_free_ char *name = elf_demangle_brief(sample->names[i]);

		length += snprintf(list + length, sizeof(list) - length, "%s%.100s", i ? ", " : "", name);
	}
	if (sample->count > shown)
		snprintf(list + length, sizeof(list) - length, " and %zu more", sample->count - shown);
	if (shown)
		plan_note(plan, NOTE_WARNING, "%s in %s: %s", list, path, what);
}
