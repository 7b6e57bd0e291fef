/* Finds out which V8 a process runs. All of that is in the file, so it is known before V8 has started. */
#include "daemon/worker/runtimes/node/node.h"

#define BYTECODE_SIZES "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
#define NO_MARKER 3
#define MOST_CONSTANT 4096

#define OLD_SHARED .shared_name = 2, .shared_script = 4, .shared_ids = 6, .optimised_literals = 2, .optimised_shared = 6
#define OLD_CODE .bytecode_positions = 4, .code_data = 2, .code_positions = 3, .code_flags = 48
#define NEW_CODE .bytecode_positions = 3, .code_data = 1, .code_positions = 2

/* clang-format off */
static const struct v8_version versions[] = {
	{.node = 18, .major = 10, .minor = 2, OLD_SHARED, OLD_CODE, .code_size = 40},
	{.node = 20, .major = 11, .minor = 3, OLD_SHARED, OLD_CODE, .code_size = 56},
	{.node = 22, .major = 12, .minor = 4, OLD_SHARED, NEW_CODE, .code_flags = 48, .code_size = 52},
	{.node = 24, .major = 13, .minor = 6, .shared_name = 3, .shared_script = 5, .shared_ids = 7, .scope_start = 4,
	 .optimised_literals = 3, .optimised_shared = 7, NEW_CODE, .code_flags = 52, .code_size = 56},
};
/* clang-format on */

#define FIELD(name) .at = offsetof(struct v8_constants, name)

/* Of two rows for one field, the later counts if the file has both. */
static const struct {
	size_t at;
	const char *symbol;
	bool is_optional;
} constants[] = {
	{FIELD(shared_type), "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"},
	{FIELD(scope_type), "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE"},
	{FIELD(script_type), "v8dbg_type_Script__SCRIPT_TYPE"},
	{FIELD(debug_info_type), "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE", .is_optional = true},
	{FIELD(bytecode_type), "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE"},
	{FIELD(interpreter_data_type), "v8dbg_type_InterpreterData__INTERPRETER_DATA_TYPE"},
	{FIELD(code_type), "v8dbg_type_Code__CODE_TYPE"},
	{FIELD(instructions_type), "v8dbg_type_Code__CODE_TYPE"},
	{FIELD(instructions_type), "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE", .is_optional = true},
	{FIELD(bytes_type), "v8dbg_type_ByteArray__BYTE_ARRAY_TYPE"},
	{FIELD(trusted_bytes_type), "v8dbg_type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE", .is_optional = true},
	{FIELD(oddball_type), "v8dbg_type_Oddball__ODDBALL_TYPE"},
	{FIELD(first_context_type), "v8dbg_FirstContextType"},
	{FIELD(last_context_type), "v8dbg_LastContextType"},
	{FIELD(function_shared), "v8dbg_class_JSFunction__shared__SharedFunctionInfo"},
	{FIELD(bytecode_header), "v8dbg_class_BytecodeArray__data__uintptr_t"},
	{FIELD(instructions_header), "v8dbg_class_Code__instruction_start__uintptr_t", .is_optional = true},
	{FIELD(instructions_header), "v8dbg_class_InstructionStream__instruction_start__uintptr_t",
	 .is_optional = true},
	{FIELD(scope_locals), "v8dbg_scopeinfo_idx_first_vars"},
	{FIELD(baseline_kind), "v8dbg_CodeKindBaseline"},
	{FIELD(wasm_frame), "v8dbg_frametype_WasmFrame", .is_optional = true},
	{FIELD(expression_frame), "v8dbg_frametype_IrregexpFrame", .is_optional = true},
};

const struct v8_version *v8_version_at(size_t index)
{
	return index < ARRAY_SIZE(versions) ? &versions[index] : NULL;
}

/* -1 if the file has no such variable, or its value is absurd. */
static int32_t read_constant(struct elf_file *elf, const char *name)
{
	struct elf_symbol symbol;
	int32_t value = 0;

	if (!elf_file_lookup(elf, name, &symbol))
		return -1;
	/* A zero takes no room in the file. */
	elf_file_read(elf, symbol.address, &value, sizeof(value));
	return value >= 0 && value < MOST_CONSTANT ? value : -1;
}

static bool node_is_in(struct elf_file *elf)
{
	return read_constant(elf, "v8dbg_SmiTag") == 0;
}

static int read_constants(struct elf_file *elf, struct v8_constants *all, struct error *why)
{
	memset(all, -1, sizeof(*all));
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++) {
		int32_t value = read_constant(elf, constants[i].symbol);

		if (value >= 0)
			memcpy((char *)all + constants[i].at, &value, sizeof(value));
		else if (!constants[i].is_optional)
			return error_set(why, ENOTSUP, "this build of V8 lacks %s", constants[i].symbol);
	}
	if (read_constant(elf, "v8dbg_TaggedSize") != sizeof(uint64_t))
		return error_set(why, ENOTSUP, "this build of V8 compresses its pointers");
	return 0;
}

static void read_bytecode_sizes(struct elf_file *elf, struct v8 *v8)
{
	struct elf_symbol sizes;

	if (elf_file_lookup(elf, BYTECODE_SIZES, &sizes) && sizes.size <= sizeof(v8->bytecode_sizes) &&
	    elf_file_read(elf, sizes.address, v8->bytecode_sizes, sizes.size))
		v8->bytecode_count = sizes.size / V8_OPERAND_SCALES;
}

static int node_open(struct runtime *runtime, struct error *why)
{
	struct elf_file *elf = runtime->file->elf;
	int32_t major = read_constant(elf, "_ZN2v88internal7Version6major_E");
	int32_t minor = read_constant(elf, "_ZN2v88internal7Version6minor_E");
	struct v8 v8 = {.types = MAP_OF(int), .lines = MAP_OF(struct v8_lines)};

	if (major < 0 || minor < 0)
		return error_set(why, ENOTSUP, "this build of V8 does not say its version");
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			v8.version = &versions[i];
	if (!v8.version)
		return error_set(why, ENOTSUP,
				 "only the even versions of node from %u to %u can be read, and this one has V8 %d.%d",
				 versions[0].node, versions[ARRAY_SIZE(versions) - 1].node, major, minor);
	int r = read_constants(elf, &v8.is, why);

	if (r < 0)
		return r;
	read_bytecode_sizes(elf, &v8);
	runtime->state = memcpy(xcalloc(1, sizeof(v8)), &v8, sizeof(v8));
	return 0;
}

static void node_close(struct runtime *runtime)
{
	struct v8 *v8 = runtime->state;

	map_free(&v8->types);
	v8_forget_lines(v8);
	free(v8);
}

static uint16_t marker_of(int32_t frame_type)
{
	return frame_type < 0 ? NO_MARKER : 2 * frame_type;
}

static void node_describe(struct runtime *runtime, struct runtime_layout *layout)
{
	const struct v8 *v8 = runtime->state;
	struct node_layout own = {.function_shared = v8->is.function_shared,
				  .shared_script = v8->version->shared_script,
				  .shared_ids = v8->version->shared_ids,
				  .wasm_marker = marker_of(v8->is.wasm_frame),
				  .expression_marker = marker_of(v8->is.expression_frame),
				  .shared_type = v8->is.shared_type,
				  .first_context_type = v8->is.first_context_type,
				  .last_context_type = v8->is.last_context_type};

	memcpy(layout->own, &own, sizeof(own));
}

const struct runtime_type node_runtime = {
	.kind = RUNTIME_NODE,
	.is_in = node_is_in,
	.open = node_open,
	.close = node_close,
	.describe = node_describe,
	.name_frame = node_name_frame,
};
