/* How the worker describes a probe of the function, memory and user zones to its program. */
#pragma once

#include "bpf/abi/recipe.h"
#include "bpf/abi/records.h"

/* A function is known by its slot: the place on the stack of its return address. */
union function_cookie {
	__u64 bits;
	struct {
		__u64 enters : 1, exits : 1;
		__u64 jumps : 1;    /* the exit is a jump to code that has no probe */
		__u64 may_jump : 1; /* the function makes tail calls that are followed */
		__u64 loops : 1;    /* it branches to its own first instruction */
		__u64 stepped : 1;
		/* A call of an -finstrument-functions hook. Elsewhere the slot is at the stack pointer. */
		__u64 hook : 1;
		__u64 slot_base : 2, slot_words : 21;
		/* From the function's start. At a hook it is 0 unless that is the first one in the code. */
		__u64 distance : 10;
		__u64 pid : 24;
	};
};

#define FUNCTION_MAX_DISTANCE 1023

/* As the unwind rules of the same names. */
enum slot_base {
	SLOT_BY_SP,
	SLOT_BY_FP,
	SLOT_REALIGNED,
};

/* The worker gives these out in turn, so neighbouring accesses never have the same one. */
#define ACCESS_SLOTS 8

/* What one hit has to say about one access. */
struct access_step {
	struct address_recipe recipe;
	__u64 instruction;
	__u16 size;
	__u8 reads, writes, is_atomic;
	__u8 before, after; /* both, where only one neighbour can be probed */
	__u8 slot;
	char opcode[16];
};

#define SITE_MAX_STEPS 6
#define SITE_NAME_BYTES 96

/* For probes that need more than a cookie can hold: their cookie is a key to one of these. */
struct site_description {
	__u64 address; /* the file's own, as are those in the recipes and steps */
	__u16 type;    /* of a USDT probe's event */
	__u8 count, stepped;
	union {
		struct access_step steps[SITE_MAX_STEPS];
		struct {
			struct usdt_argument arguments[RECORD_MAX_ARGS];
			char name[SITE_NAME_BYTES];
		};
	};
};

#define MAX_DESCRIBED_SITES (1 << 16)
#define SITE_KEY(file, zone, index) ((__u64)(file) << 20 | (zone) << 16 | (index))
