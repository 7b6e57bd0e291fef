/* Reads a frame's function, file and line from its code object. */
#include "daemon/worker/runtimes/python/python.h"
#include "lib/text/unicode.h"

#define MOST_CHARACTERS 1024
#define MOST_TABLE_BYTES MIB
#define MOST_REFERENCES (1 << 20)
#define IMMORTAL_REFERENCES 999000000
#define STRING_IS_COMPACT 0x20
#define STRING_IS_ASCII 0x40
#define STRING_WIDTH(state) ((state) >> 2 & 7)

/* How a str begins, and a bytes object up to its data. */
struct sequence {
	uint64_t references, type, length, hash;
};

struct code {
	uint8_t bytes[PYTHON_CODE_BYTES + sizeof(uint64_t)];
};

static uint64_t field(const struct code *code, size_t offset)
{
	uint64_t word;

	memcpy(&word, code->bytes + offset, sizeof(word));
	return word;
}

/* NULL unless it is a plain str. The caller frees it. */
static char *read_string(const struct runtime *runtime, uint64_t address)
{
	const struct python_version *version = python_of(runtime)->version;
	uint8_t characters[MOST_CHARACTERS * sizeof(uint32_t)];
	struct {
		struct sequence head;
		uint8_t state;
	} string;

	if (!runtime_read(runtime, address, &string, sizeof(string)) ||
	    string.head.type != python_of(runtime)->string_type || !(string.state & STRING_IS_COMPACT))
		return NULL;
	size_t width = STRING_WIDTH(string.state), count = MIN(string.head.length, MOST_CHARACTERS);
	uint64_t text = address + (string.state & STRING_IS_ASCII ? version->ascii_text : version->wide_text);

	if ((width != 1 && width != 2 && width != 4) || !runtime_read(runtime, text, characters, count * width))
		return NULL;
	return unicode_to_utf8(characters, count, width);
}

/* In bytes of bytecode. The walker has the low half of what the frame has. */
static int32_t offset_in(const struct python_version *version, uint64_t code, uint32_t place)
{
	if (version->code_bytecode)
		return (int32_t)(place - (uint32_t)code - version->code_bytecode);
	return (int32_t)(version->minor == 10 ? 2 * place : place);
}

static uint32_t read_line(const struct runtime *runtime, const struct code *code, int32_t offset)
{
	const struct python_version *version = python_of(runtime)->version;
	uint64_t address = field(code, version->code_lines);
	struct sequence head;

	if (!runtime_read(runtime, address, &head, sizeof(head)) || head.length > MOST_TABLE_BYTES ||
	    head.type != python_of(runtime)->bytes_type)
		return 0;
	_free_ uint8_t *table = xcalloc(1, head.length + 1);

	if (!runtime_read(runtime, address + sizeof(head), table, head.length))
		return 0;
	return python_line_at(version->minor, (struct bytes){table, head.length},
			      (uint32_t)field(code, version->code_first_line), offset);
}

/* A code object that has been freed keeps its pointers, but other strings may have taken the place of its own. The
 * allocator puts 0 or a pointer where its count of references was. */
static bool is_alive(const struct code *code)
{
	uint64_t references = field(code, 0) << 16 >> 16; /* without its flags */

	return references != 0 &&
	       (references < MOST_REFERENCES || (references >= IMMORTAL_REFERENCES && references <= UINT32_MAX));
}

static bool read_code(const struct runtime *runtime, uint64_t address, uint32_t fingerprint, struct code *code)
{
	const struct python_layout *layout = &python_of(runtime)->layout;
	size_t file = layout->at.code_file;

	return runtime_read(runtime, address, code, sizeof(*code)) &&
	       field(code, PYTHON_OBJECT_TYPE) == layout->code_type &&
	       python_fingerprint(field(code, file), field(code, file + 8), field(code, file + 16)) == fingerprint &&
	       is_alive(code);
}

bool python_name_frame(struct runtime *runtime, uint64_t address, uint64_t place, struct naming *naming)
{
	const struct python_version *version = python_of(runtime)->version;
	struct code code;

	if (!read_code(runtime, address, place >> 32, &code))
		return false;
	_free_ char *name = read_string(runtime, field(&code, version->code_name));
	_free_ char *file = read_string(runtime, field(&code, version->walker.code_file));
	uint32_t line = read_line(runtime, &code, offset_in(version, address, (uint32_t)place));

	if (!name || !file || !read_code(runtime, address, place >> 32, &code))
		return false;
	naming_set_function(naming, name, 0, FRAME_KIND_INTERPRETED);
	naming_set_line(naming, file, line);
	return true;
}
