/* Decodes the tables that lead from an offset in code to one in its script. */
#include "daemon/worker/runtimes/node/node.h"
#include "lib/elf/cursor.h"

/* The check of the stack's size at a function's entry counts as a bytecode before the first. */
#define FUNCTION_ENTRY (-1)
#define NOT_KNOWN (-2)
/* The first four bytecodes widen the operands of the next: the even ones to two bytes, and the odd ones to four. */
#define PREFIX_COUNT 4

struct v8_position v8_position_unpack(uint64_t packed)
{
	bool is_in_builtin = packed & 1;

	if (is_in_builtin)
		return V8_NO_POSITION;
	return (struct v8_position){.offset = (int32_t)(packed >> 1 & 0x3fffffff) - 1,
				    .inlining = (int32_t)(packed >> 31 & 0xffff) - 1};
}

static uint64_t read_signed(struct cursor *cursor)
{
	uint64_t value = cursor_uleb(cursor);

	return value & 1 ? ~(value >> 1) : value >> 1;
}

/* Each entry has two differences: of the offset, inverted unless a statement begins there, and of the position. */
struct v8_position v8_position_at(struct v8_bytes table, int64_t offset)
{
	struct cursor cursor = cursor_at(table.data, table.size, 0);
	uint64_t packed = 0;

	for (int64_t at = FUNCTION_ENTRY; cursor.left > 0;) {
		int32_t step = (int32_t)read_signed(&cursor);
		uint64_t change = read_signed(&cursor);

		at += step < 0 ? ~step : step;
		if (at > offset)
			break;
		packed += change;
	}
	return cursor.failed ? V8_NO_POSITION : v8_position_unpack(packed);
}

/* Returns whether it was a bytecode. */
static bool skip_bytecode(const struct v8 *v8, struct cursor *code)
{
	uint64_t opcode = cursor_uint(code, 1), scale = 0;

	if (opcode < PREFIX_COUNT) {
		scale = 1 + opcode % 2;
		opcode = cursor_uint(code, 1);
	}
	if (opcode >= v8->bytecode_count)
		return false;
	return !cursor_take(code, v8->bytecode_sizes[scale * v8->bytecode_count + opcode] - UINT64_C(1)).failed;
}

/* The table has the size of the prologue, and then that of each bytecode's machine code. */
int64_t v8_baseline_bytecode(const struct v8 *v8, struct v8_bytes table, struct v8_bytes bytecode, uint64_t offset)
{
	struct cursor sizes = cursor_at(table.data, table.size, 0), code = cursor_at(bytecode.data, bytecode.size, 0);
	int64_t at = FUNCTION_ENTRY;

	for (uint64_t end = cursor_uleb(&sizes); !sizes.failed; end += cursor_uleb(&sizes)) {
		if (offset < end)
			return at;
		at = (int64_t)(bytecode.size - code.left);
		if (!skip_bytecode(v8, &code))
			break;
	}
	return NOT_KNOWN;
}
