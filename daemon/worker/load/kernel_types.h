/* What the loader needs of the kernel's BTF. That has over 100,000 types, and libbpf would search them all again for
 * each type and each tracepoint that our programs name. */
#pragma once

#include <bpf/btf.h>

#include "lib/base/base.h"

DEFINE_CLEANUP(struct btf *, btf__free)

/* Fills the file with BTF: the kernel's types that have the name of one of `ours`, and all that those contain. Every
 * pointer in it is to void, which is all the same to a relocation. */
int kernel_types_extract(const struct btf *kernel, const struct btf *ours, int fd);

struct hook_type {
	char *name;  /* of a tracepoint's typedef or an iterator's function; NULL for neither */
	uint32_t id; /* 0 if the kernel has none */
};

void kernel_types_find_hooks(const struct btf *kernel, struct hook_type *hooks, size_t count);
