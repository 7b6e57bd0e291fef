#include "daemon/worker/elf/usdt.h"

#include "daemon/worker/arch/usdt_operands.h"
#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

#include <fnmatch.h>

#define NT_STAPSDT 3
#define NOTE_MAX_BYTES 4096

static void parse_arguments(struct elf_file *file, const char *text, struct usdt_probe *probe)
{
	_free_ char *copy = xstrdup(text);
	char *rest = NULL;

	for (char *word = strtok_r(copy, " ", &rest); word && probe->argument_count < USDT_MAX_ARGUMENTS;
	     word = strtok_r(NULL, " ", &rest))
		probe->arguments[probe->argument_count++] = usdt_parse_argument(file, word);
}

/* The kernel adds to the two bytes there, in the target. */
static bool find_semaphore(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	for (size_t i = 0; i < file->segments.count; i++) {
		const GElf_Phdr *segment = &file->segments.items[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
		    address - segment->p_vaddr < segment->p_filesz) {
			*offset = segment->p_offset + (address - segment->p_vaddr);
			return *offset % 2 == 0;
		}
	}
	return false;
}

static bool is_mapped_twice(const struct elf_file *file, uint64_t offset)
{
	const uint64_t page_mask = 4095;

	for (size_t i = 0; i < file->segments.count; i++) {
		const GElf_Phdr *segment = &file->segments.items[i];
		uint64_t end = segment->p_offset + segment->p_filesz;

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) && end <= offset &&
		    end > (offset & ~page_mask))
			return true;
	}
	return false;
}

static bool probe_matches(const char *glob, const char *provider, const char *name)
{
	_free_ char *whole = xasprintf("%s:%s", provider, name);

	return fnmatch(glob, whole, 0) == 0 || fnmatch(glob, name, 0) == 0;
}

/* False if the note is refused. */
static bool add_probe(struct elf_file *file, const char *glob, struct bytes note, struct usdt_probes *probes)
{
	const struct section *base = file_section(file, ".stapsdt.base");
	struct cursor fields = cursor_at(note.data, MIN(note.size, NOTE_MAX_BYTES), 0);
	uint64_t address = cursor_uint(&fields, 8), linked_base = cursor_uint(&fields, 8),
		 semaphore = cursor_uint(&fields, 8);
	const char *provider = cursor_string(&fields), *name = cursor_string(&fields),
		   *arguments = cursor_string(&fields);
	/* A tool that moves the file's addresses, as prelink does, leaves the notes as they were. */
	uint64_t moved = base && linked_base ? base->header.sh_addr - linked_base : 0;
	struct usdt_probe probe = {.address = address + moved};

	if (fields.failed)
		return false;
	if (!address || !probe_matches(glob, provider, name)) /* at 0, the linker has discarded its function */
		return true;
	if (probes->all.count >= USDT_MAX_PROBES || !elf_file_code_offset(file, probe.address, &probe.offset) ||
	    !usdt_is_nop(file, probe.address) ||
	    (semaphore && !find_semaphore(file, semaphore + moved, &probe.semaphore_offset)))
		return false;
	probe.semaphore_is_mapped_twice = semaphore && is_mapped_twice(file, probe.semaphore_offset);
	parse_arguments(file, arguments, &probe);
	probe.provider = xstrdup(provider);
	probe.name = xstrdup(name);
	vec_push(&probes->all, probe);
	return true;
}

void usdt_find(struct elf_file *file, const char *glob, struct usdt_probes *probes)
{
	_blob_ struct blob section = file_load_section(file, file_section(file, ".note.stapsdt"));
	struct cursor notes = cursor_at(section.data, section.size, 0);
	struct note note;

	while (note_next(&notes, 4, &note))
		if (note_is(&note, "stapsdt", NT_STAPSDT) &&
		    (!file->layout.is_64bit || !add_probe(file, glob, note.data, probes)))
			probes->refused++;
}

void usdt_probes_free(struct usdt_probes *probes)
{
	VEC_FOREACH(probe, &probes->all) {
		free(probe->provider);
		free(probe->name);
	}
	vec_free(&probes->all);
}
