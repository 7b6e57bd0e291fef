/* All that tracerd knows about the inside of C libraries is in this directory:
 *   libc.h      which library a file is, and what that means for probes and for the heap
 *   allocators.h  allocators under other names than malloc
 *   locks.h     what a wait on a futex is a wait for, and who holds that
 *   arenas.h    where glibc's heaps are, and how much of them is free
 *   describe.h  how a file's description for locks.h is read from its symbols and code
 *   chunks.h    the marks that glibc keeps beside a block
 *   bpf/abi/libc.h   the little that the BPF programs must know
 * lib/elf/unwind.c, which both programs use, adds unwind rules where the libraries leave them out.
 *
 * A library that is not recognised is unknown. Nothing is read from its memory, and the capture says so. */
#pragma once

#include "daemon/worker/elf/code.h"

enum libc_family {
	LIBC_UNKNOWN,
	LIBC_GLIBC,
	LIBC_MUSL,
};

/* Libraries are known by a symbol of their own, so that they are known when linked into a program too. */
enum libc_family libc_family_of(struct elf_file *elf);
bool elf_is_static_program(struct elf_file *elf);

/* The library that a file's heap or pthread functions belong to. */
struct libc_provider {
	const char *name; /* NULL if it is unknown */
	bool is_reviewed; /* we have read which of its functions can throw, be cancelled or call the program's code */
	bool is_libc;
};

struct libc_provider libc_heap_provider(struct elf_file *elf);
struct libc_provider libc_pthread_provider(struct elf_file *elf);
/* Whether a provider of that name is a C library, whose allocator any other one replaces. */
bool libc_is_name(const char *name);
/* The dynamic loader has a malloc that serves only itself. */
bool libc_is_loader(struct elf_file *elf);
/* Whether a static program has put the function at `address` in place of the C library's. */
bool libc_is_interposed(struct elf_file *elf, const char *name, uint64_t address);
/* Before 2.34, glibc's first malloc, realloc and memalign jump through a pointer to a function that sets the heap up,
 * and that then finishes the call or jumps back to its entry. Finds that function. */
bool libc_first_call_hook(struct elf_file *elf, const char *name, struct elf_function *hook);
/* Whether the file has glibc's allocator. The next is only for one that has. */
bool libc_has_allocator(struct elf_file *elf);
/* Whether the code is inside glibc's allocator, which at a thread's end frees its cached blocks again. */
bool libc_is_in_allocator(struct elf_file *elf, uint64_t address);
