/* Reads from a file what locks.h needs to know about it. */
#pragma once

#include "daemon/worker/libc/locks.h"
#include "lib/elf/elf.h"

/* glibc 2.N: the newest whose locks we have read. */
#define NEWEST_KNOWN_GLIBC 43

void lock_library_describe(struct elf_file *elf, struct lock_library *library);
void lock_library_free(struct lock_library *library);
