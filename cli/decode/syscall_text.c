#include "cli/decode/syscall_text.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/netlink.h>
#include <sys/un.h>

#include "cli/decode/syscall_values.h"
#include "lib/text/escape.h"

void syscall_print_name(struct out *out, uint64_t number, struct syscall_abi abi)
{
	const char *name = syscall_name(number, abi);

	out_text(out, name ?: "syscall_");
	if (!name)
		out_int(out, (int64_t)number);
}

bool entry_string_is_unreadable(const struct entry *entry, unsigned index)
{
	return index < 2 && (entry->flags & (index == 0 ? ENTRY_DATA_UNREADABLE : ENTRY_DATA2_UNREADABLE));
}

bool syscall_has_address(const struct entry *entry)
{
	return (entry->type == EV_SYSCALL_ENTRY || entry->type == EV_SYSCALL_EXIT) && entry->data_count > 0 &&
	       syscall_shape(syscall_number_of(entry), entry_syscall_abi(entry)).sockaddr_arg;
}

static void print_unix_address(struct out *out, const char *path, size_t size)
{
	bool abstract = size > 0 && path[0] == '\0';

	out_text(out, abstract ? "unix:@" : "unix:");
	out_bytes(out, path + abstract, abstract ? size - 1 : strnlen(path, size));
}

void socket_address_text(struct out *out, struct bytes bytes)
{
	union {
		sa_family_t family;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_un un;
		struct sockaddr_nl netlink;
	} address;
	size_t size = MIN(bytes.size, sizeof(address));
	char host[INET6_ADDRSTRLEN];

	if (size < sizeof(address.family)) {
		out_text(out, "?");
		return;
	}
	memset(&address, 0, sizeof(address));
	memcpy(&address, bytes.data, size);
	if (address.family == AF_INET && size >= offsetof(struct sockaddr_in, sin_zero)) {
		out_text(out, inet_ntop(AF_INET, &address.in.sin_addr, host, sizeof(host)));
		out_printf(out, ":%u", ntohs(address.in.sin_port));
	} else if (address.family == AF_INET6 && size >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
		out_printf(out, "[%s", inet_ntop(AF_INET6, &address.in6.sin6_addr, host, sizeof(host)));
		if (address.in6.sin6_scope_id)
			out_printf(out, "%%%u", address.in6.sin6_scope_id);
		out_printf(out, "]:%u", ntohs(address.in6.sin6_port));
	} else if (address.family == AF_UNIX) {
		print_unix_address(out, address.un.sun_path, MIN(size, sizeof(address.un)) - sizeof(address.family));
	} else if (address.family == AF_NETLINK && size >= sizeof(address.netlink)) {
		out_printf(out, "netlink:%u/0x%x", address.netlink.nl_pid, address.netlink.nl_groups);
	} else {
		syscall_print_value(out, SYSARG_FAMILY, address.family);
	}
}

static void print_pointer(struct out *out, uint64_t value)
{
	if (value)
		out_hex(out, value);
	else
		out_text(out, "NULL");
}

/* What the pointer pointed at, if the entry has it. */
static void print_copied(struct out *out, const struct entry *entry, enum syscall_arg kind, unsigned index,
			 uint64_t pointer)
{
	if (pointer == 0 || index >= entry->data_count || entry_string_is_unreadable(entry, index)) {
		print_pointer(out, pointer);
		return;
	}
	if (kind == SYSARG_SOCKADDR) {
		_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

		socket_address_text(&text, entry->data[0]);
		out_escaped_bytes(out, (struct bytes){(const uint8_t *)text.data, text.used});
		return;
	}
	out_quoted(out, entry->data[index]);
	/* The flag does not say which of two was cut: it is the longer. */
	if ((entry->flags & ENTRY_DATA_TRUNCATED) &&
	    (entry->data_count == 1 || entry->data[index].size >= entry->data[!index].size))
		out_text(out, "...");
}

static void print_scalar(struct out *out, enum syscall_arg kind, uint64_t value, struct syscall_abi abi)
{
	switch (kind) {
	case SYSARG_INT:
		out_int(out, (int32_t)value);
		break;
	case SYSARG_UINT:
		out_uint(out, (uint32_t)value);
		break;
	case SYSARG_LONG:
		out_int(out, abi.compat ? (int32_t)value : (int64_t)value);
		break;
	case SYSARG_SIZE:
		out_uint(out, value);
		break;
	case SYSARG_POINTER ... SYSARG_MESSAGES_OUT:
		print_pointer(out, value);
		break;
	case SYSARG_MODE:
		out_printf(out, "%#03o", (uint16_t)value);
		break;
	case SYSARG_SIGNAL:
		signal_print(out, (int32_t)value);
		break;
	case SYSARG_ACCESS ... SYSARG_COUNT - 1:
		syscall_print_value(out, kind, value);
		break;
	default:
		if (value)
			out_hex(out, value);
		else
			out_char(out, '0');
	}
}

/* How many of the futex call's arguments this operation reads. The other registers hold leftovers. */
static unsigned futex_arg_count(uint64_t operation)
{
	switch (operation & FUTEX_CMD_MASK & UINT32_MAX) {
	case FUTEX_UNLOCK_PI:
	case FUTEX_TRYLOCK_PI:
		return 2;
	case FUTEX_WAKE:
		return 3;
	case FUTEX_WAIT:
	case FUTEX_LOCK_PI:
		return 4;
	default:
		return SYSCALL_MAX_ARGS;
	}
}

/* The argument's kind in this call, which may depend on one before it. SYSARG_NONE if the kernel ignores it. */
static enum syscall_arg kind_in_call(const struct syscall_row *row, const uint64_t *args, unsigned at)
{
	if (!row)
		return SYSARG_HEX;
	enum syscall_arg kind = row->args[at], before = at > 0 ? row->args[at - 1] : SYSARG_NONE;

	if (kind == SYSARG_MODE && before == SYSARG_OPEN_FLAGS && !(args[at - 1] & O_CREAT) &&
	    (args[at - 1] & O_TMPFILE) != O_TMPFILE)
		return SYSARG_NONE;
	if (kind == SYSARG_SOCKET_OPTION && (int)args[at - 1] != SOL_SOCKET)
		return SYSARG_INT;
	if (before == SYSARG_FCNTL && ((int)args[at - 1] == F_GETFD || (int)args[at - 1] == F_GETFL))
		return SYSARG_NONE;
	if (before == SYSARG_FCNTL && (int)args[at - 1] == F_SETFL)
		return SYSARG_OPEN_FLAGS;
	if (at > 1 && row->args[1] == SYSARG_FUTEX_OP && at >= futex_arg_count(args[1]))
		return SYSARG_NONE;
	return kind;
}

void syscall_print_call(struct out *out, const struct entry *entry)
{
	struct syscall_abi abi = entry_syscall_abi(entry);
	const struct syscall_row *row = syscall_row(syscall_number_of(entry), abi);
	const uint64_t *args = &entry->arg[EVENT_ARG_INDEX(SYSCALL_ENTRY, arg0)];
	unsigned at = 0, strings = 0;

	syscall_print_name(out, syscall_number_of(entry), abi);
	out_char(out, '(');
	for (; at < SYSCALL_MAX_ARGS && at + 1 < entry->arg_count; at++) {
		enum syscall_arg kind = kind_in_call(row, args, at);

		if (kind == SYSARG_NONE)
			break;
		if (at > 0)
			out_text(out, ", ");
		if (kind == SYSARG_STRING || kind == SYSARG_SOCKADDR)
			print_copied(out, entry, kind, strings++, args[at]);
		else
			print_scalar(out, kind, args[at], abi);
	}
	/* An import may know the number alone. */
	if (at == 0 && row && row->args[0] != SYSARG_NONE)
		out_text(out, "...");
	out_char(out, ')');
}

void syscall_print_result(struct out *out, const struct entry *exit)
{
	struct syscall_abi abi = entry_syscall_abi(exit);
	const struct syscall_row *row = syscall_row(exit->as.SYSCALL_EXIT.number, abi);
	int code = syscall_error(exit->as.SYSCALL_EXIT.result);
	const char *name = code ? syscall_error_name(code) : NULL;

	if (exit->arg_count <= EVENT_ARG_INDEX(SYSCALL_EXIT, result)) {
		out_char(out, '?');
	} else if (name) {
		/* The program never sees a restart code. */
		out_text(out, syscall_error_is_restart(code) ? "? " : "-1 ");
		out_text(out, name);
	} else if (!code && row && row->returns_address) {
		out_hex(out, abi.compat ? (uint32_t)exit->as.SYSCALL_EXIT.result : exit->as.SYSCALL_EXIT.result);
	} else {
		out_int(out, (int64_t)exit->as.SYSCALL_EXIT.result);
	}
}
