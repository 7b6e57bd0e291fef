/* The arguments of each event type by name, generated from proto/events.def: entry->as.SWITCH_OUT.state.
 * BPF programs include this file too. */
#pragma once

#include "proto/taxonomy.h"

#ifdef __bpf__
typedef unsigned long long event_word;
#else
typedef __UINT64_TYPE__ event_word;
#endif

#define A(name, kind) name
#define WORDS(...) __VA_OPT__(event_word __VA_ARGS__;)
#define EVENT(type, number, zone, phase, args, ...) \
	struct args_of_##type {                     \
		WORDS args                          \
	};
#include "proto/events.def"
#undef EVENT
#undef WORDS
#undef A

union event_args {
#define EVENT(type, ...) struct args_of_##type type;
#include "proto/events.def"
#undef EVENT
};

/* How many arguments the type has, and where one of them is. */
#define EVENT_ARG_COUNT(type) (sizeof(struct args_of_##type) / sizeof(event_word))
#define EVENT_ARG_INDEX(type, name) (__builtin_offsetof(struct args_of_##type, name) / sizeof(event_word))
