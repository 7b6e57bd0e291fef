/* The event table against log.proto, and the names of taxonomy.h's values. */
#include <setjmp.h>
#include <stdarg.h>

#include "lib/trace/entry.h"
#include "proto/events.h"
#include "proto/log.pb-c.h"

#include <cmocka.h>

static void table_equals_the_protobuf_enum(void **state)
{
	const ProtobufCEnumDescriptor *types = &tracer__log_entry_type__descriptor;
	unsigned count = 0;

	(void)state;
	for (const struct event *event = event_next(NULL); event; event = event_next(event), count++) {
		const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(types, (int)event->type);

		if (!value || !streq(value->name + strlen("LOG_ENTRY_"), event->name))
			fail_msg("proto/log.proto needs LOG_ENTRY_%s = %u", event->name, event->type);
		assert_in_range(event->arg_count, event_maple_arg_count(event->type), ENTRY_MAX_ARGS);
		assert_in_range(event->string_count, 0, ENTRY_MAX_DATA);
	}
	assert_int_equal(count + 1, types->n_values);
}

static void types_are_found_by_number(void **state)
{
	const struct event *event = event_by_type(204);

	(void)state;
	assert_string_equal(event->name, "AFTER_CALLOC");
	assert_int_equal(event->zone, ZONE_HEAP);
	assert_int_equal(event_arg_index(event, "result"), 2);
	assert_int_equal(event_arg_index(event, "mutex"), -1);
	assert_null(event_by_type(0));
	assert_null(event_by_type(UINT64_C(1) << 32 | 204));
}

static void maple_has_49_types(void **state)
{
	unsigned count = 0;

	(void)state;
	for (uint32_t type = 0; type < EVENT_TYPE_LIMIT; type++)
		count += event_is_maple(type);
	assert_int_equal(count, 49);
}

static void values_have_their_names(void **state)
{
	(void)state;
	for (int zone = 0; zone < ZONE_COUNT; zone++)
		assert_null(zone_name(ZONE_COUNT));
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		assert_non_null(arg_value_name(ARG_LOSS_CAUSE, cause));
	assert_string_equal(arg_value_name(ARG_LOCK_KIND, LOCK_LIBC_INTERNAL), "libc-internal");
	assert_string_equal(arg_value_name(ARG_THREAD_STATE, THREAD_STATE_UNKNOWN), "unknown");
	assert_null(arg_value_name(ARG_SIZE, 0));
	assert_string_equal(entry_flag_name(ENTRY_RESYNC), "resync");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_equals_the_protobuf_enum),
		cmocka_unit_test(types_are_found_by_number),
		cmocka_unit_test(maple_has_49_types),
		cmocka_unit_test(values_have_their_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
