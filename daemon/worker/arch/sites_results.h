/* Where the result of a call can be seen in its caller, which takes no probe on a `ret` and replaces no return address.
 * Addresses are the file's own. */
#pragma once

#include "bpf/abi/arch.h"
#include "daemon/worker/arch/sites.h"

struct result_site {
	struct site site;
	enum cpu_register holder; /* has the result there */
	bool is_passed_on;        /* the caller can return the result as its own, as a wrapper does */
};

/* The first emulated instruction that only this call leads to, or else the one that it returns to. Returns false unless
 * the whole function decodes, a call in it ends at `return_address`, and there is a place that may be probed.
 * `is_passed_on` is set in any case. */
bool result_site_find(struct elf_file *file, uint64_t return_address, struct result_site *result);
