/* What code locations and stacks are called. Each id is worked out once. Unless it says otherwise, a result is raw
 * text that lives as long as `names`. */
#pragma once

#include "cli/symbols/roles.h"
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
	bool is_offline;         /* no debuginfod server is asked */
	const char *map_program; /* the path of the image that the map describes; source_open finds it */
};

/* clang-format off */
#define OPTIONS_NAMES(options) \
	{"debug-dir", 0, "DIR", "name frames from the debug files or unstripped binaries in DIR", option_string, &(options)->debug_dir}, \
	{"lines", 0, NULL, "look for DWARF for the frames that have no file and line", option_flag, &(options)->lines}, \
	{"map", 0, "FILE", "name the frames of a stripped program from its linker map", option_string, &(options)->map}
#define OPTION_FULL(flag) \
	{"full", 0, NULL, "print whole stacks, with nothing folded or shortened", option_flag, (flag)}
/* clang-format on */

/* Of a stack with more frames than this, counting the inlined ones, the middle is left out, between two locations. */
#define STACK_MAX_NAMES 512

/* Where cli/model/known_frames.c remembers the first rows of its table that a frame matches. */
struct frame_matches {
	bool is_known;
	uint16_t any_row, well_known_row;
};

struct frame_name {
	const char *text;     /* what to show: `function`, and " (file.c:12)" if that is known */
	const char *function; /* the symbol, else image+0xoffset, else 0xaddress, else FRAME_UNKNOWN */
	const char *brief;    /* `function` as a line of text shows it */
	const char *label;    /* what flame graphs and diff know it by: `function`, or with --lines `text` */
	const char *file;     /* NULL unless the capture or a debug file gives it */
	unsigned line;
	bool has_symbol;
	enum frame_kind kind;
	enum frame_role role;
	uint32_t location;     /* 0 for a frame that only marks something, such as FRAME_UNKNOWN */
	uint32_t inline_depth; /* 0 for the function that holds the address, 1 for one inlined into that, and so on */
	struct frame_matches *matches; /* may be NULL */
};

/* The initialiser of a frame that only marks something. */
#define FRAME_MARK(name)                                                                                         \
	{                                                                                                        \
		.text = (name), .function = (name), .brief = (name), .label = (name), .kind = FRAME_KIND_UNKNOWN \
	}

extern const struct frame_name frame_unknown, frame_incomplete, frame_left_out;

struct names;

/* `dictionary` outlives the result and may still grow. `options` may be NULL, and then it cannot fail. */
int names_open(const struct dictionary *dictionary, const struct name_options *options, struct names **result,
	       struct error *error);
void names_close(struct names *names);
DEFINE_CLEANUP(struct names *, names_close)

/* The function that holds the location, whatever is inlined there. */
const struct frame_name *names_frame(struct names *names, uint32_t id) __attribute__((returns_nonnull));

/* The variable that lies `offset` bytes into the image, by --debug-dir or --lines; or NULL. The caller frees it. */
char *names_variable(struct names *names, uint32_t id, uint64_t offset);

struct stack_names {
	const char *const *frames; /* the `text` of each, innermost first, then FRAME_INCOMPLETE if it is */
	uint32_t count;
	const struct frame_name *const *details; /* of each */
	/* The stack with a location for each frame, so that its indices are these. NULL unless a stack is defined. */
	const struct stack *locations;
};

/* The frames of one location: the inlined functions, and then names_frame. */
struct stack_names names_location(struct names *names, uint32_t id);
/* Stack 0 has no frames; a lost one has FRAME_UNKNOWN alone. The arrays hold until STACK_NAMES_LIFE other stacks have
 * been asked for, so they must not be kept through a loop over stacks. The frames that they point at stay. */
#define STACK_NAMES_LIFE 2048
struct stack_names names_stack(struct names *names, uint32_t id);
/* Frees the arrays of all stacks now. */
void names_forget_stacks(struct names *names);
/* How many of the innermost frames are the kernel's, or 0 if all are, as in a kernel thread. */
uint32_t stack_names_in_kernel(struct stack_names stack);
/* "inner < outer", escaped; "< ..." stands for frames past `limit`, of which 0 is none. */
void stack_names_print(struct out *out, struct stack_names stack, uint32_t limit);
/* Into an open array, the kinds of at most `limit` frames. A frame that has none gets null. */
void stack_names_write_kinds(struct json *json, struct stack_names stack, uint32_t limit);

/* Whether the frame is code in a file that a debug file could name. */
static inline bool frame_lacks_name(const struct frame_name *frame)
{
	return !frame->has_symbol && frame->kind == FRAME_KIND_NATIVE && frame->role != ROLE_LIBC &&
	       frame->role != ROLE_RUNTIME;
}

/* One such frame that the text shows, or NULL. */
const struct frame_name *names_find_unnamed(const struct names *names, const char *text);

/* At the end: warns on standard error of an option that named nothing. */
void names_warn(const struct names *names);
