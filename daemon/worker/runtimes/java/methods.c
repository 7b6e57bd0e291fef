/* Names a frame: its methods with their classes, files and lines. */
#include "daemon/worker/runtimes/java/java.h"

#define HAS_LINES 1
#define MOST_LINE_BYTES (64 * KIB)
#define LONG_STEP 0xff

bool java_read_method(const struct runtime *runtime, uint64_t address, struct java_method *method)
{
	const struct java_offsets *at = &java_of(runtime)->at;
	uint64_t body = runtime_read_word(runtime, address + at->method_body);
	uint64_t pool = runtime_read_word(runtime, body + at->body_pool);

	*method = (struct java_method){
		.pool = pool,
		.class = runtime_read_word(runtime, pool + at->pool_class),
		.code = body + at->body_bytes,
		.code_bytes = java_read(runtime, body + at->body_code_bytes, sizeof(uint16_t)),
		.name = java_read(runtime, body + at->body_name, sizeof(uint16_t)),
	};
	if (java_read(runtime, body + at->body_flags, 1) & HAS_LINES)
		method->lines_end =
			body + java_read(runtime, body + at->body_words, sizeof(uint32_t)) * sizeof(uint64_t);
	return body && pool && method->class && method->name;
}

static uint32_t take_signed(unsigned version, struct cursor *cursor)
{
	uint32_t number = java_take_number(version, cursor);

	return number >> 1 ^ -(number & 1);
}

/* Each entry is a step in the bytecode and one in the lines, in one byte if they are small. They are in no order. */
uint32_t java_line_at(unsigned version, struct bytes table, uint32_t bytecode)
{
	struct cursor cursor = cursor_at(table.data, table.size, 0);
	uint32_t start = 0, line = 0, best_start = 0, best_line = 0;

	for (uint32_t step; (step = cursor_uint(&cursor, 1));) {
		start += step == LONG_STEP ? take_signed(version, &cursor) : step >> 3;
		line += step == LONG_STEP ? take_signed(version, &cursor) : step & 7;
		if (start == bytecode && !cursor.failed)
			return line;
		if (start < bytecode && start >= best_start) {
			best_start = start;
			best_line = line;
		}
	}
	return cursor.failed ? 0 : best_line;
}

static uint32_t read_line(const struct runtime *runtime, const struct java_method *method, int32_t bytecode)
{
	uint64_t table = method->code + method->code_bytes;

	if (bytecode < 0 || (uint32_t)bytecode >= method->code_bytes || method->lines_end <= table)
		return 0;
	size_t size = MIN(method->lines_end - table, MOST_LINE_BYTES);
	_free_ uint8_t *bytes = xcalloc(1, size);

	if (!runtime_read(runtime, table, bytes, size))
		return 0;
	return java_line_at(java_of(runtime)->version, (struct bytes){bytes, size}, bytecode);
}

static char *read_file_name(const struct runtime *runtime, const struct java_method *method)
{
	const struct java *java = java_of(runtime);
	bool is_in_class = java->version < 17;
	uint64_t pool = is_in_class ? runtime_read_word(runtime, method->class + java->at.class_pool) : method->pool;

	return java_pool_text(
		runtime, pool,
		java_read(runtime, (is_in_class ? method->class : pool) + java->at.source_file, sizeof(uint16_t)));
}

static bool describe(const struct runtime *runtime, struct java_scope scope, struct naming *naming,
		     struct inlined_frame *frame)
{
	struct java_method method;

	if (!java_read_method(runtime, scope.method, &method))
		return false;
	_free_ char *class = java_class_name(runtime, method.class);
	_free_ char *name = java_pool_text(runtime, method.pool, method.name);

	if (!class || !name)
		return false;
	*frame = (struct inlined_frame){.function = naming_keep(naming, xasprintf("%s.%s", class, name)),
					.line = read_line(runtime, &method, scope.bytecode)};
	char *file = frame->line ? read_file_name(runtime, &method) : NULL;

	frame->file = file ? naming_keep(naming, file) : NULL;
	frame->line = file ? frame->line : 0;
	return true;
}

static bool name_stub(const struct runtime *runtime, uint64_t blob, struct naming *naming)
{
	char name[64] = "Stub:";
	size_t length = strlen(name);

	if (blob && !java_read_text(runtime, runtime_read_word(runtime, blob + java_of(runtime)->at.blob_name),
				    name + length, sizeof(name) - length))
		return false;
	naming_set_function(naming, blob ? name : "Interpreter", 0, FRAME_KIND_JIT);
	return true;
}

bool java_name_frame(struct runtime *runtime, uint64_t first, uint64_t second, struct naming *naming)
{
	enum java_frame kind = first & JAVA_FRAME_MASK;
	struct java_scope scopes[JAVA_MOST_SCOPES];
	struct inlined_frame frame = {};

	if (kind == JAVA_STUB)
		return name_stub(runtime, first - kind, naming);
	size_t count = java_scopes(runtime, first, second, scopes);

	for (size_t i = 0; i < count; i++) {
		if (!describe(runtime, scopes[i], naming, &frame))
			return false;
		if (i + 1 < count)
			naming_add_inlined(naming, &frame);
	}
	if (count == 0)
		return false;
	naming_set_function(naming, frame.function, 0, kind == JAVA_COMPILED ? FRAME_KIND_JIT : FRAME_KIND_INTERPRETED);
	naming->location.file = frame.file;
	naming->location.line = frame.line;
	return true;
}
