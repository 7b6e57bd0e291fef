/* The syscall tables, one for each processor in proto/arch/: names, arities, and what each argument is. */
#pragma once

#include "lib/base/base.h"
#include "proto/processors.h"

#define SYSCALL_LIMIT 512
#define SYSCALL_MAX_ARGS 6

enum syscall_arg {
	SYSARG_NONE,
	SYSARG_INT, /* 32 bits; the upper half of the register means nothing */
	SYSARG_UINT,
	SYSARG_LONG,
	SYSARG_SIZE,
	SYSARG_HEX,
	SYSARG_POINTER,
	SYSARG_STRING,
	SYSARG_SOCKADDR, /* passed in; the next argument is its length */
	/* The data of a transfer, into or out of the kernel: a buffer, an iovec array, a msghdr or several. */
	SYSARG_DATA_IN,
	SYSARG_DATA_OUT,
	SYSARG_VECTOR_IN,
	SYSARG_VECTOR_OUT,
	SYSARG_MESSAGE_IN,
	SYSARG_MESSAGE_OUT,
	SYSARG_MESSAGES_IN,
	SYSARG_MESSAGES_OUT,
	SYSARG_MODE,
	SYSARG_SIGNAL,
	/* The rest have named values or flags. */
	SYSARG_ACCESS,
	SYSARG_ACCESS_FLAGS,
	SYSARG_ADVICE,
	SYSARG_AT_FLAGS,
	SYSARG_CLOCK,
	SYSARG_CLONE_FLAGS,
	SYSARG_DIRFD,
	SYSARG_EPOLL_OP,
	SYSARG_FAMILY,
	SYSARG_FCNTL,
	SYSARG_FD_FLAGS,
	SYSARG_FLOCK,
	SYSARG_FUTEX_OP,
	SYSARG_IOCTL,
	SYSARG_MAP_FLAGS,
	SYSARG_MREMAP_FLAGS,
	SYSARG_MSG_FLAGS,
	SYSARG_MSYNC_FLAGS,
	SYSARG_OPEN_FLAGS,
	SYSARG_POLICY,
	SYSARG_PRCTL,
	SYSARG_PROT,
	SYSARG_RANDOM_FLAGS,
	SYSARG_RENAME_FLAGS,
	SYSARG_RESOURCE,
	SYSARG_SHUTDOWN,
	SYSARG_SIGMASK_HOW,
	SYSARG_SOCKETCALL,
	SYSARG_SOCKET_FLAGS,
	SYSARG_SOCKET_LEVEL,
	SYSARG_SOCKET_OPTION,
	SYSARG_SOCKET_TYPE,
	SYSARG_TIMER_FLAGS,
	SYSARG_WAIT_FLAGS,
	SYSARG_WHENCE,
	SYSARG_COUNT,
};

struct syscall_row {
	const char *name;
	uint8_t args[SYSCALL_MAX_ARGS]; /* enum syscall_arg; SYSARG_NONE after the last */
	bool returns_address;
};

enum syscall_data_form {
	SYSCALL_DATA_BUFFER,   /* the next argument is its size */
	SYSCALL_DATA_VECTOR,   /* an array of struct iovec; the next argument is their count */
	SYSCALL_DATA_MESSAGE,  /* a struct msghdr */
	SYSCALL_DATA_MESSAGES, /* an array of struct mmsghdr; the result counts messages */
};

/* Which arguments the recorder copies from the target's memory. */
struct syscall_shape {
	uint8_t arg_count; /* 6 for a number that the table lacks */
	/* The arguments, counted from 1, that become an entry's strings; 0 for none. */
	uint8_t string_arg[2];
	/* A socket address passed in, whose length is the next argument. It is the entry's first string. */
	uint8_t sockaddr_arg;
	/* The data of a read, write, send or receive, counted from 1; 0 for none. */
	uint8_t data_arg;
	uint8_t data_form; /* enum syscall_data_form */
	bool data_at_exit; /* the kernel fills it in, and the result says how much */
};

/* These two give NULL for a number that the table lacks, and for every number of an unknown processor. */
const struct syscall_row *syscall_row(uint64_t number, struct syscall_abi abi);
const char *syscall_name(uint64_t number, struct syscall_abi abi);
/* -ENOENT for a name that the ABI lacks. */
int syscall_number(const char *name, struct syscall_abi abi);
struct syscall_shape syscall_shape(uint64_t number, struct syscall_abi abi);

/* The errno in a syscall's result, or 0 if it is no failure. */
static inline int syscall_error(uint64_t result)
{
	return result >= (uint64_t)-4095 ? (int)-result : 0;
}

/* "ENOENT", and the kernel's own such as "ERESTARTSYS". NULL if it has no name. */
const char *syscall_error_name(int code);
/* Whether the code says that a signal broke in, so that the kernel restarts the call or makes it EINTR. */
bool syscall_error_is_restart(int code);
