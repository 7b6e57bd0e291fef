#include "proto/syscalls.h"

/* These never reach a program, so only the kernel's own headers have them. */
enum {
	ERESTARTSYS = 512,
	ERESTARTNOINTR = 513,
	ERESTARTNOHAND = 514,
	ENOIOCTLCMD = 515,
	ERESTART_RESTARTBLOCK = 516,
	ENOTSUPP = 524,
};

#define A(kind) SYSARG_##kind
#define ONLY_64(name, number, ...) [0][number] = {#name, {__VA_ARGS__}},
#define ONLY_32(name, number, ...) [1][number] = {#name, {__VA_ARGS__}},
#define MAPS_64(name, number, ...) [0][number] = {#name, {__VA_ARGS__}, .returns_address = true},
#define MAPS_32(name, number, ...) [1][number] = {#name, {__VA_ARGS__}, .returns_address = true},
#define BOTH(name, number_64, number_32, ...) \
	ONLY_64(name, number_64, __VA_ARGS__) ONLY_32(name, number_32, __VA_ARGS__)

/* A capture may be read on another kind of machine than it was made on, so every build has every table. */
static const struct syscall_row tables[PROCESSOR_UNKNOWN][2][SYSCALL_LIMIT] = {
	[PROCESSOR_X86_64] =
		{
#include "proto/arch/x86_64/syscalls.def"
		},
};

const struct syscall_row *syscall_row(uint64_t number, struct syscall_abi abi)
{
	if (abi.processor >= PROCESSOR_UNKNOWN || number >= SYSCALL_LIMIT)
		return NULL;
	const struct syscall_row *row = &tables[abi.processor][abi.compat][number];

	return row->name ? row : NULL;
}

const char *syscall_name(uint64_t number, struct syscall_abi abi)
{
	const struct syscall_row *row = syscall_row(number, abi);

	return row ? row->name : NULL;
}

int syscall_number(const char *name, struct syscall_abi abi)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		if (syscall_name(number, abi) && streq(syscall_name(number, abi), name))
			return number;
	return -ENOENT;
}

struct syscall_shape syscall_shape(uint64_t number, struct syscall_abi abi)
{
	const struct syscall_row *row = syscall_row(number, abi);
	struct syscall_shape shape = {.arg_count = row ? 0 : SYSCALL_MAX_ARGS};

	while (shape.arg_count < SYSCALL_MAX_ARGS && row->args[shape.arg_count] != SYSARG_NONE) {
		enum syscall_arg kind = row->args[shape.arg_count++];

		if (kind == SYSARG_STRING) {
			shape.string_arg[shape.string_arg[0] != 0] = shape.arg_count;
		} else if (kind == SYSARG_SOCKADDR) {
			shape.sockaddr_arg = shape.arg_count;
		} else if (kind >= SYSARG_DATA_IN && kind <= SYSARG_MESSAGES_OUT) {
			/* The kinds come in pairs, in the order of the forms. */
			shape.data_arg = shape.arg_count;
			shape.data_form = (kind - SYSARG_DATA_IN) / 2;
			shape.data_at_exit = (kind - SYSARG_DATA_IN) % 2;
		}
	}
	return shape;
}

const char *syscall_error_name(int code)
{
	switch (code) {
#define NAMED(name) \
	case name:  \
		return #name
		NAMED(ERESTARTSYS);
		NAMED(ERESTARTNOINTR);
		NAMED(ERESTARTNOHAND);
		NAMED(ENOIOCTLCMD);
		NAMED(ERESTART_RESTARTBLOCK);
		NAMED(ENOTSUPP);
	default:
		return code > 0 ? strerrorname_np(code) : NULL;
	}
}

bool syscall_error_is_restart(int code)
{
	return code == ERESTARTSYS || code == ERESTARTNOINTR || code == ERESTARTNOHAND || code == ERESTART_RESTARTBLOCK;
}
