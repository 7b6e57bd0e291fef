/* The kinds of frames and inlined functions: in the format, the symbol sources and the readers. */
#include "lib/trace/bounds.h"
#include "lib/trace/symbol_source.h"
#include "tests/unit/command.h"

#define WHOLE_STACK \
	"schedule < push (vec.h:7) < add (cart.h:21) < serve (shop.cc:40) < render < handle (app.py:3) < main"

static const struct inlined_frame two_inlined[] = {
	{.function = "push", .file = "/src/vec.h", .line = 7},
	{.function = "add", .file = "/src/cart.h", .line = 21},
};

static uint32_t add_location(struct synthetic *capture, struct location location)
{
	return dictionary_add_location(builder_dictionary(capture->builder), &location);
}

static struct synthetic *profiled(void)
{
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, ZONE_BIT(ZONE_PROFILE) | ZONE_BIT(ZONE_HEAP));
	synthetic_process(capture, 0, 100, "shop");
	return capture;
}

static void add_sample(struct synthetic *capture, const uint32_t *frames, uint32_t depth)
{
	uint32_t stack = dictionary_add_stack(builder_dictionary(capture->builder),
					      &(struct stack){.frames = frames, .depth = depth});

	synthetic_add(capture, &(struct entry){ENTRY_OF(CPU_SAMPLE, .period = NS_PER_MS), .time_ns = NS_PER_MS,
					       .tid = 100, .stack = stack});
}

/* A sample through frames of every kind, and then a call that has only its site. */
static struct synthetic *mixed(void)
{
	struct synthetic *capture = profiled();
	uint32_t site = add_location(capture, (struct location){.image = capture->image,
								.offset = 0x50,
								.symbol = "serve",
								.file = "/src/shop.cc",
								.line = 40,
								.inlined = two_inlined,
								.inlined_count = 2});
	uint32_t frames[] = {
		add_location(capture, (struct location){.symbol = "schedule", .kind = FRAME_KIND_KERNEL}),
		site,
		add_location(capture, (struct location){.symbol = "render", .kind = FRAME_KIND_JIT}),
		add_location(capture,
			     (struct location){
				     .symbol = "handle", .kind = FRAME_KIND_INTERPRETED, .file = "app.py", .line = 3}),
		synthetic_location(capture, "main"),
	};

	add_sample(capture, frames, ARRAY_SIZE(frames));
	synthetic_add(capture, &(struct entry){ENTRY_OF(BEFORE_FREE, .pointer = 16), .time_ns = 2 * NS_PER_MS,
					       .tid = 100, .location = site});
	synthetic_finish(capture);
	return capture;
}

static void assert_json(json_t *object, const char *key, const char *expected)
{
	_free_ char *text = json_dumps(json_object_get(object, key), JSON_COMPACT | JSON_ENCODE_ANY);

	assert_non_null(text);
	assert_string_equal(text, expected);
}

static json_t *first_of_type(const char *path, const char *type, const char *frames)
{
	return json_array_get(json_lines_of(TRACECTL("dump", path, "--type", type, "--frames", frames, "--json")), 0);
}

TEST(dump_shows_every_name_and_kind)
{
	CAPTURE(capture, mixed());
	const char *text = output_of(TRACECTL("dump", capture->path, "--frames", "9"));

	assert_holds(text, " at " WHOLE_STACK "\n");
	assert_holds(text, " at push (vec.h:7) < add (cart.h:21) < serve (shop.cc:40)\n");
	assert_json(first_of_type(capture->path, "CPU_SAMPLE", "9"), "stack_kinds",
		    "[\"kernel\",\"native\",\"native\",\"native\",\"jit\",\"interpreted\",\"native\"]");

	json_t *cut = first_of_type(capture->path, "CPU_SAMPLE", "2");

	assert_json(cut, "stack", "[\"schedule\",\"push (vec.h:7)\"]");
	assert_json(cut, "stack_kinds", "[\"kernel\",\"native\"]");

	json_t *call = first_of_type(capture->path, "BEFORE_FREE", "9");

	assert_json(call, "location", "\"serve (shop.cc:40)\"");
	assert_json(call, "location_kind", "\"native\"");
	assert_json(call, "location_inlined", "[\"push (vec.h:7)\",\"add (cart.h:21)\"]");
}

TEST(reports_show_every_name_and_kind)
{
	CAPTURE(capture, mixed());
	json_t *report = json_array_get(json_lines_of(TRACECTL("report", "cpu", capture->path, "--json")), 0);
	json_t *row = json_array_get(json_object_get(report, "rows"), 0);

	assert_int_equal(json_array_size(json_object_get(row, "stack")), 6);
	assert_json(row, "kernel_stack", "[\"schedule\"]");
	assert_json(row, "stack_kinds", "[\"native\",\"native\",\"native\",\"jit\",\"interpreted\",\"native\"]");
	assert_holds(output_of(TRACECTL("report", "cpu", capture->path)),
		     "push (vec.h:7) < add (cart.h:21) < serve (shop.cc:40)");
}

TEST(exports_show_every_name)
{
	CAPTURE(capture, mixed());
	_free_ char *profile = xasprintf("%s/cpu.pb.gz", capture->scratch);

	assert_holds(output_of(TRACECTL("export", "csv", capture->path, "-o", "-")), WHOLE_STACK);
	assert_holds(output_of(TRACECTL("export", "folded", capture->path, "-o", "-", "--profile", "cpu")),
		     ";main;handle;render;serve;add;push;schedule_[k] ");
	assert_holds(output_of(TRACECTL("export", "folded", capture->path, "-o", "-", "--profile", "cpu", "--lines")),
		     ";main;handle (app.py:3);render;serve (shop.cc:40);add (cart.h:21);push (vec.h:7);schedule_[k] ");
	output_of(TRACECTL("export", "pprof", capture->path, "--profile", "cpu", "-o", profile));

	/* pprof's own reader takes the lines of one location as inlined into the last. */
	const char *traces = output_of(RUN("go", "tool", "pprof", "-symbolize=none", "-traces", profile));

	assert_holds(traces, " push (inline)\n");
	assert_holds(traces, " add (inline)\n");
	assert_holds(traces, " serve\n");
}

static const struct location *read_back(struct synthetic *capture, uint32_t id)
{
	add_sample(capture, &id, 1);
	struct reader *reader = synthetic_read(capture);

	assert_int_equal(read_to_end(reader)->damages, 0);
	const struct location *location = dictionary_location(reader_dictionary(reader), id);

	assert_non_null(location);
	return location;
}

TEST(any_number_of_inlined_frames_is_kept_or_marked)
{
	struct inlined_frame frames[LOCATION_MAX_INLINED + 2];

	for (uint32_t i = 0; i < ARRAY_SIZE(frames); i++)
		frames[i] = (struct inlined_frame){.function = "f", .file = "f.h", .line = i + 1};
	for (uint32_t count = 0; count <= ARRAY_SIZE(frames); count++) {
		CAPTURE(capture, profiled());
		const struct location *read = read_back(
			capture, add_location(capture, (struct location){.inlined = frames, .inlined_count = count}));

		assert_int_equal(read->inlined_count, MIN(count, LOCATION_MAX_INLINED));
		for (uint32_t i = 0; i < read->inlined_count; i++) {
			bool is_mark = count > LOCATION_MAX_INLINED && i == LOCATION_MAX_INLINED - 1;

			assert_string_equal(read->inlined[i].function, is_mark ? INLINED_LEFT_OUT : "f");
			assert_int_equal(read->inlined[i].line, is_mark ? 0 : i + 1);
		}
	}
}

TEST(the_longest_names_stay_within_what_a_reader_accepts)
{
	CAPTURE(capture, profiled());
	_free_ char *huge = memset(xcalloc(4 * STRING_MAX_BYTES + 1, 1), 'x', 4 * STRING_MAX_BYTES);
	struct inlined_frame frames[LOCATION_MAX_INLINED];

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		frames[i] = (struct inlined_frame){.function = "f", .file = huge, .line = UINT32_MAX};
	struct location location = {
		.symbol = huge, .file = huge, .inlined = frames, .inlined_count = ARRAY_SIZE(frames)};
	const struct location *read = read_back(capture, add_location(capture, location));

	assert_int_equal(strlen(read->symbol), STRING_MAX_BYTES);
	assert_int_equal(read->inlined_count, LOCATION_MAX_INLINED_BYTES / SOURCE_PATH_MAX_BYTES);
	assert_string_equal(read->inlined[read->inlined_count - 1].function, INLINED_LEFT_OUT);
}

TEST(a_newer_kind_is_not_taken_for_a_known_one)
{
	CAPTURE(capture, profiled());

	read_back(capture,
		  add_location(capture, (struct location){.symbol = "shader", .kind = FRAME_KIND_UNKNOWN + 5}));
	json_t *sample = first_of_type(capture->path, "CPU_SAMPLE", "9");

	assert_json(sample, "stack", "[\"shader\"]");
	assert_json(sample, "stack_kinds", "[null]");
}

TEST(a_stack_with_too_many_names_is_cut_in_the_middle)
{
	CAPTURE(capture, profiled());
	struct inlined_frame inlined[4] = {{.function = "a"}, {.function = "b"}, {.function = "c"}, {.function = "d"}};
	uint32_t frames[STACK_MAX_FRAMES];
	uint32_t id = add_location(capture, (struct location){.symbol = "e", .inlined = inlined, .inlined_count = 4});

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		frames[i] = id;
	add_sample(capture, frames, ARRAY_SIZE(frames));
	json_t *stack = json_object_get(first_of_type(synthetic_finish(capture), "CPU_SAMPLE", "1000"), "stack");

	assert_int_equal(json_array_size(stack), 511);
	assert_string_equal(json_string_value(json_array_get(stack, 380)), FRAME_LEFT_OUT);
	assert_string_equal(json_string_value(json_array_get(stack, 510)), "e");
	assert_holds(output_of(TRACECTL("export", "folded", capture->path, "-o", "-", "--profile", "cpu")),
		     ";b;a;" FRAME_LEFT_OUT ";e;d;c;b;a;e;");
}

static void first_source(void *context, struct naming *naming)
{
	naming_set_function(naming, "first", 0x10, FRAME_KIND_JIT);
	naming_set_line(naming, "first.c", 1);
}

static void second_source(void *context, struct naming *naming)
{
	naming_set_function(naming, "second", 0x18, FRAME_KIND_KERNEL);
	naming_set_line(naming, "second.c", 2);
}

TEST(the_first_source_to_know_wins_and_a_line_is_the_innermost_frames)
{
	symbol_source *const sources[] = {first_source, second_source};
	struct location known = {
		.offset = 0x20, .inlined = &(struct inlined_frame){.function = "inner"}, .inlined_count = 1};
	_cleanup_(naming_free) struct naming naming = naming_ask(sources, ARRAY_SIZE(sources), NULL, &known);

	assert_string_equal(naming.location.symbol, "first");
	assert_int_equal(naming.location.symbol_offset, 0x10);
	assert_int_equal(naming.location.kind, FRAME_KIND_JIT);
	assert_string_equal(naming.location.inlined[0].file, "first.c");
	assert_null(naming.location.file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dump_shows_every_name_and_kind),
		cmocka_unit_test(reports_show_every_name_and_kind),
		cmocka_unit_test(exports_show_every_name),
		cmocka_unit_test(any_number_of_inlined_frames_is_kept_or_marked),
		cmocka_unit_test(the_longest_names_stay_within_what_a_reader_accepts),
		cmocka_unit_test(a_newer_kind_is_not_taken_for_a_known_one),
		cmocka_unit_test(a_stack_with_too_many_names_is_cut_in_the_middle),
		cmocka_unit_test(the_first_source_to_know_wins_and_a_line_is_the_innermost_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
