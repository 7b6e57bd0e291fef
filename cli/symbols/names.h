/* What code locations and stacks are called. Each id is worked out once. Unless it says otherwise, a result is raw
 * text that lives as long as `names`. */
#pragma once

#include "cli/term/options.h"
#include "lib/text/json.h"
#include "lib/trace/dictionary.h"

/* A frame or stack whose definition was in a damaged part of the capture. */
#define FRAME_UNKNOWN "[unknown]"
/* Follows the last frame of a stack that could not be walked to its end. */
#define FRAME_INCOMPLETE "[incomplete]"

/* Where to find what the capture does not say. */
struct name_options {
	const char *debug_dir, *map;
	bool lines;
	const char *map_program; /* the path of the image that the map describes; source_open finds it */
};

/* clang-format off */
#define OPTIONS_NAMES(options) \
	{"debug-dir", 0, "DIR", "name frames from the debug files or unstripped binaries in DIR", option_string, &(options)->debug_dir}, \
	{"lines", 0, NULL, "add file and line to frames, where there is DWARF", option_flag, &(options)->lines}, \
	{"map", 0, "FILE", "name the frames of a stripped program from its linker map", option_string, &(options)->map}
/* clang-format on */

struct frame_name {
	const char *text;     /* what to show: `function`, and with --lines " (file.c:12)" */
	const char *function; /* the symbol, else image+0xoffset, else 0xaddress, else FRAME_UNKNOWN */
	const char *file;     /* NULL without --lines or DWARF */
	unsigned line;
	bool has_symbol;
};

struct names;

/* `dictionary` outlives the result and may still grow. `options` may be NULL, and then it cannot fail. */
int names_open(const struct dictionary *dictionary, const struct name_options *options, struct names **result,
	       struct error *error);
void names_close(struct names *names);
DEFINE_CLEANUP(struct names *, names_close)

const struct frame_name *names_frame(struct names *names, uint32_t id) __attribute__((returns_nonnull));

/* The variable that lies `offset` bytes into the image, by --debug-dir or --lines; or NULL. The caller frees it. */
char *names_variable(struct names *names, uint32_t id, uint64_t offset);

struct stack_names {
	const char *const *frames; /* the `text` of each, innermost first, then FRAME_INCOMPLETE if it is */
	uint32_t count;
};

/* Stack 0 has no frames; a lost one has FRAME_UNKNOWN alone. */
struct stack_names names_stack(struct names *names, uint32_t id);
/* "inner < outer", escaped; "< ..." stands for frames past `limit`, of which 0 is none. */
void names_print_stack(struct names *names, struct out *out, uint32_t id, uint32_t limit);

/* At the end: warns on standard error of an option that named nothing. */
void names_warn(const struct names *names);
