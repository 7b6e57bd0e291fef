#include "cli/decode/entry_text.h"

#include "cli/decode/elements.h"
#include "cli/decode/syscall_text.h"
#include "cli/decode/syscall_values.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "proto/events.h"

static bool is_syscall(const struct entry *entry)
{
	return entry->type == EV_SYSCALL_ENTRY || entry->type == EV_SYSCALL_EXIT;
}

/* The string as it is, or a socket address as text in `buffer`. */
static struct bytes string_of(const struct entry *entry, unsigned index, struct out *buffer)
{
	if (index > 0 || !syscall_has_address(entry))
		return entry->data[index];
	socket_address_text(buffer, entry->data[0]);
	return (struct bytes){(const uint8_t *)buffer->data, buffer->used};
}

static const char *string_name(const struct entry *entry, const struct event *event, unsigned index)
{
	return index == 0 && syscall_has_address(entry) ? "address" : event->strings[index];
}

static void print_value(struct out *out, enum arg_kind kind, uint64_t value, struct syscall_abi abi)
{
	const char *word = kind >= ARG_ZONE ? arg_value_name(kind, value) : NULL;

	if (word)
		out_text(out, word);
	else if (kind == ARG_ADDRESS || kind == ARG_HEX)
		out_hex(out, value);
	else if (kind == ARG_TIME)
		out_seconds(out, value);
	else if (kind == ARG_DURATION)
		out_text(out, format_duration_exact(value).text);
	else if (kind == ARG_SIGNAL)
		signal_print(out, value);
	else if (kind == ARG_SYSCALL && (int64_t)value >= 0)
		syscall_print_name(out, value, abi);
	else if (arg_kind_is_signed(kind))
		out_int(out, (int64_t)value);
	else
		out_uint(out, value);
}

/* The vm zone passes on some arguments of its syscalls. */
static enum syscall_arg syscall_kind_of(uint32_t type, unsigned index)
{
	switch (type) {
	case EV_VM_MAP:
		if (index == EVENT_ARG_INDEX(VM_MAP, flags))
			return SYSARG_MAP_FLAGS;
		return index == EVENT_ARG_INDEX(VM_MAP, protection) ? SYSARG_PROT : SYSARG_NONE;
	case EV_VM_PROTECT:
		return index == EVENT_ARG_INDEX(VM_PROTECT, protection) ? SYSARG_PROT : SYSARG_NONE;
	case EV_VM_DISCARD:
		return index == EVENT_ARG_INDEX(VM_DISCARD, advice) ? SYSARG_ADVICE : SYSARG_NONE;
	case EV_VM_SYNC:
		return index == EVENT_ARG_INDEX(VM_SYNC, flags) ? SYSARG_MSYNC_FLAGS : SYSARG_NONE;
	default:
		return SYSARG_NONE;
	}
}

static void print_arg(struct out *out, const struct entry *entry, unsigned index)
{
	enum syscall_arg kind = syscall_kind_of(entry->type, index);

	/* The values of flags differ between processors. */
	if (kind != SYSARG_NONE && entry->processor != PROCESSOR_UNKNOWN)
		syscall_print_value(out, kind, entry->arg[index]);
	else
		print_value(out, event_table[entry->type].args[index].kind, entry->arg[index],
			    entry_syscall_abi(entry));
}

static void print_key(struct out *out, const char *key, bool *first)
{
	if (!*first)
		out_char(out, ' ');
	*first = false;
	out_text(out, key);
	out_char(out, '=');
}

static void print_strings(struct out *out, const struct entry *entry, const struct event *event, bool *first)
{
	for (unsigned i = 0; i < MIN(entry->data_count, event->string_count); i++) {
		_cleanup_(out_free) struct out buffer = OUT_TO_MEMORY;

		print_key(out, string_name(entry, event, i), first);
		if (entry_string_is_unreadable(entry, i))
			out_char(out, '?');
		else
			out_quoted(out, string_of(entry, i, &buffer));
	}
}

void entry_print_args(struct out *out, const struct entry *entry)
{
	const struct event *event = event_by_type(entry->type);
	struct syscall_abi abi = entry_syscall_abi(entry);
	bool first = !is_syscall(entry);

	if (entry->type == EV_SYSCALL_ENTRY) {
		syscall_print_call(out, entry);
	} else if (entry->type == EV_SYSCALL_EXIT) {
		syscall_print_name(out, syscall_number_of(entry), abi);
		out_text(out, " = ");
		syscall_print_result(out, entry);
	} else {
		for (unsigned i = 0; i < MIN(entry->arg_count, event->arg_count); i++) {
			print_key(out, event->args[i].name, &first);
			print_arg(out, entry, i);
		}
	}
	if (entry->type != EV_SYSCALL_ENTRY)
		print_strings(out, entry, event, &first);
	if (entry->payload.size == 0)
		return;
	print_key(out, "payload", &first);
	if (entry->type == EV_USER_DATA)
		elements_print(out, entry);
	else
		out_quoted(out, entry->payload);
}

static void write_syscall_name(struct json *json, const char *key, uint64_t number, struct syscall_abi abi)
{
	json_begin_value(json, key);
	out_char(json->out, '"');
	syscall_print_name(json->out, number, abi);
	out_char(json->out, '"');
	json_end_value(json);
}

static void write_value(struct json *json, const struct event_arg *arg, uint64_t value, struct syscall_abi abi)
{
	const char *word = arg->kind >= ARG_ZONE ? arg_value_name(arg->kind, value) : NULL;

	if (word)
		json_word(json, arg->name, word);
	else if (arg->kind == ARG_ADDRESS || arg->kind == ARG_HEX)
		json_hex(json, arg->name, value);
	else if (arg->kind == ARG_SYSCALL && (int64_t)value < 0)
		json_none(json, arg->name);
	else if (arg->kind == ARG_SYSCALL)
		write_syscall_name(json, arg->name, value, abi);
	else if (arg_kind_is_signed(arg->kind))
		json_int(json, arg->name, (int64_t)value);
	else
		json_uint(json, arg->name, value);
}

static void write_result(struct json *json, const struct entry *exit, struct syscall_abi abi)
{
	const struct syscall_row *row = syscall_row(exit->as.SYSCALL_EXIT.number, abi);
	int code = syscall_error(exit->as.SYSCALL_EXIT.result);
	const char *name = code ? syscall_error_name(code) : NULL;

	if (!code && row && row->returns_address)
		json_hex(json, "result",
			 abi.compat ? (uint32_t)exit->as.SYSCALL_EXIT.result : exit->as.SYSCALL_EXIT.result);
	else
		json_int(json, "result", (int64_t)exit->as.SYSCALL_EXIT.result);
	if (name)
		json_word(json, "error", name);
}

void entry_write_args(struct json *json, const char *key, const struct entry *entry)
{
	const struct event *event = event_by_type(entry->type);
	struct syscall_abi abi = entry_syscall_abi(entry);

	json_begin_object(json, key);
	if (is_syscall(entry)) {
		write_syscall_name(json, "name", syscall_number_of(entry), abi);
		json_int(json, "number", (int64_t)syscall_number_of(entry));
	}
	if (entry->type == EV_SYSCALL_EXIT && entry->arg_count > EVENT_ARG_INDEX(SYSCALL_EXIT, result))
		write_result(json, entry, abi);
	else
		for (unsigned i = is_syscall(entry); i < MIN(entry->arg_count, event->arg_count); i++)
			write_value(json, &event->args[i], entry->arg[i], abi);
	for (unsigned i = 0; i < MIN(entry->data_count, event->string_count); i++) {
		_cleanup_(out_free) struct out buffer = OUT_TO_MEMORY;

		if (entry_string_is_unreadable(entry, i))
			json_none(json, string_name(entry, event, i));
		else
			json_bytes(json, string_name(entry, event, i), string_of(entry, i, &buffer));
	}
	if (entry->payload.size > 0 && entry->type == EV_USER_DATA)
		elements_write(json, "payload", entry);
	else if (entry->payload.size > 0)
		json_bytes(json, "payload", entry->payload);
	json_end_object(json);
}

void entry_print_flags(struct out *out, uint32_t flags, const char *separator)
{
	for (uint32_t rest = flags; rest; rest &= rest - 1) {
		const char *name = entry_flag_name(rest & -rest);

		if (rest != flags)
			out_text(out, separator);
		if (name)
			out_text(out, name);
		else
			out_hex(out, rest & -rest);
	}
}
