#include "cli/export/perfetto/item.h"

#include "lib/text/escape.h"
#include "proto/events.h"
#include "proto/syscalls.h"

void item_begin(struct item *item, struct stream *stream, const char *category, uint64_t name_id)
{
	item->stream = stream;
	item->owned_count = 0;
	item->event = (Perfetto__TrackEvent)PERFETTO__TRACK_EVENT__INIT;
	item->event.arguments = item->pointers;
	item->event.has_category_id = true;
	item->event.category_id = stream_constant_name(stream, NAMES_CATEGORY, category);
	item->event.has_name_id = name_id != 0;
	item->event.name_id = name_id;
}

static char *own_escaped(struct item *item, struct bytes text)
{
	struct out *scratch = &item->stream->scratch;

	scratch->used = 0;
	out_escaped_bytes(scratch, text);
	return item->owned[item->owned_count++] = xstrdup(out_string(scratch));
}

void item_set_name(struct item *item, struct bytes text)
{
	item->event.has_name_id = false;
	item->event.name = own_escaped(item, text);
}

static Perfetto__Argument *add(struct item *item, const char *name, Perfetto__Argument__ValueCase kind)
{
	Perfetto__Argument *argument = &item->arguments[item->event.n_arguments];

	*argument = (Perfetto__Argument)PERFETTO__ARGUMENT__INIT;
	argument->name_id = stream_constant_name(item->stream, NAMES_ARGUMENT, name);
	argument->value_case = kind;
	item->pointers[item->event.n_arguments++] = argument;
	return argument;
}

static void item_add_uint(struct item *item, const char *name, uint64_t value)
{
	add(item, name, PERFETTO__ARGUMENT__VALUE_UNSIGNED_VALUE)->unsigned_value = value;
}

void item_add_address(struct item *item, const char *name, uint64_t value)
{
	add(item, name, PERFETTO__ARGUMENT__VALUE_ADDRESS)->address = value;
}

void item_add_constant(struct item *item, const char *name, const char *text)
{
	add(item, name, PERFETTO__ARGUMENT__VALUE_TEXT)->text = (char *)text;
}

void item_add_text(struct item *item, const char *name, struct bytes text)
{
	item_add_constant(item, name, own_escaped(item, text));
}

void item_add_stack(struct item *item, const char *name, uint32_t stack)
{
	if (stack)
		add(item, name, PERFETTO__ARGUMENT__VALUE_TEXT_ID)->text_id = stream_stack_text(item->stream, stack);
}

void item_add_location(struct item *item, const char *name, uint32_t location)
{
	if (location)
		add(item, name, PERFETTO__ARGUMENT__VALUE_TEXT_ID)->text_id =
			stream_location_text(item->stream, location);
}

void item_add_thread(struct item *item, const char *name, uint32_t tid)
{
	if (tid)
		item_add_uint(item, name, tid);
}

static void add_value(struct item *item, const struct event_arg *arg, uint64_t value, struct syscall_abi abi)
{
	const char *word = arg->kind == ARG_SYSCALL ? syscall_name(value, abi) : arg_value_name(arg->kind, value);

	if (word)
		item_add_constant(item, arg->name, word);
	else if (arg->kind == ARG_ADDRESS || arg->kind == ARG_HEX)
		item_add_address(item, arg->name, value);
	else if (arg_kind_is_signed(arg->kind))
		add(item, arg->name, PERFETTO__ARGUMENT__VALUE_SIGNED_VALUE)->signed_value = value;
	else
		item_add_uint(item, arg->name, value);
}

void item_add_entry(struct item *item, const struct entry *entry, unsigned first)
{
	static const uint32_t unreadable[ENTRY_MAX_DATA] = {ENTRY_DATA_UNREADABLE, ENTRY_DATA2_UNREADABLE};
	const struct event *event = event_by_type(entry->type);

	for (unsigned i = first; i < MIN(entry->arg_count, event->arg_count); i++)
		add_value(item, &event->args[i], entry->arg[i], entry_syscall_abi(entry));
	for (unsigned i = 0; i < ENTRY_MAX_DATA && i < MIN(entry->data_count, event->string_count); i++)
		if (!(entry->flags & unreadable[i]))
			item_add_text(item, event->strings[i], entry->data[i]);
	if (entry->payload.size)
		item_add_text(item, "payload", entry->payload);
	if (entry->flags & ENTRY_DATA_TRUNCATED)
		item_add_constant(item, "truncated", "a string was longer than this");
	item_add_stack(item, "stack", entry->stack);
}

void item_add_weight(struct item *item, uint64_t weight)
{
	if (weight > 1)
		item_add_uint(item, "weight", weight);
}

static void write_item(struct item *item, Perfetto__TrackEvent__Type type, uint64_t track, uint64_t time_ns)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	item->event.type = type;
	item->event.track = track;
	packet.event = &item->event;
	if (track)
		stream_write_at(item->stream, &packet, time_ns);
	while (item->owned_count > 0)
		free(item->owned[--item->owned_count]);
}

void item_write_instant(struct item *item, uint64_t track, uint64_t time_ns)
{
	write_item(item, PERFETTO__TRACK_EVENT__TYPE__INSTANT, track, time_ns);
}

static const char *why_inexact(uint32_t flags)
{
	if (flags & SPAN_SAMPLED)
		return flags & SPAN_NO_BEGIN ? "sampled: its beginning was not looked for"
					     : "sampled: its end was not looked for";
	if (flags & SPAN_BROKEN)
		return "its end was lost";
	if (flags & SPAN_UNFINISHED)
		return flags & SPAN_NO_BEGIN ? "neither end was seen" : "its end was not seen";
	return flags & SPAN_NO_BEGIN ? "its beginning was not seen" : "cut to --from and --to";
}

void item_write_begin(struct item *item, uint64_t track, const struct span *span)
{
	if (span->flags)
		item_add_constant(item, "inexact", why_inexact(span->flags));
	write_item(item, PERFETTO__TRACK_EVENT__TYPE__BEGIN, track, span->begin_ns);
}

void item_write_end(struct stream *stream, uint64_t track, uint64_t time_ns)
{
	Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	event.type = PERFETTO__TRACK_EVENT__TYPE__END;
	event.track = track;
	packet.event = &event;
	if (track)
		stream_write_at(stream, &packet, time_ns);
}

void item_write_slice(struct item *item, uint64_t track, const struct span *span)
{
	item_write_begin(item, track, span);
	item_write_end(item->stream, track, span->end_ns);
}
