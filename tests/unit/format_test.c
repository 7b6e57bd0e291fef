/* Seeded properties of the format: the direct codec agrees with protobuf-c, and what is written is what is read. */
#include <sys/stat.h>
#include <unistd.h>

#include "lib/trace/bounds.h"
#include "lib/trace/codec.h"
#include "lib/trace/header.h"
#include "lib/trace/wire.h"
#include "proto/events.h"
#include "tests/harness/synthetic.h"
#include "tests/unit/random.h"

#define MESSAGE_ROOM (5 * STRING_MAX_BYTES)
#define SITES 50

static uint8_t noise[2 * STRING_MAX_BYTES];

static struct bytes random_bytes(uint64_t *seed)
{
	size_t size = random_below(seed, 300) ? random_below(seed, 1 << random_below(seed, 9)) : STRING_MAX_BYTES;

	return (struct bytes){noise + random_below(seed, STRING_MAX_BYTES), size};
}

static bool is_atomic(uint32_t type)
{
	return type == EV_BEFORE_ATOMIC_INST || type == EV_AFTER_ATOMIC_INST;
}

static struct entry random_entry(uint64_t *seed)
{
	struct entry entry = {.time_ns = random_wide(seed)};

	while (!event_by_type(entry.type))
		entry.type = random_below(seed, EVENT_TYPE_LIMIT);
	entry.tid = random_wide(seed);
	entry.cpu = random_below(seed, 8) ? random_wide(seed) : ENTRY_NO_CPU;
	entry.location = random_wide(seed);
	entry.stack = random_wide(seed);
	entry.flags = random_wide(seed);
	entry.weight = random_wide(seed);
	for (size_t count = random_below(seed, ENTRY_MAX_ARGS + 1); count; count--)
		entry.arg[entry.arg_count++] = random_wide(seed);
	for (size_t count = random_below(seed, ENTRY_MAX_DATA + 1); count; count--)
		entry.data[entry.data_count++] = random_bytes(seed);
	if (entry.data_count && is_atomic(entry.type))
		entry.data[0] = bytes_of("CMPXCHG");
	if (random_below(seed, 4) == 0)
		entry.payload = random_bytes(seed);
	return entry;
}

static void assert_same_bytes(struct bytes a, struct bytes b)
{
	assert_int_equal(a.size, b.size);
	assert_true(a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static void assert_same_entry(const struct entry *a, const struct entry *b)
{
	assert_true(a->type == b->type && a->time_ns == b->time_ns && a->tid == b->tid && a->cpu == b->cpu);
	assert_true(a->location == b->location && a->stack == b->stack && a->flags == b->flags);
	assert_int_equal(a->weight, b->weight);
	assert_true(a->arg_count == b->arg_count && a->data_count == b->data_count);
	assert_memory_equal(a->arg, b->arg, a->arg_count * sizeof(*a->arg));
	for (unsigned i = 0; i < a->data_count; i++)
		assert_same_bytes(a->data[i], b->data[i]);
	assert_same_bytes(a->payload, b->payload);
}

static size_t pack_with_protobuf_c(const struct entry *entry, uint8_t *to)
{
	Tracer__LogEntryProto proto = TRACER__LOG_ENTRY_PROTO__INIT;
	ProtobufCBinaryData data[ENTRY_MAX_DATA];
	char *opcode = (char *)entry->data[0].data;

	PROTO_SET(proto, type, entry->type);
	PROTO_SET(proto, thd_id, entry->tid);
	PROTO_SET(proto, thd_clk, entry->time_ns);
	PROTO_SET(proto, inst_id, entry->location);
	PROTO_SET(proto, stack_id, entry->stack);
	PROTO_SET(proto, flags, entry->flags);
	PROTO_SET(proto, weight, entry->weight);
	proto.cpu = entry->cpu;
	proto.has_cpu = entry->cpu != ENTRY_NO_CPU;
	proto.arg = (uint64_t *)entry->arg;
	proto.n_arg = entry->arg_count;
	proto.str_arg = &opcode;
	proto.n_str_arg = entry->data_count && is_atomic(entry->type);
	proto.data = data;
	for (size_t i = proto.n_str_arg; i < entry->data_count; i++)
		data[proto.n_data++] = (ProtobufCBinaryData){entry->data[i].size, (uint8_t *)entry->data[i].data};
	proto.payload = (ProtobufCBinaryData){entry->payload.size, (uint8_t *)entry->payload.data};
	proto.has_payload = entry->payload.size > 0;
	return tracer__log_entry_proto__pack(&proto, to);
}

static void the_codec_writes_and_reads_the_bytes_of_protobuf_c(void **state)
{
	static uint8_t theirs[MESSAGE_ROOM];
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 50000; round++) {
		struct entry entry = random_entry(&seed), decoded;
		struct bytes reference = {theirs, pack_with_protobuf_c(&entry, theirs)};
		_free_ uint8_t *ours = xcalloc(entry_encoded_bound(&entry), 1); /* ASan holds it to its bound */
		const uint8_t *end = entry_encode(ours, &entry);
		struct wire_field field = {};

		assert_ptr_equal(wire_get_field(ours, end, &field), end);
		assert_int_equal(field.tag, WIRE_TAG(SLICE_ENTRY, WIRE_BYTES));
		assert_same_bytes(field.bytes, reference);
		assert_int_equal(entry_decode(reference, &decoded), 0);
		assert_same_entry(&decoded, &entry);
	}
}

/* What another writer may do: any order, repeats, packed arguments, and fields that we lack. */
static uint8_t *put_random_field(uint64_t *seed, uint8_t *at)
{
	static const unsigned numbers[] = {1, 2, 3, 4, 5, 7, 8, 9, 12, 14};
	unsigned choice = random_below(seed, ARRAY_SIZE(numbers) + 4);
	uint8_t packed[2 * VARINT_MAX_BYTES], *end = wire_put_varint(packed, random_wide(seed));

	if (choice < ARRAY_SIZE(numbers))
		return wire_put_number(at, numbers[choice], (uint32_t)random_wide(seed));
	if (choice == ARRAY_SIZE(numbers))
		return mempcpy(wire_put_varint(at, WIRE_TAG(1000, WIRE_FIXED64)), noise, 8);
	end = wire_put_varint(end, random_wide(seed));
	at = wire_put_length(at, (unsigned[]){5, 11, 15}[choice - ARRAY_SIZE(numbers) - 1], end - packed);
	return mempcpy(at, packed, end - packed);
}

static void the_decoder_agrees_on_fields_in_any_order_and_on_cuts(void **state)
{
	uint64_t seed = 2;

	(void)state;
	for (int round = 0; round < 50000; round++) {
		uint8_t message[256 + WIRE_PADDING] = {}, *end = message;
		struct entry ours;

		for (size_t count = 1 + random_below(&seed, 8); count; count--)
			end = put_random_field(&seed, end);
		size_t size = round % 4 ? (size_t)(end - message) : random_below(&seed, end - message);
		Tracer__LogEntryProto *proto = tracer__log_entry_proto__unpack(NULL, size, message);
		int passed = entry_decode((struct bytes){message, size}, &ours);

		assert_int_equal(passed, proto ? (int)proto->base.n_unknown_fields : -EBADMSG);
		if (!proto)
			continue;
		struct entry theirs = {proto->thd_clk, proto->type,
				       proto->thd_id,  .cpu = proto->has_cpu ? proto->cpu : ENTRY_NO_CPU,
				       proto->inst_id, proto->stack_id,
				       proto->flags,   proto->weight,
				       proto->n_arg,   .payload = {proto->payload.data, proto->payload.len}};

		for (size_t i = 0; i < proto->n_arg; i++)
			theirs.arg[i] = proto->arg[i];
		assert_same_entry(&ours, &theirs);
		tracer__log_entry_proto__free_unpacked(proto, NULL);
	}
}

struct written {
	struct synthetic *capture;
	VEC(struct entry) entries;
	VEC(size_t) slice_starts;
};

static void written_free(struct written *written)
{
	synthetic_free(written->capture);
	vec_free(&written->entries);
	vec_free(&written->slice_starts);
}

static struct written write_random_capture(uint64_t seed, size_t count)
{
	struct written written = {synthetic_new()};
	struct builder *builder = written.capture->builder;
	uint32_t locations[SITES] = {}, stacks[SITES] = {};

	for (size_t i = 1; i < SITES; i++) {
		_free_ char *name = xasprintf("function_%zu", i);
		uint32_t frames[STACK_MAX_FRAMES];
		struct stack stack = {frames, 1 + random_below(&seed, STACK_MAX_FRAMES), i % 2};

		locations[i] = synthetic_location(written.capture, name);
		for (size_t depth = 0; depth < stack.depth; depth++)
			frames[depth] = locations[1 + random_below(&seed, i)];
		stacks[i] = dictionary_add_stack(builder_dictionary(builder), &stack);
	}
	vec_push(&written.slice_starts, 0);
	for (size_t i = 0; i < count; i++) {
		struct entry entry = random_entry(&seed);

		entry.location = locations[random_below(&seed, SITES)];
		entry.stack = stacks[random_below(&seed, SITES)];
		synthetic_add(written.capture, &entry);
		vec_push(&written.entries, entry);
		if (random_below(&seed, 20) == 0)
			builder_end_frame(builder);
		if (random_below(&seed, 300) == 0) {
			builder_next_slice(builder, entry.time_ns);
			vec_push(&written.slice_starts, i + 1);
		}
	}
	vec_push(&written.slice_starts, count);
	synthetic_finish(written.capture);
	return written;
}

static void assert_same_location(const struct dictionary *ours, const struct dictionary *read, uint32_t id)
{
	const struct location *a = dictionary_location(ours, id), *b = dictionary_location(read, id);

	assert_true(b && a->offset == b->offset && a->is_return == b->is_return && streq(a->symbol, b->symbol));
	assert_string_equal(dictionary_image(read, b->image)->path, "/usr/bin/app");
}

/* Every entry that is read is the next one written, with all that it refers to. Returns where they end. */
static size_t read_from(const struct written *written, struct reader *reader, size_t at)
{
	const struct dictionary *ours = builder_dictionary(written->capture->builder),
				*read = reader_dictionary(reader);

	for (const struct entry *entry; (entry = reader_next(reader)); at++) {
		const struct stack *stack = dictionary_stack(ours, entry->stack),
				   *other = dictionary_stack(read, entry->stack);

		assert_true(at < written->entries.count);
		assert_same_entry(entry, &written->entries.items[at]);
		if (entry->location)
			assert_same_location(ours, read, entry->location);
		assert_true(!stack ||
			    (other && other->depth == stack->depth && other->incomplete == stack->incomplete));
		for (size_t i = 0; stack && i < stack->depth; i++) {
			assert_int_equal(other->frames[i], stack->frames[i]);
			assert_same_location(ours, read, stack->frames[i]);
		}
	}
	return at;
}

static void a_capture_and_each_slice_read_back_as_written(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 5; seed++) {
		_cleanup_(written_free) struct written written = write_random_capture(seed << 32, 1500);

		assert_int_equal(read_from(&written, synthetic_read(written.capture), 0), written.entries.count);
		assert_true(reader_summary(written.capture->reader)->complete);
		for (size_t i = 1; i < written.slice_starts.count; i++) {
			_free_ char *path = xasprintf("%s/%s", written.capture->path, slice_name(i).text);
			_cleanup_(reader_freep) struct reader *reader = NULL;

			assert_int_equal(reader_open(path, &reader, NULL), 0);
			assert_int_equal(read_from(&written, reader, written.slice_starts.items[i - 1]),
					 written.slice_starts.items[i]);
		}
	}
}

static void a_slice_cut_anywhere_gives_a_true_beginning_and_says_so(void **state)
{
	_cleanup_(written_free) struct written written = write_random_capture(UINT64_C(10) << 32, 100);
	_free_ char *path = xasprintf("%s/%s", written.capture->path, slice_name(1).text);
	size_t last = written.entries.count, distinct = 0;
	uint64_t seed = 3;
	struct stat status;

	(void)state;
	assert_int_equal(written.slice_starts.count, 2);
	assert_int_equal(stat(path, &status), 0);
	for (off_t size = status.st_size - 1; size >= 0; size -= 1 + random_below(&seed, status.st_size / 100)) {
		assert_int_equal(truncate(path, size), 0);
		size_t count = read_from(&written, synthetic_read(written.capture), 0);

		assert_true(count <= last);
		assert_false(reader_summary(written.capture->reader)->complete);
		distinct += count < last;
		last = count;
	}
	assert_true(distinct > 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_codec_writes_and_reads_the_bytes_of_protobuf_c),
		cmocka_unit_test(the_decoder_agrees_on_fields_in_any_order_and_on_cuts),
		cmocka_unit_test(a_capture_and_each_slice_read_back_as_written),
		cmocka_unit_test(a_slice_cut_anywhere_gives_a_true_beginning_and_says_so),
	};
	uint64_t seed = 0;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = random_next(&seed);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
