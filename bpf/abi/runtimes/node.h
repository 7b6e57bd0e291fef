/* What the stack walker needs to know of V8 in a node process, and what it says of a frame. */
#pragma once

#include "bpf/abi/runtime.h"

/* A pointer to one of V8's objects is its address plus one. The object's first word points to its map. */
#define V8_POINTER_TAG 1
#define V8_IS_POINTER(word) (((word)&7) == V8_POINTER_TAG)
#define V8_MAP_TYPE 12
#define V8_FIRST_NONSTRING_TYPE 128
/* A small integer is in the upper half of its word. */
#define V8_IS_INTEGER(word) ((__u32)(word) == 0)
#define V8_INTEGER(word) ((__s32)((word) >> 32))

/* As much of a SharedFunctionInfo, which is what the closures of one function have in common, as anyone reads. */
#define V8_SHARED_WORDS 8

struct node_layout {
	__u8 function_shared;           /* an offset */
	__u8 shared_script, shared_ids; /* indexes of words; the upper half of the second is its number in the script */
	__u16 wasm_marker, expression_marker; /* of frames; 3 for none, which is neither a marker nor a pointer */
	__u16 shared_type, first_context_type, last_context_type;
};

/* The two words of TAG_FRAME. The checks tell the function and its code from others that take their addresses later. */
union node_frame {
	__u64 word[2];
	struct {
		__u64 shared : 44; /* its address divided by 8, or an enum node_nameless */
		__u64 code_check : 12;
		__u64 tag : 8;
		__u64 place : 47; /* an instruction's address, or an offset from the pointer to the bytecode; 0 if
				     unknown */
		__u64 is_compiled : 1;
		__u64 shared_check : 16;
	};
};

enum node_nameless {
	NODE_UNREADABLE,
	NODE_REGULAR_EXPRESSION,
};

static inline __u16 node_shared_check(__u64 script, __u64 ids)
{
	return (script + (ids >> 32)) * 0x9e3779b97f4a7c15ULL >> 48;
}

/* Of the four bytes at `place`. */
static inline __u16 node_code_check(__u32 bytes)
{
	return bytes * 0x9e3779b1U >> 20;
}
