/* The processors whose captures this release can decode, whichever one it runs on. */
#pragma once

enum processor {
	PROCESSOR_X86_64, /* also that of a capture that names none */
	PROCESSOR_UNKNOWN,
};

/* From what `uname -m` prints. */
enum processor processor_by_name(const char *name);

/* What the numbers of syscalls mean. */
struct syscall_abi {
	unsigned char processor; /* enum processor */
	_Bool compat;            /* the processor's 32-bit ABI */
};
