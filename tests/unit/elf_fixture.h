/* For the tests of lib/elf and of site selection: the binaries of mk/fixtures.mk, and the system's libraries. */
#pragma once

#include "daemon/worker/arch/sites.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define LIBC "/usr/lib/x86_64-linux-gnu/libc.so.6"
#define LIBSTDCXX "/usr/lib/x86_64-linux-gnu/libstdc++.so.6"
#define JEMALLOC "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"
#define MUSL "/usr/lib/x86_64-linux-musl/libc.so"
#define PIGZ "/usr/bin/pigz"

#define _elf_ _cleanup_(elf_file_freep)
#define ELF_TEST(name) static void name(void **state __attribute__((unused)))

/* A fixture's name, or a whole path. The result holds until the next call. */
const char *fixture_path(const char *name);
/* These fail the test where they cannot answer. */
struct elf_file *fixture_open(const char *name);
struct elf_symbol fixture_symbol(struct elf_file *file, const char *name);
uint64_t fixture_address(struct elf_file *file, const char *name);
struct extent fixture_function(struct elf_file *file, const char *name);
/* A memfd with those bytes, or with a fixture's. */
int fixture_memfd(const void *data, size_t size);
int fixture_copy(const char *name);
/* A path in a directory that is removed at exit. The result holds until the next call. */
const char *fixture_scratch(const char *name);
/* Runs a shell command in that directory, where each fixture has a link under its name. */
void fixture_shell(const char *format, ...) _printf_(1, 2);
