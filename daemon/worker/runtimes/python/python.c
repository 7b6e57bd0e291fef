/* Finds out which CPython a process runs, and where its threads' states and its GIL are. */
#include "daemon/worker/runtimes/python/python.h"

#include "daemon/worker/libc/thread_slots.h"

#define FIRST_WITH_TABLE 13
#define TABLE_COOKIE "xdebugpy"
#define TABLE_IS_FREE_THREADED 16
#define MAIN_AFTER_INTERPRETERS 8
#define THREAD_NEXT 8
#define MOST_THREADS_TRIED 16
#define LONGEST_SWITCH_INTERVAL_US UINT32_MAX

#define OLD_FRAMES .thread_id = 176, .thread_frame = 24, .frame_previous = 24, .frame_code = 32, .code_file = 104
#define OLD_CODE .code_name = 112, .code_first_line = 40, .code_lines = 120, .ascii_text = 48, .wide_text = 72
#define NEW_FRAMES .frame_bytes = 80, .frame_place = 56, .code_file = 112
#define NEW_CODE .code_name = 128, .code_lines = 136
#define NEWER_CODE NEW_CODE, .code_first_line = 68, .ascii_text = 40, .wide_text = 56

/* clang-format off */
static const struct python_version versions[] = {
	{9, {OLD_FRAMES, .join = JOIN_BY_CODE, .frame_bytes = 112, .frame_place = 104},
	 OLD_CODE, .runtime_interpreters = 32, .interpreter_threads = 8, .gil = 352},
	{10, {OLD_FRAMES, .join = JOIN_BY_CFRAME, .frame_bytes = 104, .frame_place = 96, .thread_cframe = 48,
	      .cframe_previous = 8},
	 OLD_CODE, .runtime_interpreters = 32, .interpreter_threads = 8, .gil = 352},
	{11, {NEW_FRAMES, .join = JOIN_BY_CFRAME, .thread_id = 152, .thread_cframe = 56, .cframe_frame = 8,
	      .cframe_previous = 16, .frame_previous = 48, .frame_code = 32, .frame_is_entry = 68},
	 NEW_CODE, .code_first_line = 72, .code_bytecode = 184, .ascii_text = 48, .wide_text = 72,
	 .runtime_interpreters = 40, .interpreter_threads = 16, .gil = 360},
	{12, {NEW_FRAMES, .join = JOIN_BY_CFRAME, .thread_id = 136, .thread_cframe = 56, .cframe_previous = 8,
	      .frame_previous = 8, .frame_owner = 70},
	 NEWER_CODE, .code_bytecode = 192, .runtime_interpreters = 40, .interpreter_threads = 72, .gil = 1040},
	{13, {NEW_FRAMES, .join = JOIN_BY_ENTRY_FRAME, .thread_id = 152, .thread_frame = 72, .frame_previous = 8,
	      .frame_owner = 70},
	 NEWER_CODE, .code_bytecode = 200, .runtime_interpreters = 40, .interpreter_threads = 72, .gil = 120},
	{14, {NEW_FRAMES, .join = JOIN_BY_ENTRY_FRAME, .thread_id = 152, .thread_frame = 72, .frame_previous = 8,
	      .frame_owner = 74},
	 NEWER_CODE, .code_bytecode = 208, .runtime_interpreters = 40, .interpreter_threads = 72, .gil = 128},
};
/* clang-format on */

const struct python_version *python_version(unsigned minor)
{
	return minor - versions[0].minor < ARRAY_SIZE(versions) ? &versions[minor - versions[0].minor] : NULL;
}

static bool has_function(struct elf_file *elf, const char *name)
{
	struct elf_symbol symbol;

	return elf_file_lookup(elf, name, &symbol) && symbol.is_function;
}

static bool python_is_in(struct elf_file *elf)
{
	return has_function(elf, "PyEval_EvalFrameEx");
}

/* Before 3.11 no variable says it, but each version has added functions. 0 for one before 3.9. */
static unsigned minor_version(const struct runtime *runtime)
{
	uint64_t version = runtime_read_word(runtime, runtime_symbol(runtime, "Py_Version"));

	if (version)
		return version >> 24 == 3 ? (uint8_t)(version >> 16) : UINT8_MAX;
	if (has_function(runtime->file->elf, "Py_NewRef"))
		return 10;
	return has_function(runtime->file->elf, "PyThreadState_GetFrame") ? 9 : 0;
}

static int check_build(const struct runtime *runtime, unsigned minor, uint64_t state, struct error *why)
{
	char cookie[sizeof(TABLE_COOKIE)] = "";

	/* A build that traces references has had two more words in each object. */
	if (!state || (minor < FIRST_WITH_TABLE && has_function(runtime->file->elf, "_Py_ForgetReference")))
		return error_set(why, ENOTSUP, "this build of CPython lays its objects out in another way");
	if (minor < FIRST_WITH_TABLE)
		return 0;
	if (!runtime_read(runtime, state, cookie, sizeof(cookie) - 1) || !streq(cookie, TABLE_COOKIE))
		return error_set(why, EAGAIN, "its table of offsets is not recognised");
	if (runtime_read_word(runtime, state + TABLE_IS_FREE_THREADED))
		return error_set(why, ENOTSUP, "free-threaded builds of CPython cannot be read");
	return 0;
}

static uint64_t offset_of(const struct runtime *runtime, const struct python_version *version, uint64_t state,
			  uint16_t given)
{
	return version->minor < FIRST_WITH_TABLE ? given : runtime_read_word(runtime, state + given);
}

static uint64_t read_for_slots(const void *runtime, uint64_t address)
{
	return runtime_read_word(runtime, address);
}

/* A thread keeps its state under a pthread key. To find one there also proves the offsets that led to it. */
static bool find_state_slot(const struct runtime *runtime, uint64_t thread, struct python_layout *layout)
{
	struct thread_slot slot;

	for (int tries = 0; thread && tries < MOST_THREADS_TRIED; tries++) {
		uint64_t descriptor = runtime_read_word(runtime, thread + layout->at.thread_id);

		if (descriptor && thread_slot_find(read_for_slots, runtime, descriptor, thread, &slot)) {
			layout->slots_pointer = slot.table_pointer;
			layout->state_slot = slot.offset;
			return true;
		}
		thread = runtime_read_word(runtime, thread + THREAD_NEXT);
	}
	return false;
}

static bool looks_like_gil(const struct runtime *runtime, uint64_t gil)
{
	uint64_t interval_us = runtime_read_word(runtime, gil);

	return interval_us > 0 && interval_us <= LONGEST_SWITCH_INTERVAL_US &&
	       (uint32_t)runtime_read_word(runtime, gil + PYTHON_GIL_LOCKED) <= 1;
}

static int find_layout(const struct runtime *runtime, const struct python_version *version, uint64_t state,
		       struct python_layout *layout, struct error *why)
{
	const struct elf_layout *file = elf_file_layout(runtime->file->elf);
	uint64_t interpreter =
		runtime_read_word(runtime, state + offset_of(runtime, version, state, version->runtime_interpreters) +
						   MAIN_AFTER_INTERPRETERS);
	uint64_t threads = interpreter + offset_of(runtime, version, state, version->interpreter_threads);
	uint64_t gil = (version->minor < 12 ? state : interpreter) + offset_of(runtime, version, state, version->gil);
	struct elf_symbol loop = {};

	elf_file_lookup(runtime->file->elf, "_PyEval_EvalFrameDefault", &loop);
	*layout = (struct python_layout){.at = version->walker,
					 .loop_start = loop.address + runtime->bias,
					 .loop_bytes = loop.size,
					 .file_start = file->low + runtime->bias,
					 .file_bytes = file->high - file->low,
					 .code_type = runtime_symbol(runtime, "PyCode_Type"),
					 .gil = gil};
	if (!interpreter)
		return error_set(why, EAGAIN, "the interpreter has not been started");
	if (!find_state_slot(runtime, runtime_read_word(runtime, threads), layout) || !looks_like_gil(runtime, gil))
		return error_set(why, EAGAIN, "its threads are not laid out as in CPython 3.%u", version->minor);
	return 0;
}

static int python_open(struct runtime *runtime, struct error *why)
{
	unsigned minor = minor_version(runtime);
	uint64_t state = runtime_symbol(runtime, "_PyRuntime");
	struct python python = {.version = python_version(minor),
				.string_type = runtime_symbol(runtime, "PyUnicode_Type"),
				.bytes_type = runtime_symbol(runtime, "PyBytes_Type"),
				.lock_types = MAP_OF(int),
				.signal_frames = MAP_OF(bool)};

	if (!python.version)
		return error_set(why, ENOTSUP, "only CPython 3.%u to 3.%u can be read, and this one is %s",
				 versions[0].minor, versions[ARRAY_SIZE(versions) - 1].minor,
				 minor ? "newer" : "older");
	int r = check_build(runtime, minor, state, why)
			?: find_layout(runtime, python.version, state, &python.layout, why);

	if (r == 0)
		runtime->state = memcpy(xcalloc(1, sizeof(python)), &python, sizeof(python));
	return r;
}

static void python_close(struct runtime *runtime)
{
	struct python *python = runtime->state;

	map_free(&python->lock_types);
	map_free(&python->signal_frames);
	free(python);
}

static void python_describe(struct runtime *runtime, struct runtime_layout *layout)
{
	const struct python *python = runtime->state;

	memcpy(layout->own, &python->layout, sizeof(python->layout));
}

const struct runtime_type python_runtime = {
	.kind = RUNTIME_PYTHON,
	.is_in = python_is_in,
	.open = python_open,
	.close = python_close,
	.describe = python_describe,
	.name_frame = python_name_frame,
	.identify_wait = python_identify_wait,
	.read_owner = python_read_owner,
};
