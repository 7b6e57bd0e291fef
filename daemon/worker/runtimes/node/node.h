/* V8, as node has it. Its objects are read while the collector may move or free them, so each is checked for its type,
 * and a function also for being the one that the walker saw. */
#pragma once

#include "bpf/abi/runtimes/node.h"
#include "daemon/worker/runtimes/runtime.h"
#include "lib/base/map.h"

/* What one version of V8 does not publish about itself. Fields of objects are indexes of words. */
struct v8_version {
	uint8_t node, major, minor;
	uint8_t shared_name, shared_script, shared_ids;
	uint8_t scope_start; /* where a ScopeInfo has its function's start, or 0 if that follows the names */
	uint8_t bytecode_positions;
	uint8_t code_data, code_positions; /* for baseline code: its bytecode, and a table of offsets in that */
	uint8_t code_flags, code_size;     /* offsets in bytes */
	uint8_t optimised_literals, optimised_shared; /* indexes in optimised code's data */
};

/* What it does publish, as variables named v8dbg_*. Types that a version lacks are -1. */
struct v8_constants {
	int32_t shared_type, scope_type, script_type, debug_info_type, bytecode_type, interpreter_data_type;
	int32_t code_type, instructions_type, bytes_type, trusted_bytes_type, oddball_type;
	int32_t first_context_type, last_context_type;
	int32_t function_shared, bytecode_header, instructions_header, scope_locals;
	int32_t baseline_kind, wasm_frame, expression_frame;
};

#define V8_OPERAND_SCALES 3

/* The offsets at which the lines of a script end. */
struct v8_lines {
	VEC(uint32_t) ends; /* empty if its source cannot be read */
};

struct v8 {
	const struct v8_version *version;
	struct v8_constants is;
	uint8_t bytecode_sizes[V8_OPERAND_SCALES * 256]; /* a row of `bytecode_count` for each scale */
	unsigned bytecode_count;                         /* 0 if the sizes are not known */
	struct map types;                                /* by the map */
	struct map lines;                                /* by the script */
	size_t line_count;                               /* of them all */
};

/* node.c */

/* Each that can be read, from index 0 until it returns NULL. */
const struct v8_version *v8_version_at(size_t index);

/* objects.c */

#define V8_NO_TYPE (-2)

/* How an object begins. What lies past its end is another's, or zeros. */
struct v8_object {
	uint64_t pointer;
	int type; /* V8_NO_TYPE if there is no object */
	uint64_t word[12];
};

struct v8_object v8_object_at(struct runtime *runtime, uint64_t pointer);
/* An element of an array, strongly or weakly held, as a plain pointer or an integer. 0 if it has none. */
uint64_t v8_element(const struct runtime *runtime, const struct v8_object *array, int64_t index);

struct v8_bytes {
	uint8_t *data; /* NULL if they cannot be read */
	size_t size;
};

static inline void v8_bytes_free(struct v8_bytes *bytes)
{
	free(bytes->data);
}

/* The contents of an array of bytes or of bytecode. */
struct v8_bytes v8_bytes_at(struct runtime *runtime, uint64_t pointer);
/* Copies `count` characters of a string from `start` on. */
bool v8_characters(struct runtime *runtime, uint64_t string, uint32_t start, uint32_t count, uint16_t *to);
uint32_t v8_string_length(const struct v8_object *string);
/* NULL if it is no string. The caller frees it. */
char *v8_text_at(struct runtime *runtime, uint64_t pointer);

/* scripts.c */

/* NULL if it cannot be read. The caller frees it. */
char *v8_script_name(struct runtime *runtime, const struct v8_object *script);
/* Of the character at `offset`; 0 if that is not known. */
uint32_t v8_script_line(struct runtime *runtime, const struct v8_object *script, int64_t offset);
void v8_forget_lines(struct v8 *v8);

/* positions.c */

struct v8_position {
	int32_t offset;   /* in the script, or -1 */
	int32_t inlining; /* which inlined call it is in, or -1 */
};

#define V8_NO_POSITION ((struct v8_position){.offset = -1, .inlining = -1})

struct v8_position v8_position_unpack(uint64_t packed);
/* What a table says of an offset in bytecode or in machine code. */
struct v8_position v8_position_at(struct v8_bytes table, int64_t offset);
/* The offset of the bytecode that baseline code has at `offset`: -1 in its prologue, and less if it is not known. */
int64_t v8_baseline_bytecode(const struct v8 *v8, struct v8_bytes table, struct v8_bytes bytecode, uint64_t offset);

/* frames.c */

bool node_name_frame(struct runtime *runtime, uint64_t first, uint64_t second, struct naming *naming);
