/* A file's statically defined probes (USDT), from its SystemTap notes. */
#pragma once

#include "bpf/abi/recipe.h"
#include "lib/base/vec.h"
#include "lib/elf/elf.h"

#define USDT_MAX_ARGUMENTS 12
#define USDT_MAX_PROBES 16384

/* One place in the code. A probe that was inlined has several, each with its own arguments. */
struct usdt_probe {
	char *provider, *name;
	uint64_t address, offset;       /* of a nop: the file's own address, and its offset in the file */
	uint64_t semaphore_offset;      /* in the file, as the kernel's ref_ctr_offset; 0 if it has none */
	bool semaphore_is_mapped_twice; /* until relocation is done; the kernel then counts in the wrong copy */
	unsigned argument_count;
	struct usdt_argument arguments[USDT_MAX_ARGUMENTS];
};

struct usdt_probes {
	VEC(struct usdt_probe) all;
	size_t refused; /* notes that are damaged, past the limit, or name no nop or no writable semaphore */
};

/* Appends the probes whose "provider:name" or name matches the shell pattern. */
void usdt_find(struct elf_file *file, const char *glob, struct usdt_probes *probes);
void usdt_probes_free(struct usdt_probes *probes);
