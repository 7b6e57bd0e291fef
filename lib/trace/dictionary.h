/* The images, code locations and stacks that entries refer to by id. Ids start at 1 and mean the same in every slice
 * of a capture. A writer adds definitions and gets ids; the reader fills a dictionary from the slices. */
#pragma once

#include "lib/base/base.h"

#define STACK_MAX_FRAMES 128

struct image {
	const char *path;
	struct bytes build_id;
	uint64_t base; /* the lowest address in the file's own terms: 0 unless it is linked at a fixed address */
};

/* What ran the code. The numbers are LogFrameKind's. */
enum frame_kind {
	FRAME_KIND_NATIVE,
	FRAME_KIND_KERNEL,
	FRAME_KIND_INTERPRETED,
	FRAME_KIND_JIT,     /* compiled at run time */
	FRAME_KIND_UNKNOWN, /* in a reader only: the definition was lost, or its kind is newer than this release */
};

/* "native", "kernel", "interpreted" or "jit"; NULL for FRAME_KIND_UNKNOWN. */
const char *frame_kind_name(enum frame_kind kind);

/* A function that the compiler copied into its caller, and the place in it. */
struct inlined_frame {
	const char *function, *file; /* NULL if unknown */
	uint32_t line;
};

/* Stands for the outer ones of a location's inlined frames, if they are past the limits of lib/trace/bounds.h. */
#define INLINED_LEFT_OUT "[more inlined]"

/* The symbol of the frame between a signal handler and the code that the signal interrupted. */
#define FRAME_SIGNAL "[signal]"

/* The symbol of a frame that stands for the middle of a stack that was too deep to keep whole. */
#define FRAME_LEFT_OUT "[frames left out]"

/* One address. It gives a frame for each inlined function, and then one for the function that holds them. */
struct location {
	uint32_t image;     /* 0 for code outside any file */
	bool is_return;     /* a return address: the call is just before it */
	uint64_t offset;    /* the address in the file's own terms, as addr2line takes it; absolute without an image */
	const char *symbol; /* demangled; NULL outside every symbol's extent */
	uint64_t symbol_offset; /* without a symbol: from the start of its function, if the unwind table knows that */
	enum frame_kind kind;
	/* The place in `symbol`: where functions are inlined, that of the outermost call. NULL and 0 if unknown. */
	const char *file;
	uint32_t line;
	uint32_t inlined_count;
	const struct inlined_frame *inlined; /* innermost first */
};

struct stack {
	const uint32_t *frames; /* location ids, innermost first */
	uint32_t depth;
	bool incomplete; /* the walk did not reach the thread's outermost frame */
};

struct dictionary;

struct dictionary *dictionary_new(void);
void dictionary_free(struct dictionary *dictionary);
DEFINE_CLEANUP(struct dictionary *, dictionary_free)

/* Each copies its argument and returns a new id. Callers keep their own index of what they have added. */
uint32_t dictionary_add_image(struct dictionary *dictionary, const struct image *image);
uint32_t dictionary_add_location(struct dictionary *dictionary, const struct location *location);
/* An equal stack gets the id that it had. */
uint32_t dictionary_add_stack(struct dictionary *dictionary, const struct stack *stack);

/* Gives a location the file, line and inlined frames of `lines`. A pointer to it does not outlast this. */
void dictionary_add_lines(struct dictionary *dictionary, uint32_t id, const struct location *lines);

/* NULL for 0 and for an id whose definition was lost. The result holds until the dictionary is freed or forgets. */
const struct image *dictionary_image(const struct dictionary *dictionary, uint32_t id);
const struct location *dictionary_location(const struct dictionary *dictionary, uint32_t id);
const struct stack *dictionary_stack(const struct dictionary *dictionary, uint32_t id);

/* A reader's dictionary packs its stacks if they are very many, and dictionary_stack keeps each that it unpacks. These
 * two do not, so they are for code that may ask about every stack. The first one's result holds as long as `room`. */
struct stack_room {
	struct stack stack;
	uint32_t frames[STACK_MAX_FRAMES];
};

const struct stack *dictionary_read_stack(const struct dictionary *dictionary, uint32_t id, struct stack_room *room);
/* Whether it is defined, and not incomplete. */
bool dictionary_stack_is_whole(const struct dictionary *dictionary, uint32_t id);

/* For a writer that must stay small: the memory in use, and a way to drop all locations and stacks between two
 * slices. Their ids are not given out again. */
size_t dictionary_bytes(const struct dictionary *dictionary);
void dictionary_forget(struct dictionary *dictionary);
void dictionary_forget_image(struct dictionary *dictionary, uint32_t id);

/* For a reader, which is told the ids. Each copies its argument; an id that is 0 or defined already is left alone. */
void dictionary_define_image(struct dictionary *dictionary, uint32_t id, const struct image *image);
void dictionary_define_location(struct dictionary *dictionary, uint32_t id, const struct location *location);
void dictionary_define_stack(struct dictionary *dictionary, uint32_t id, const struct stack *stack);
