/* One program's instructions, relocated for this kernel, and the way into the kernel for them. Unlike libbpf's own
 * loading, this can be done on any thread, at any time, and again with other constants. */
#pragma once

#include <bpf/btf.h>
#include <linux/bpf.h>
#include <zstd.h>

#include "lib/base/vec.h"

/* The opcode that loads a constant of 64 bits, such as a map. */
#define LOAD_WIDE (BPF_LD | BPF_DW)

struct code {
	const char *name;
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
	uint32_t hook_id; /* the kernel's BTF type of its tracepoint or iterator */
	bool may_sleep;
	bool walks_runtimes;
	int btf_fd; /* not owned */
	/* They name a map by its place in the `map_fds` of code_load. After code_pack only the count is here. */
	VEC(struct bpf_insn) insns;
	void *packed;
	size_t packed_bytes;
	VEC(struct bpf_func_info) functions;
	VEC(struct bpf_line_info) lines; /* may be none */

	int error; /* a negative errno if it cannot be loaded at all: -ESRCH for a missing tracepoint */
	char *log; /* then what libbpf said, or NULL */
};

void code_free(struct code *code);
/* Compresses the instructions, which are kept for as long as the capture lasts. Together they are megabytes. */
void code_pack(struct code *code, ZSTD_CCtx *context);

/* Returns the program's descriptor. */
int code_load(const struct code *code, const int *map_fds);
/* After a failure: loads it once more, for all that the verifier has to say. The caller frees that. */
char *code_refusal(const struct code *code, const int *map_fds);

/* A front is a program that only jumps on to the one in its slot. It is attached in place of that one, which can then
 * be replaced at any moment: each event goes to the old or to the new, and never to both or neither. */
struct front {
	int fd, slot_fd;
};

/* A program that may sleep cannot have one. */
int front_new(const struct code *code, int program_fd, struct front *front);
int front_set(const struct front *front, int program_fd);
