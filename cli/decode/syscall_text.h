/* Syscall entries as a C programmer would write them, from the syscall table. All output is escaped. */
#pragma once

#include "lib/text/out.h"
#include "lib/trace/entry.h"

/* From a SYSCALL_ENTRY or a SYSCALL_EXIT. */
static inline uint64_t syscall_number_of(const struct entry *entry)
{
	return entry->type == EV_SYSCALL_ENTRY ? entry->as.SYSCALL_ENTRY.number : entry->as.SYSCALL_EXIT.number;
}

/* "openat", or "syscall_999" for a number that the table lacks. */
void syscall_print_name(struct out *out, uint64_t number, struct syscall_abi abi);
/* openat(AT_FDCWD, "dump.rdb", O_RDONLY), from a SYSCALL_ENTRY. */
void syscall_print_call(struct out *out, const struct entry *entry);
/* "3", "0x7f0000000000" or "-1 ENOENT", from a SYSCALL_EXIT. */
void syscall_print_result(struct out *out, const struct entry *exit);
/* Whether the entry's first string is a socket address, and not text. */
bool syscall_has_address(const struct entry *entry);
/* "127.0.0.1:80", "[::1]:80", "unix:/run/a.sock", "unix:@abstract". Raw text: a path may hold any bytes. */
void socket_address_text(struct out *out, struct bytes bytes);
/* Whether the capture could not read the entry's string. */
bool entry_string_is_unreadable(const struct entry *entry, unsigned index);
