/* The syscall table, for both x86 ABIs: names, arities, and what each argument is. */
#pragma once

#include "lib/base/base.h"

#define SYSCALL_LIMIT 512

/* Which arguments the recorder copies from the target's memory. */
struct syscall_shape {
	uint8_t arg_count; /* 6 for a number that the table lacks */
	/* The arguments, counted from 1, that become an entry's strings; 0 for none. */
	uint8_t string_arg[2];
	/* A socket address passed in, whose length is the next argument. It is the entry's first string. */
	uint8_t sockaddr_arg;
};

/* NULL for a number that the table lacks. */
const char *syscall_name(uint64_t number, bool compat);
struct syscall_shape syscall_shape(uint64_t number, bool compat);
