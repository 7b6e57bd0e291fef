/* Whose code a frame is, and how a line of text shows a stack. */
#include "cli/symbols/stack_view.h"
#include "lib/elf/brief.h"
#include "tests/unit/command.h"

#define APP "/srv/app"
#define PYTHON "/usr/bin/python3.11"
#define INTERPRETED FRAME_KIND_INTERPRETED
#define JIT FRAME_KIND_JIT

struct sketch {
	const char *function, *file, *image;
	enum frame_kind kind;
	unsigned times;
};

TEST(each_frame_has_its_role)
{
	static const struct {
		struct sketch frame;
		enum frame_role role;
	} cases[] = {
		{{"serve", "/src/a.c", APP}, ROLE_OWN},
		{{NULL, NULL, APP}, ROLE_OWN},
		{{"sort.part.0", NULL, APP}, ROLE_OWN},
		{{"hash.cold", NULL, APP}, ROLE_OWN},
		{{"core::Engine::run()", "/src/engine.cc", APP}, ROLE_OWN},
		{{"std::string shop::name<int>(int)", NULL, APP}, ROLE_OWN},
		{{"<shop::Cart as core::fmt::Debug>::fmt", NULL, APP}, ROLE_OWN},
		{{"void std::sort<int*>(int*, int*)", NULL, APP}, ROLE_STANDARD},
		{{"operator()", "/usr/include/c++/12/bits/stl_algo.h", APP}, ROLE_STANDARD},
		{{"<&T as core::fmt::Display>::fmt", NULL, APP}, ROLE_STANDARD},
		{{"lock", "/usr/src/rustc-1.63.0/library/std/src/sync/mutex.rs", APP}, ROLE_STANDARD},
		{{"tokio::spawn", "/home/a/.cargo/registry/src/x/tokio-1.0/src/lib.rs", APP}, ROLE_PACKAGE},
		{{"operator new(unsigned long)", NULL, "/usr/lib/libstdc++.so.6"}, ROLE_STANDARD},
		{{"deflate", NULL, "/usr/lib/libz.so.1"}, ROLE_LIBRARY},
		{{"malloc", NULL, "/lib/libc.so.6"}, ROLE_LIBC},
		{{"net/http.(*conn).serve", NULL, APP}, ROLE_STANDARD},
		{{"runtime.mallocgc", "/usr/lib/go/src/runtime/malloc.go", APP}, ROLE_STANDARD},
		{{"main.lookup", "/src/main.go", APP}, ROLE_OWN},
		{{"shop/internal/db.Query", NULL, APP}, ROLE_OWN},
		{{"go.uber.org/zap.New", "/home/a/go/pkg/mod/go.uber.org/zap@v1/a.go", APP}, ROLE_PACKAGE},
		{{"_PyEval_EvalFrameDefault", NULL, PYTHON}, ROLE_RUNTIME},
		{{"Thread.run", "/usr/lib/python3.11/threading.py", NULL, INTERPRETED}, ROLE_STANDARD},
		{{"get", "/v/lib/python3.11/site-packages/requests/api.py", NULL, INTERPRETED}, ROLE_PACKAGE},
		{{"transfer", "service.py", NULL, INTERPRETED}, ROLE_OWN},
		{{"JVM_Sleep", NULL, "/opt/jdk/lib/server/libjvm.so"}, ROLE_RUNTIME},
		{{"java.util.HashMap.put", "HashMap.java", NULL, JIT}, ROLE_STANDARD},
		{{"io.shop.Cart.add", "Cart.java", NULL, JIT}, ROLE_OWN},
		{{"v8::internal::Invoke", NULL, "/usr/lib/libnode.so.108"}, ROLE_RUNTIME},
		{{"listOnTimeout", "node:internal/timers", NULL, JIT}, ROLE_STANDARD},
		{{"handle", "/srv/node_modules/express/a.js", NULL, JIT}, ROLE_PACKAGE},
		{{"render", "/srv/service.js", NULL, JIT}, ROLE_OWN},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct sketch *frame = &cases[i].frame;
		struct location location = {.image = frame->image != NULL, .kind = frame->kind};
		struct inlined_frame place = {.function = frame->function, .file = frame->file};
		enum frame_role role =
			frame_role_of(frame->image ? &(struct image){.path = frame->image} : NULL, &location, &place);

		if (role != cases[i].role)
			fail_msg("%s has role %d", frame->function, role);
	}
}

TEST(a_brief_name_keeps_what_its_author_wrote)
{
	static const char *const cases[][2] = {
		{"int shop::Cache<std::map<int, int>, int>::get(std::string const&) const", "shop::Cache::get"},
		{"(anonymous namespace)::work(int) [clone .cold]", "work"},
		{"name[abi:cxx11]()", "name"},
		{"main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}"},
		{"bool operator< <int>(A<int>, A<int>)", "operator<"},
		{"A<int>::operator->()", "A::operator->"},
		{"A::operator bool() const", "A::operator bool"},
		{"<alloc::vec::Vec<T,A> as core::ops::Drop>::drop", "<alloc::vec::Vec as core::ops::Drop>::drop"},
		{"core::ptr::drop_in_place::<fn() -> u8>", "core::ptr::drop_in_place"},
		{"service::main::{{closure}}", "service::main::{{closure}}"},
		{"sync.(*Mutex).Lock", "sync.(*Mutex).Lock"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_free_ char *brief = name_brief(cases[i][0]);

		assert_string_equal(brief, cases[i][1]);
	}
}

static uint32_t add_stack(struct dictionary *dictionary, const struct sketch *frames)
{
	uint32_t ids[STACK_MAX_FRAMES], depth = 0;

	for (; frames->function; frames++) {
		struct location location = {
			.symbol = frames->function, .file = frames->file, .line = 7, .kind = frames->kind};

		if (frames->image)
			location.image = dictionary_add_image(dictionary, &(struct image){.path = frames->image});
		for (unsigned i = 0; i < MAX(frames->times, 1); i++)
			ids[depth++] = dictionary_add_location(dictionary, &location);
	}
	return dictionary_add_stack(dictionary, &(struct stack){.frames = ids, .depth = depth});
}

#define STACK(...) ((const struct sketch[]){__VA_ARGS__, {0}})

/* Returns the stack's hash. */
static uint64_t assert_reads(const struct sketch *frames, const char *expected)
{
	_cleanup_(dictionary_freep) struct dictionary *dictionary = dictionary_new();
	_cleanup_(names_closep) struct names *names = NULL;

	assert_int_equal(names_open(dictionary, NULL, &names, NULL), 0);
	struct stack_names stack = names_stack(names, add_stack(dictionary, frames));
	_free_ char *text =
		stack_view_text(stack, (struct stack_view){.first = stack_lead(stack), .end = stack.count, .limit = 4});

	assert_string_equal(text, expected);
	return stack_reading_hash(stack);
}

TEST(text_leads_with_the_programs_code_and_folds_the_rest)
{
	assert_reads(STACK({"std::sort()", .times = 9}, {"evict"}, {"std::invoke()", .times = 3}, {"main"}),
		     "evict < (3 more) < main");
	assert_reads(STACK({"take_gil", NULL, PYTHON}, {"wait", "/usr/lib/python3.9/threading.py", NULL, INTERPRETED},
			   {"_PyEval", NULL, PYTHON, .times = 20}, {"transfer", "a.py", NULL, INTERPRETED},
			   {"_PyEval", NULL, PYTHON, .times = 3}, {"serve", "a.py", NULL, INTERPRETED}),
		     "transfer (a.py:7) < serve (a.py:7)");
	assert_reads(STACK({"runtime.scanobject"}, {"runtime.gcDrain"}), "runtime.scanobject < runtime.gcDrain");
	assert_reads(STACK({"shop::Index<std::basic_string<char>, std::vector<unsigned long> >::find(int)"}),
		     "shop::Index<...>::find(int)");
	assert_reads(STACK({"a"}, {"b"}, {"c"}, {"d"}, {"e"}), "a < b < c < d < ...");
}

TEST(recursion_is_folded_and_its_depth_makes_no_new_row)
{
	uint64_t two = assert_reads(STACK({"leaf"}, {"walk", .times = 2}, {"main"}), "leaf < walk < walk < main");

	for (unsigned depth = 3; depth < 100; depth++) {
		_free_ char *expected = xasprintf("leaf < walk x%u < main", depth);

		assert_int_equal(assert_reads(STACK({"leaf"}, {"walk", .times = depth}, {"main"}), expected), two);
	}
	assert_int_not_equal(assert_reads(STACK({"leaf"}, {"walk", .times = 3}, {"other"}), "leaf < walk x3 < other"),
			     two);
	assert_reads(STACK({"a"}, {"b"}, {"a"}, {"b"}, {"a"}, {"b"}, {"main"}), "{a < b} x3 < main");
	assert_reads(STACK({"walk", .times = 5}, {FRAME_LEFT_OUT}, {"walk", .times = 4}, {"main"}), "walk x9+ < main");
	assert_reads(STACK({"a"}, {FRAME_LEFT_OUT}, {"main"}), "a < " FRAME_LEFT_OUT " < main");
}

static struct synthetic *sorting(void)
{
	static const char *const stacks[] = {"std::swap()<std::sort()<evict<main",
					     "std::less()<std::sort()<evict<main"};
	struct synthetic *capture = synthetic_new();

	synthetic_zones(capture, ZONE_BIT(ZONE_PROFILE) | ZONE_BIT(ZONE_HEAP));
	synthetic_process(capture, 0, 100, "shop");
	for (uint64_t i = 0; i < 100; i++) {
		uint32_t stack = synthetic_stack(capture, stacks[i % 2]);

		synthetic_add(capture,
			      ENTRY(i * NS_PER_MS, 100, NAMED(CPU_SAMPLE, .period = NS_PER_MS), .stack = stack));
		synthetic_add(capture, ENTRY(i * NS_PER_MS, 100, NAMED(AFTER_MALLOC, .size = 8, .result = 16 * (i + 1)),
					     .stack = stack));
	}
	synthetic_finish(capture);
	return capture;
}

static size_t count_rows(const struct outcome *outcome)
{
	return json_array_size(json_object_get(json_array_get(json_lines_of(outcome), 0), "rows"));
}

TEST(rows_that_read_the_same_are_one_unless_stacks_are_asked_for_whole)
{
	CAPTURE(capture, sorting());

	assert_int_equal(count_rows(TRACECTL("report", "heap", capture->path, "--json")), 1);
	assert_null(strstr(output_of(TRACECTL("report", "heap", capture->path)), "std::"));
	assert_int_equal(count_rows(TRACECTL("report", "heap", capture->path, "--json", "--full")), 2);
	assert_holds(output_of(TRACECTL("report", "heap", capture->path, "--full")),
		     "std::less() < std::sort() < evict < main\n");
}

TEST(report_cpu_has_the_programs_functions_however_few_rows_it_shows)
{
	CAPTURE(capture, sorting());
	const char *text = output_of(TRACECTL("report", "cpu", capture->path, "--top", "2"));

	assert_holds(text, "std::swap() < (1 more) < evict < main\n");
	assert_holds(strstr(text, "by total time:"), " evict\n");
}

TEST(rows_that_part_beyond_the_end_of_the_line_say_where)
{
	CAPTURE(capture, synthetic_new());

	synthetic_zones(capture, ZONE_BIT(ZONE_HEAP));
	synthetic_process(capture, 0, 100, "shop");
	synthetic_add(capture, ENTRY(1, 100, NAMED(AFTER_MALLOC, .size = 16, .result = 16),
				     .stack = synthetic_stack(capture, "a<b<c<d<e<checkout<main")));
	synthetic_add(capture, ENTRY(2, 100, NAMED(AFTER_MALLOC, .size = 8, .result = 64),
				     .stack = synthetic_stack(capture, "a<b<c<d<e<refund<main")));
	assert_holds(output_of(TRACECTL("report", "heap", synthetic_finish(capture))),
		     "a < b < c < d < ... < refund\n");
}

/* All of the time is in `compact`, but spread evenly over so many helpers that are inlined into it. */
static void assert_hot_function(unsigned helpers, const char *expected)
{
	CAPTURE(capture, synthetic_new());
	struct dictionary *dictionary = builder_dictionary(capture->builder);

	synthetic_zones(capture, ZONE_BIT(ZONE_PROFILE));
	synthetic_process(capture, 0, 100, "shop");
	for (uint64_t i = 0; i < 300; i++) {
		_free_ char *helper = xasprintf("helper%u", (unsigned)i % helpers);
		struct inlined_frame inlined[] = {{.function = helper}, {.function = "compact"}};
		uint32_t location = dictionary_add_location(dictionary, &(struct location){.image = capture->image,
											   .symbol = "main",
											   .inlined = inlined,
											   .inlined_count = 2});
		uint32_t stack = dictionary_add_stack(dictionary, &(struct stack){.frames = &location, .depth = 1});

		synthetic_add(capture, ENTRY(i * 10 * NS_PER_MS, 100, NAMED(CPU_SAMPLE, .period = 10 * NS_PER_MS),
					     .stack = stack));
	}
	assert_holds(output_of(TRACECTL("report", "summary", synthetic_finish(capture))), expected);
}

TEST(inlined_helpers_do_not_hide_a_hot_function)
{
	assert_hot_function(1, "in or under helper0,");
	for (unsigned helpers = 4; helpers <= 10; helpers += 3)
		assert_hot_function(helpers, "in or under compact,");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_frame_has_its_role),
		cmocka_unit_test(a_brief_name_keeps_what_its_author_wrote),
		cmocka_unit_test(text_leads_with_the_programs_code_and_folds_the_rest),
		cmocka_unit_test(recursion_is_folded_and_its_depth_makes_no_new_row),
		cmocka_unit_test(rows_that_read_the_same_are_one_unless_stacks_are_asked_for_whole),
		cmocka_unit_test(report_cpu_has_the_programs_functions_however_few_rows_it_shows),
		cmocka_unit_test(rows_that_part_beyond_the_end_of_the_line_say_where),
		cmocka_unit_test(inlined_helpers_do_not_hide_a_hot_function),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
