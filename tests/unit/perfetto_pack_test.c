/* The Perfetto export's direct encoder writes the bytes of protobuf-c. */
#include "cli/export/perfetto/pack.h"
#include "lib/trace/wire.h"
#include "tests/harness/synthetic.h"
#include "tests/unit/random.h"

#define ARGUMENTS 20

static char letters[20000];

static char *random_text(uint64_t *seed)
{
	return letters + sizeof(letters) - 1 - random_below(seed, random_below(seed, 20) ? 40 : sizeof(letters));
}

static Perfetto__Argument random_argument(uint64_t *seed)
{
	static const Perfetto__Argument__ValueCase cases[] = {
		PERFETTO__ARGUMENT__VALUE_UNSIGNED_VALUE, PERFETTO__ARGUMENT__VALUE_SIGNED_VALUE,
		PERFETTO__ARGUMENT__VALUE_TEXT, PERFETTO__ARGUMENT__VALUE_ADDRESS, PERFETTO__ARGUMENT__VALUE_TEXT_ID};
	Perfetto__Argument argument = PERFETTO__ARGUMENT__INIT;

	argument.name_id = random_wide(seed);
	argument.value_case = cases[random_below(seed, ARRAY_SIZE(cases))];
	if (argument.value_case == PERFETTO__ARGUMENT__VALUE_TEXT)
		argument.text = random_text(seed);
	else
		argument.unsigned_value = random_wide(seed);
	return argument;
}

static void random_events_are_packed_alike(void **state)
{
	uint64_t seed = 1;

	(void)state;
	memset(letters, 'x', sizeof(letters) - 1);
	for (int round = 0; round < 10000; round++) {
		Perfetto__Argument arguments[ARGUMENTS], *pointers[ARGUMENTS];
		Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;
		Perfetto__Packet packet = PERFETTO__PACKET__INIT;
		_cleanup_(out_free) struct out ours = OUT_TO_MEMORY;
		uint64_t has = random_next(&seed), value = random_wide(&seed);

		event.n_arguments = random_below(&seed, ARGUMENTS);
		for (size_t i = 0; i < event.n_arguments; i++) {
			arguments[i] = random_argument(&seed);
			pointers[i] = &arguments[i];
		}
		event.arguments = pointers;
		event.type = 1 + round % 4;
		event.has_category_id = has & 1;
		event.has_name_id = has >> 1 & 1;
		event.has_counter_value = has >> 2 & 1;
		event.has_flow_start = has >> 3 & 1;
		event.has_flow_end = has >> 4 & 1;
		event.name = has >> 5 & 1 ? random_text(&seed) : NULL;
		event.category_id = event.flow_start = event.counter_value = value;
		event.name_id = event.flow_end = ~value;
		event.track = value / 3;
		packet.event = &event;
		packet.has_time_ns = true;
		packet.time_ns = value / 5;
		packet.sequence = 1;
		packet.sequence_flags = 2;
		pack_packet(&ours, &packet);

		size_t size = perfetto__packet__get_packed_size(&packet);
		_free_ uint8_t *theirs = xcalloc(1 + VARINT_MAX_BYTES + size, 1);
		uint8_t *body = wire_put_length(theirs, 1, size);

		assert_int_equal(ours.used, body + perfetto__packet__pack(&packet, body) - theirs);
		assert_memory_equal(ours.data, theirs, ours.used);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(random_events_are_packed_alike)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
