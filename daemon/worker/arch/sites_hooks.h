/* Where code built with -finstrument-functions calls __cyg_profile_func_enter and __cyg_profile_func_exit. glibc's two
 * hooks are one address, so the calls are probed instead. Addresses are the file's own. */
#pragma once

#include "daemon/worker/arch/sites.h"

/* There, the hook's first argument is the function, and its second is the function's return address. */
struct hook_site {
	struct site site;
	bool is_exit;
};

struct hooks {
	VEC(struct hook_site) sites; /* by address; none if the file is not instrumented */
	/* Uses of the hooks that have no site: calls through a register, conditional jumps, and in a static program,
	 * where the calls have one target, those of inlined functions and exception handlers. */
	size_t missed;
	VEC(struct extent) functions; /* those that call a hook, without their cold parts */
};

/* Decodes the whole file if it has or imports the hooks. */
void hooks_find(struct elf_file *file, struct hooks *hooks);
void hooks_free(struct hooks *hooks);
