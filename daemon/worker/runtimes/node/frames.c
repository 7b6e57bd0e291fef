/* Names a frame: its function, the line that it is at, and the functions that the optimiser has inlined there. A place
 * that cannot be proved to be the function's leaves a frame with a name and a file, and no line. */
#include "daemon/worker/runtimes/node/node.h"
#include "lib/elf/cursor.h"
#include "lib/trace/bounds.h"

/* Indexes of words. */
#define SHARED_DATA 1
#define SCRIPT_FUNCTIONS 11
#define DEBUG_INFO_SCRIPT 3
#define SCOPE_LOCAL_COUNT 3
#define BYTECODE_LENGTH 1
#define WRAPPED 1 /* in each object that only stands for another */

/* From this many locals on, a ScopeInfo has one table of their names and not a word for each. */
#define SCOPE_MANY_LOCALS 75
#define OPTIMISED_INLINED_COUNT 1
/* These follow the function in optimised code's data. */
#define OPTIMISED_INLININGS 1
#define OPTIMISED_EXITS 2
#define INLINING_BYTES 16
#define CODE_KIND_MASK 15

/* V8's heap is made of pages of this size, but for larger objects. The maps that never move share one. */
#define HEAP_PAGE_BYTES (256 * KIB)
#define SEARCH_BYTES (4 * KIB)

#define BUILTIN_FILE "<builtin>"

struct function {
	struct v8_object shared;
	struct v8_object script; /* none for a builtin */
};

/* What follows the locals in a function's ScopeInfo. */
struct scope_names {
	uint64_t name, slot, inferred_name, start;
};

struct code {
	struct v8_object object;
	uint64_t offset; /* of the frame's place */
};

static const struct v8 *v8_of(const struct runtime *runtime)
{
	return runtime->state;
}

static int32_t number_in_script(const struct runtime *runtime, const struct function *function)
{
	return V8_INTEGER(function->shared.word[v8_of(runtime)->version->shared_ids]);
}

/* A function that has been freed can look whole, and point to what others have since put in its parts' places. One that
 * lives is in its script's list. */
static bool read_function(struct runtime *runtime, uint64_t pointer, struct function *function)
{
	const struct v8 *v8 = v8_of(runtime);

	function->shared = v8_object_at(runtime, pointer);
	if (function->shared.type != v8->is.shared_type)
		return false;
	function->script = v8_object_at(runtime, function->shared.word[v8->version->shared_script]);
	if (function->script.type == v8->is.debug_info_type)
		function->script = v8_object_at(runtime, function->script.word[DEBUG_INFO_SCRIPT]);
	if (function->script.type != v8->is.script_type)
		return function->script.type != V8_NO_TYPE && number_in_script(runtime, function) < 0;
	struct v8_object functions = v8_object_at(runtime, function->script.word[SCRIPT_FUNCTIONS]);

	return v8_element(runtime, &functions, number_in_script(runtime, function)) == pointer;
}

static bool is_builtin(const struct runtime *runtime, const struct function *function)
{
	return function->script.type != v8_of(runtime)->is.script_type;
}

static bool read_scope_names(struct runtime *runtime, const struct v8_object *scope, struct scope_names *names)
{
	const struct v8 *v8 = v8_of(runtime);
	uint64_t locals = (uint32_t)V8_INTEGER(scope->word[SCOPE_LOCAL_COUNT]);
	uint64_t index = 1 + v8->is.scope_locals + (locals < SCOPE_MANY_LOCALS ? locals : 1) + locals;

	if (!runtime_read(runtime, scope->pointer - V8_POINTER_TAG + index * sizeof(uint64_t), names, sizeof(*names)))
		return false;
	if (v8->version->scope_start)
		names->start = scope->word[v8->version->scope_start];
	return true;
}

/* A function without a name has the one that V8 infers from where it is assigned, or else is told by its first line.
 * NULL if it cannot be read. The caller frees it. */
static char *read_name(struct runtime *runtime, const struct function *function)
{
	const struct v8 *v8 = v8_of(runtime);
	struct v8_object scope = v8_object_at(runtime, function->shared.word[v8->version->shared_name]);
	struct scope_names names;

	if (is_builtin(runtime, function)) {
		_free_ char *name = v8_text_at(runtime, scope.pointer);

		return name && *name ? TAKE_PTR(name) : xstrdup("<anonymous>");
	}
	if (number_in_script(runtime, function) == 0)
		return xstrdup("<module>");
	if (scope.type != v8->is.scope_type || !read_scope_names(runtime, &scope, &names))
		return NULL;
	const uint64_t choices[] = {names.name, names.inferred_name};

	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		if (V8_IS_INTEGER(choices[i]) || v8_object_at(runtime, choices[i]).type == v8->is.oddball_type)
			continue;
		char *name = v8_text_at(runtime, choices[i]);

		if (!name || *name)
			return name;
		free(name);
	}
	/* node wraps each CommonJS module in a function. */
	if (names.start == 0 && number_in_script(runtime, function) == 1)
		return xstrdup("<module>");
	return xasprintf("<anonymous:%u>", v8_script_line(runtime, &function->script, V8_INTEGER(names.start)));
}

/* The naming owns the texts. */
static bool describe(struct runtime *runtime, const struct function *function, int32_t offset, struct naming *naming,
		     struct inlined_frame *frame)
{
	char *name = read_name(runtime, function);

	if (!name)
		return false;
	*frame = (struct inlined_frame){.function = naming_keep(naming, name), .file = BUILTIN_FILE};
	if (!is_builtin(runtime, function)) {
		frame->file = naming_keep(naming, v8_script_name(runtime, &function->script));
		frame->line = v8_script_line(runtime, &function->script, offset);
	}
	return frame->file != NULL;
}

static struct v8_object bytecode_in(struct runtime *runtime, uint64_t pointer)
{
	const struct v8 *v8 = v8_of(runtime);
	struct v8_object data = v8_object_at(runtime, pointer);

	if (data.type == v8->is.code_type)
		data = v8_object_at(runtime, data.word[v8->version->code_data]);
	if (data.type == v8->is.interpreter_data_type)
		data = v8_object_at(runtime, data.word[WRAPPED]);
	return data;
}

static int32_t place_in_bytecode(struct runtime *runtime, const struct function *function, int64_t offset)
{
	const struct v8 *v8 = v8_of(runtime);
	struct v8_object bytecode = bytecode_in(runtime, function->shared.word[SHARED_DATA]);

	if (bytecode.type != v8->is.bytecode_type || offset >= V8_INTEGER(bytecode.word[BYTECODE_LENGTH]))
		return -1;
	_cleanup_(v8_bytes_free) struct v8_bytes table =
		v8_bytes_at(runtime, bytecode.word[v8->version->bytecode_positions]);

	return v8_position_at(table, offset).offset;
}

static uint32_t code_field(const struct code *code, size_t offset)
{
	uint32_t value;

	memcpy(&value, (const char *)code->object.word + offset, sizeof(value));
	return value;
}

/* The object that holds an instruction is the nearest before it that has the right map. The function itself cannot
 * tell: it does not know code that was entered in the middle of a loop, nor what it had before it was last optimised.
 */
static struct v8_object find_instructions(struct runtime *runtime, uint64_t address, uint64_t any_map)
{
	uint64_t words[SEARCH_BYTES / sizeof(uint64_t)];

	for (uint64_t end = address & ~UINT64_C(7); address - end < HEAP_PAGE_BYTES;) {
		uint64_t start = (end - 1) & ~(SEARCH_BYTES - 1);

		if (!runtime_read(runtime, start, words, end - start))
			break;
		for (; end > start; end -= sizeof(*words)) {
			uint64_t word = words[(end - start) / sizeof(*words) - 1];

			if (!V8_IS_POINTER(word) || (word ^ any_map) >= HEAP_PAGE_BYTES)
				continue;
			struct v8_object object = v8_object_at(runtime, end - sizeof(*words) + V8_POINTER_TAG);

			if (object.type == v8_of(runtime)->is.instructions_type)
				return object;
		}
	}
	return (struct v8_object){.type = V8_NO_TYPE};
}

static bool find_code(struct runtime *runtime, const struct function *function, union node_frame frame,
		      struct code *code)
{
	const struct v8 *v8 = v8_of(runtime);
	uint32_t bytes;

	if (!runtime_read(runtime, frame.place, &bytes, sizeof(bytes)) || node_code_check(bytes) != frame.code_check)
		return false;
	struct v8_object instructions = find_instructions(runtime, frame.place, function->shared.word[0]);

	code->object = instructions.type == v8->is.code_type ? instructions
							     : v8_object_at(runtime, instructions.word[WRAPPED]);
	code->offset = frame.place - (instructions.pointer - V8_POINTER_TAG + v8->is.instructions_header);
	return code->object.type == v8->is.code_type && code->offset < code_field(code, v8->version->code_size);
}

static int32_t place_in_baseline(struct runtime *runtime, const struct function *function, const struct code *code)
{
	const struct v8 *v8 = v8_of(runtime);
	uint64_t pointer = bytecode_in(runtime, code->object.pointer).pointer;

	if (pointer != bytecode_in(runtime, function->shared.word[SHARED_DATA]).pointer)
		return -1;
	_cleanup_(v8_bytes_free) struct v8_bytes table =
		v8_bytes_at(runtime, code->object.word[v8->version->code_positions]);
	_cleanup_(v8_bytes_free) struct v8_bytes bytecode = v8_bytes_at(runtime, pointer);

	return place_in_bytecode(runtime, function, v8_baseline_bytecode(v8, table, bytecode, code->offset));
}

static uint64_t unwrap_shared(struct runtime *runtime, uint64_t pointer)
{
	struct v8_object object = v8_object_at(runtime, pointer);

	return object.type == v8_of(runtime)->is.shared_type ? pointer : object.word[WRAPPED];
}

/* Adds the functions that are inlined at the position, and returns the place of the outermost call. Each inlining is
 * the position of a call, and the index of the function among the literals; a function that is inlined in itself has
 * none. */
static int32_t add_inlined(struct runtime *runtime, const struct function *outer, const struct v8_object *data,
			   struct v8_position position, struct naming *naming)
{
	const struct v8_version *version = v8_of(runtime)->version;
	struct v8_object literals = v8_object_at(runtime, v8_element(runtime, data, version->optimised_literals));
	_cleanup_(v8_bytes_free) struct v8_bytes inlinings =
		v8_bytes_at(runtime, v8_element(runtime, data, version->optimised_shared + OPTIMISED_INLININGS));
	struct inlined_frame frames[LOCATION_MAX_INLINED];
	size_t count = 0;

	for (; position.inlining >= 0; count++) {
		struct cursor inlining =
			cursor_at(inlinings.data, inlinings.size, (uint64_t)position.inlining * INLINING_BYTES);
		uint64_t call = cursor_uint(&inlining, sizeof(uint64_t));
		int32_t index = (int32_t)cursor_uint(&inlining, sizeof(int32_t));
		struct function function = *outer;

		if (inlining.failed || count == ARRAY_SIZE(frames) ||
		    (index >= 0 && !read_function(runtime, v8_element(runtime, &literals, index), &function)) ||
		    !describe(runtime, &function, position.offset, naming, &frames[count]))
			return -1;
		position = v8_position_unpack(call);
	}
	for (size_t i = 0; i < count; i++)
		naming_add_inlined(naming, &frames[i]);
	return position.offset;
}

static int32_t place_in_optimised(struct runtime *runtime, const struct function *function, const struct code *code,
				  struct naming *naming)
{
	const struct v8_version *version = v8_of(runtime)->version;
	struct v8_object data = v8_object_at(runtime, code->object.word[version->code_data]);
	int32_t exits = V8_INTEGER(v8_element(runtime, &data, version->optimised_shared + OPTIMISED_EXITS));

	/* When code is given up, its frames are made to return to exits at its end, which have no positions. */
	if (unwrap_shared(runtime, v8_element(runtime, &data, version->optimised_shared)) != function->shared.pointer ||
	    (exits > 0 && code->offset + 1 >= (uint64_t)exits))
		return -1;
	_cleanup_(v8_bytes_free) struct v8_bytes table =
		v8_bytes_at(runtime, code->object.word[version->code_positions]);
	struct v8_position position = v8_position_at(table, (int64_t)code->offset);

	/* Maglev, the quicker of the two optimisers, keeps no positions. */
	if (table.size == 0 && V8_INTEGER(v8_element(runtime, &data, OPTIMISED_INLINED_COUNT)) > 0)
		naming_add_inlined(naming, &(struct inlined_frame){.function = INLINED_LEFT_OUT});
	return position.inlining < 0 ? position.offset : add_inlined(runtime, function, &data, position, naming);
}

/* The offset in the script, or -1. */
static int32_t place_of(struct runtime *runtime, const struct function *function, union node_frame frame,
			struct naming *naming)
{
	const struct v8 *v8 = v8_of(runtime);
	struct code code;

	if (is_builtin(runtime, function))
		return -1;
	if (!frame.is_compiled)
		return place_in_bytecode(runtime, function,
					 (int64_t)frame.place + V8_POINTER_TAG - v8->is.bytecode_header);
	if (!find_code(runtime, function, frame, &code))
		return -1;
	if ((int32_t)(code_field(&code, v8->version->code_flags) & CODE_KIND_MASK) == v8->is.baseline_kind)
		return place_in_baseline(runtime, function, &code);
	return place_in_optimised(runtime, function, &code, naming);
}

static bool read_seen_function(struct runtime *runtime, union node_frame frame, struct function *function)
{
	const struct v8_version *version = v8_of(runtime)->version;

	return read_function(runtime, (uint64_t)frame.shared * sizeof(uint64_t) + V8_POINTER_TAG, function) &&
	       node_shared_check(function->shared.word[version->shared_script],
				 function->shared.word[version->shared_ids]) == frame.shared_check;
}

bool node_name_frame(struct runtime *runtime, uint64_t first, uint64_t second, struct naming *naming)
{
	union node_frame frame = {.word = {first, second}};
	struct function function;
	struct inlined_frame outer = {.function = "[regular expression]", .file = BUILTIN_FILE};
	bool is_compiled = true;

	if (frame.shared != NODE_REGULAR_EXPRESSION) {
		if (!read_seen_function(runtime, frame, &function) ||
		    !describe(runtime, &function, place_of(runtime, &function, frame, naming), naming, &outer) ||
		    !read_seen_function(runtime, frame, &function))
			return false;
		is_compiled = frame.is_compiled && !is_builtin(runtime, &function);
	}
	naming_set_function(naming, outer.function, 0, is_compiled ? FRAME_KIND_JIT : FRAME_KIND_INTERPRETED);
	naming->location.file = outer.file;
	naming->location.line = outer.line;
	return true;
}
