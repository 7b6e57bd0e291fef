/* Fields go out in order of number, so the bytes are those that protobuf-c would write. */
#include "lib/trace/codec.h"

#include "lib/trace/bounds.h"
#include "lib/trace/wire.h"

enum entry_field {
	FIELD_TYPE = 1,
	FIELD_THREAD,
	FIELD_TIME,
	FIELD_LOCATION,
	FIELD_ARG,
	FIELD_OPCODE,
	FIELD_CPU,
	FIELD_STACK,
	FIELD_FLAGS,
	FIELD_DATA,
	FIELD_PAYLOAD,
	FIELD_WEIGHT,
};

size_t entry_encoded_bound(const struct entry *entry)
{
	size_t size = (FIELD_WEIGHT + ENTRY_MAX_ARGS + ENTRY_MAX_DATA) * (1 + VARINT_MAX_BYTES);

	for (unsigned i = 0; i < entry->data_count; i++)
		size += MIN(entry->data[i].size, STRING_MAX_BYTES);
	return size + MIN(entry->payload.size, STRING_MAX_BYTES);
}

static uint8_t *put_string(uint8_t *at, enum entry_field field, struct bytes string)
{
	size_t size = MIN(string.size, STRING_MAX_BYTES);

	at = wire_put_length(at, field, size);
	return size ? mempcpy(at, string.data, size) : at;
}

static uint8_t *put_unless_zero(uint8_t *at, enum entry_field field, uint64_t value)
{
	return value ? wire_put_number(at, field, value) : at;
}

static uint8_t *put_fields(uint8_t *at, const struct entry *entry)
{
	unsigned arg_count = entry->arg_count, data_count = entry->data_count, next_string = 0;
	uint32_t flags = entry->flags | (entry->payload.size > STRING_MAX_BYTES ? ENTRY_DATA_TRUNCATED : 0);

	at = wire_put_number(at, FIELD_TYPE, entry->type);
	at = put_unless_zero(at, FIELD_THREAD, entry->tid);
	at = put_unless_zero(at, FIELD_TIME, entry->time_ns);
	at = put_unless_zero(at, FIELD_LOCATION, entry->location);
	for (unsigned i = 0; i < arg_count; i++)
		at = wire_put_number(at, FIELD_ARG, entry->arg[i]);
	if (data_count && (entry->type == EV_BEFORE_ATOMIC_INST || entry->type == EV_AFTER_ATOMIC_INST))
		at = put_string(at, FIELD_OPCODE, entry->data[next_string++]);
	if (entry->cpu != ENTRY_NO_CPU)
		at = wire_put_number(at, FIELD_CPU, entry->cpu);
	at = put_unless_zero(at, FIELD_STACK, entry->stack);
	for (unsigned i = 0; i < data_count; i++)
		if (entry->data[i].size > STRING_MAX_BYTES)
			flags |= ENTRY_DATA_TRUNCATED;
	at = put_unless_zero(at, FIELD_FLAGS, flags);
	while (next_string < data_count)
		at = put_string(at, FIELD_DATA, entry->data[next_string++]);
	if (entry->payload.size)
		at = put_string(at, FIELD_PAYLOAD, entry->payload);
	return put_unless_zero(at, FIELD_WEIGHT, entry->weight);
}

uint8_t *entry_encode(uint8_t *at, const struct entry *entry)
{
	return wire_end_message(at, SLICE_ENTRY, put_fields(at + WIRE_SHORT_HEAD, entry));
}

/* These two return the number of values passed over. */
static int add_arg(struct entry *entry, uint64_t value)
{
	if (entry->arg_count == ENTRY_MAX_ARGS)
		return 1;
	entry->arg[entry->arg_count++] = value;
	return 0;
}

static int add_string(struct entry *entry, struct bytes string)
{
	if (entry->data_count == ENTRY_MAX_DATA)
		return 1;
	entry->data[entry->data_count++] = string;
	return 0;
}

static int add_packed_args(struct entry *entry, struct bytes packed)
{
	const uint8_t *at = packed.data, *end = at + packed.size;
	int passed = 0;

	for (uint64_t value; at < end; passed += add_arg(entry, value))
		at = wire_get_varint(at, &value);
	return at == end ? passed : -EBADMSG;
}

static int set_field(struct entry *entry, const struct wire_field *field)
{
	switch (field->tag) {
	case WIRE_TAG(FIELD_TYPE, WIRE_VARINT):
		entry->type = field->number;
		return 0;
	case WIRE_TAG(FIELD_THREAD, WIRE_VARINT):
		entry->tid = field->number;
		return 0;
	case WIRE_TAG(FIELD_TIME, WIRE_VARINT):
		entry->time_ns = field->number;
		return 0;
	case WIRE_TAG(FIELD_LOCATION, WIRE_VARINT):
		entry->location = field->number;
		return 0;
	case WIRE_TAG(FIELD_ARG, WIRE_VARINT):
		return add_arg(entry, field->number);
	case WIRE_TAG(FIELD_ARG, WIRE_BYTES):
		return add_packed_args(entry, field->bytes);
	case WIRE_TAG(FIELD_CPU, WIRE_VARINT):
		entry->cpu = field->number;
		return 0;
	case WIRE_TAG(FIELD_STACK, WIRE_VARINT):
		entry->stack = field->number;
		return 0;
	case WIRE_TAG(FIELD_FLAGS, WIRE_VARINT):
		entry->flags = field->number;
		return 0;
	case WIRE_TAG(FIELD_WEIGHT, WIRE_VARINT):
		entry->weight = field->number;
		return 0;
	case WIRE_TAG(FIELD_OPCODE, WIRE_BYTES):
	case WIRE_TAG(FIELD_DATA, WIRE_BYTES):
		return add_string(entry, field->bytes);
	case WIRE_TAG(FIELD_PAYLOAD, WIRE_BYTES):
		entry->payload = field->bytes;
		return 0;
	default:
		return 1;
	}
}

/* The field's value if it is next, else `absent`. */
static inline uint64_t take_number(const uint8_t **at, const uint8_t *end, enum entry_field field, uint64_t absent)
{
	uint64_t value = absent;

	if (*at < end && **at == WIRE_TAG(field, WIRE_VARINT))
		*at = wire_get_varint(*at + 1, &value);
	return value;
}

int entry_decode(struct bytes message, struct entry *entry)
{
	const uint8_t *at = message.data, *end = at + message.size;
	unsigned arg_count = 0;
	int passed = 0;

	/* Numbers in the order in which entry_encode writes them need no dispatch. The loop takes whatever is left. */
	entry->type = take_number(&at, end, FIELD_TYPE, 0);
	entry->tid = take_number(&at, end, FIELD_THREAD, 0);
	entry->time_ns = take_number(&at, end, FIELD_TIME, 0);
	entry->location = take_number(&at, end, FIELD_LOCATION, 0);
	while (at < end && *at == WIRE_TAG(FIELD_ARG, WIRE_VARINT) && arg_count < ENTRY_MAX_ARGS)
		at = wire_get_varint(at + 1, &entry->arg[arg_count++]);
	entry->cpu = take_number(&at, end, FIELD_CPU, ENTRY_NO_CPU);
	entry->stack = take_number(&at, end, FIELD_STACK, 0);
	entry->flags = take_number(&at, end, FIELD_FLAGS, 0);
	entry->arg_count = arg_count;
	entry->weight = entry->data_count = 0;
	memset(entry->data, 0, sizeof(entry->data));
	entry->payload = (struct bytes){};
	while (at < end) {
		struct wire_field field = {};

		at = wire_get_field(at, end, &field);
		int result = at ? set_field(entry, &field) : -EBADMSG;

		if (result < 0)
			return result;
		passed += result;
	}
	return at == end ? passed : -EBADMSG;
}
