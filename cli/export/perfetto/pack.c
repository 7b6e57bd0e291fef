/* The field numbers are those of proto/perfetto.proto, in order, so the bytes are those that protobuf-c would write. */
#include "cli/export/perfetto/pack.h"

#include <endian.h>

#include "lib/trace/wire.h"

#define PACKET_FIELD 1
#define FIELD_ROOM (2 + VARINT_MAX_BYTES)

static uint8_t *put_number(uint8_t *at, unsigned field, uint64_t value)
{
	return wire_put_varint(wire_put_varint(at, WIRE_TAG(field, WIRE_VARINT)), value);
}

static uint8_t *put_fixed(uint8_t *at, unsigned field, uint64_t value)
{
	value = htole64(value);
	return mempcpy(wire_put_varint(at, WIRE_TAG(field, WIRE_FIXED64)), &value, sizeof(value));
}

static uint8_t *put_text(uint8_t *at, unsigned field, const char *text)
{
	size_t size = strlen(text);

	return mempcpy(wire_put_varint(wire_put_varint(at, WIRE_TAG(field, WIRE_BYTES)), size), text, size);
}

static uint8_t *put_argument(uint8_t *start, const Perfetto__Argument *argument)
{
	uint8_t *at = put_number(start + WIRE_SHORT_HEAD, 1, argument->name_id);

	/* A case's value is its field's number, and the numbers share their place in the union. */
	if (argument->value_case == PERFETTO__ARGUMENT__VALUE_TEXT)
		at = put_text(at, argument->value_case, argument->text);
	else
		at = put_number(at, argument->value_case, argument->unsigned_value);
	return wire_end_message(start, 4, at);
}

static uint8_t *put_event(uint8_t *start, const Perfetto__TrackEvent *event)
{
	uint8_t *at = start + WIRE_SHORT_HEAD;

	if (event->has_category_id)
		at = put_number(at, 3, event->category_id);
	for (size_t i = 0; i < event->n_arguments; i++)
		at = put_argument(at, event->arguments[i]);
	at = put_number(at, 9, event->type);
	if (event->has_name_id)
		at = put_number(at, 10, event->name_id);
	at = put_number(at, 11, event->track);
	if (event->name)
		at = put_text(at, 23, event->name);
	if (event->has_counter_value)
		at = put_number(at, 30, event->counter_value);
	if (event->has_flow_start)
		at = put_fixed(at, 47, event->flow_start);
	if (event->has_flow_end)
		at = put_fixed(at, 48, event->flow_end);
	return wire_end_message(start, 11, at);
}

static size_t event_room(const Perfetto__TrackEvent *event)
{
	size_t room = (13 + 3 * event->n_arguments) * FIELD_ROOM + bytes_of(event->name).size;

	for (size_t i = 0; i < event->n_arguments; i++)
		if (event->arguments[i]->value_case == PERFETTO__ARGUMENT__VALUE_TEXT)
			room += strlen(event->arguments[i]->text);
	return room;
}

void pack_packet(struct out *out, const Perfetto__Packet *packet)
{
	size_t room =
		packet->event ? event_room(packet->event) : FIELD_ROOM + perfetto__packet__get_packed_size(packet);
	uint8_t *start = (uint8_t *)out_reserve(out, room), *at = start + WIRE_SHORT_HEAD;

	if (packet->event) {
		at = put_number(put_number(at, 8, packet->time_ns), 10, packet->sequence);
		at = put_number(put_event(at, packet->event), 13, packet->sequence_flags);
	} else {
		at += perfetto__packet__pack(packet, at);
	}
	out->used += wire_end_message(start, PACKET_FIELD, at) - start;
}
