/* The embedded BPF object, made ready for this kernel: libbpf makes its maps and relocates its programs, and loads none
 * of them. It never changes afterwards, so any thread may use it. */
#pragma once

#include "bpf/abi/records.h"
#include "daemon/worker/load/code.h"
#include "lib/base/error.h"
#include "tracer.skel.h"

/* A program's number is its place in the skeleton, so the compiler checks its name. */
#define PROGRAM_ID(name) \
	((offsetof(struct tracer_bpf, progs.name) - offsetof(struct tracer_bpf, progs)) / sizeof(void *))
#define PROGRAM_ID_LIMIT (sizeof(((struct tracer_bpf *)NULL)->progs) / sizeof(void *))

struct layout {
	unsigned cpu_count, ring_count;
	bool is_frugal;   /* as in struct kernel_config */
	bool keeps_lines; /* so that the verifier's log shows the source */
	struct fixed fixed;
};

struct object {
	struct layout layout;
	struct code codes[PROGRAM_ID_LIMIT];
	struct tracer_bpf__bss *variables; /* shared with the programs */

	VEC(char) constants; /* a struct tracer_bpf__rodata, and strings */
	VEC(int) map_fds;
	VEC(char *) map_names;
	size_t constants_at; /* among the maps */
	VEC(int) btf_fds;
};

/* It fails only if the maps cannot be made. A program that does not fit the kernel has an error in its code. */
int object_new(struct layout layout, const struct btf *kernel_types, struct object **result, struct error *error);
void object_free(struct object *object);

int object_map_fd(const struct object *object, const char *name);
/* Loads a program with only these of enum program_part, and returns its descriptor. If that fails and `log` is not
 * NULL, it gets the whole story, which the caller frees. */
int object_load(const struct object *object, unsigned id, uint32_t parts, char **log);
