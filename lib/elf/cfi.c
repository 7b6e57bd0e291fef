#include "lib/elf/cfi.h"

#include <dwarf.h>

#define CIE_MAX_BYTES 256

static uint64_t read_encoded(struct cursor *cursor, unsigned encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_uint(cursor, 8);
	case DW_EH_PE_udata4:
		return cursor_uint(cursor, 4);
	case DW_EH_PE_sdata4:
		return (int32_t)cursor_uint(cursor, 4);
	case DW_EH_PE_udata2:
		return cursor_uint(cursor, 2);
	case DW_EH_PE_sdata2:
		return (int16_t)cursor_uint(cursor, 2);
	case DW_EH_PE_uleb128:
		return cursor_uleb(cursor);
	case DW_EH_PE_sleb128:
		return cursor_sleb(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

static uint64_t read_address(const struct blob *section, struct cursor *cursor, unsigned encoding)
{
	uint64_t here = cursor->failed ? 0 : section->address + (cursor->at - section->data);
	uint64_t value = read_encoded(cursor, encoding);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		return here + value;
	if (encoding & 0xf0)
		cursor->failed = true;
	return value;
}

/* Splits off the next entry. For an FDE, it gives the offset of the CIE. */
static struct cursor take_entry(const struct cfi_reader *reader, struct cursor *entries, bool *is_cie,
				uint64_t *cie_offset)
{
	uint64_t length = cursor_uint(entries, 4), here, id;
	bool is_wide = length == UINT32_MAX;
	struct cursor entry = cursor_take(entries, is_wide ? cursor_uint(entries, 8) : length);

	here = entry.failed ? 0 : entry.at - reader->section.data;
	id = cursor_uint(&entry, is_wide && !reader->is_eh_frame ? 8 : 4);
	*is_cie = id == (reader->is_eh_frame ? 0 : is_wide ? UINT64_MAX : UINT32_MAX);
	*cie_offset = reader->is_eh_frame ? here - id : id;
	return entry;
}

static bool read_augmentation(struct cfi_cie *cie, const char *letters, struct cursor *entry)
{
	if (*letters != 'z')
		return !*letters;
	struct cursor data = cursor_take_block(entry);

	cie->has_augmentation = true;
	while (*++letters) {
		if (*letters == 'R')
			cie->pointer_encoding = cursor_uint(&data, 1);
		else if (*letters == 'L')
			cie->handler_encoding = cursor_uint(&data, 1);
		else if (*letters == 'P')
			read_encoded(&data, cursor_uint(&data, 1));
		else if (*letters == 'S')
			cie->is_signal = true;
		else
			return false;
	}
	return !data.failed;
}

static void read_cie(struct cfi_reader *reader, uint64_t offset)
{
	struct cursor entries = cursor_at(reader->section.data, reader->section.size, offset), entry;
	struct cfi_cie *cie = &reader->cie;
	uint64_t version, unused;
	const char *letters;
	bool is_cie;

	*cie = (struct cfi_cie){.offset = offset, .handler_encoding = DW_EH_PE_omit};
	entry = take_entry(reader, &entries, &is_cie, &unused);
	if (!is_cie || entry.left > CIE_MAX_BYTES)
		return;
	version = cursor_uint(&entry, 1);
	letters = cursor_string(&entry);
	if (version >= 4 && cursor_uint(&entry, 2) != 8) /* 8-byte addresses, no segments */
		return;
	cie->code_scale = cursor_uleb(&entry);
	cie->data_scale = cursor_sleb(&entry);
	cie->return_register = cursor_uleb(&entry);
	cie->is_valid = read_augmentation(cie, letters, &entry) && !entry.failed;
	cie->instructions = entry;
}

uint64_t cfi_take_address(const struct cfi_reader *reader, struct cursor *cursor)
{
	return read_address(&reader->section, cursor, reader->cie.pointer_encoding);
}

static bool read_fde(const struct cfi_reader *reader, struct cursor entry, struct cfi_fde *fde)
{
	const struct cfi_cie *cie = &reader->cie;

	fde->start = cfi_take_address(reader, &entry);
	fde->size = read_encoded(&entry, cie->pointer_encoding);
	fde->has_handlers = false;
	if (cie->has_augmentation) {
		struct cursor data = cursor_take_block(&entry);

		fde->has_handlers =
			cie->handler_encoding != DW_EH_PE_omit && read_encoded(&data, cie->handler_encoding);
	}
	fde->instructions = entry;
	return !entry.failed;
}

bool cfi_next(struct cfi_reader *reader, struct cfi_fde *fde)
{
	while (reader->entries.left) {
		uint64_t cie_offset;
		bool is_cie;
		struct cursor entry = take_entry(reader, &reader->entries, &is_cie, &cie_offset);

		if (entry.failed || is_cie)
			continue;
		if (cie_offset != reader->cie.offset)
			read_cie(reader, cie_offset);
		if (reader->cie.is_valid && read_fde(reader, entry, fde))
			return true;
	}
	return false;
}

/* The address that .eh_frame_hdr gives for .eh_frame, or 0. */
static uint64_t find_eh_frame(const struct blob *header)
{
	struct cursor cursor = cursor_at(header->data, header->size, 0);
	uint64_t version = cursor_uint(&cursor, 1), encoding = cursor_uint(&cursor, 3) & 0xff;
	uint64_t address = read_address(header, &cursor, encoding);

	return version == 1 && !cursor.failed ? address : 0;
}

static struct blob load_eh_frame(const struct elf_file *file)
{
	const struct section *section = file_section(file, ".eh_frame");
	const GElf_Phdr *segment = file_segment_of_type(file, PT_GNU_EH_FRAME);

	if (section || !segment)
		return file_load_section(file, section);
	_blob_ struct blob header = file_load_address(file, segment->p_vaddr, 16);
	uint64_t address = find_eh_frame(&header);
	struct blob rest = address ? file_load_address(file, address, ELF_MAX_TABLE_BYTES) : (struct blob){0};

	/* Only the entry of length 0 tells where it ends. */
	for (size_t at = 0; at + 4 <= rest.size;) {
		uint32_t length;

		memcpy(&length, rest.data + at, sizeof(length));
		if (!length)
			rest.size = at;
		at += (size_t)length + 4;
	}
	return rest;
}

struct cfi_reader cfi_open(const struct elf_file *file, enum cfi_section which)
{
	struct cfi_reader reader = {.is_eh_frame = which == CFI_EH_FRAME, .cie.offset = UINT64_MAX};

	reader.section =
		reader.is_eh_frame ? load_eh_frame(file) : file_load_section(file, file_section(file, ".debug_frame"));
	reader.entries = cursor_at(reader.section.data, reader.section.size, 0);
	return reader;
}

void cfi_close(struct cfi_reader *reader)
{
	blob_free(&reader->section);
}
