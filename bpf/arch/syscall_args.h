/* The arguments of the syscalls that hooks look into. A processor's header takes them from its registers. */
#pragma once

#include <linux/types.h>

#define SYSCALL_ARGUMENTS 6

union syscall_args {
	__u64 at[SYSCALL_ARGUMENTS];
	struct {
		__u64 address, size, protection, flags, fd, offset;
	} mmap; /* munmap and mprotect begin in the same way */
	struct {
		__u64 address, size, how;
	} range; /* madvise, msync, mprotect */
	struct {
		__u64 address, size, new_size, flags, new_address;
	} mremap;
	struct {
		__u64 address, op, value;
	} futex;
	struct {
		__u64 address, value;
	} futex_wait;
	struct {
		__u64 vector, count;
	} futex_waitv;
	struct {
		__u64 time;
	} nanosleep;
	struct {
		__u64 clock, flags, time;
	} clock_nanosleep;
	struct {
		__u64 items, count;
	} poll;
	struct {
		__u64 count, to_read, to_write;
	} select;
};
