#include "daemon/worker/load/code.h"

#include <bpf/bpf.h>

#include "daemon/worker/load/load_log.h"

#define LOG_BYTES (16 * MIB)

void code_free(struct code *code)
{
	vec_free(&code->insns);
	vec_free(&code->functions);
	vec_free(&code->lines);
	free(TAKE_PTR(code->packed));
	free(TAKE_PTR(code->log));
}

void code_pack(struct code *code, ZSTD_CCtx *context)
{
	size_t size = code->insns.count * sizeof(*code->insns.items), bound = ZSTD_compressBound(size);
	_free_ void *packed = xreallocarray(NULL, bound, 1);
	size_t packed_bytes = ZSTD_compressCCtx(context, packed, bound, code->insns.items, size, 1);

	if (ZSTD_isError(packed_bytes))
		return;
	code->packed = memcpy(xcalloc(1, packed_bytes), packed, packed_bytes);
	code->packed_bytes = packed_bytes;
	free(TAKE_PTR(code->insns.items));
}

/* The source lines are of use only in a log, and the kernel would keep them. */
static int load(const struct code *code, const int *map_fds, char *log)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = code->attach_type,
		    .attach_btf_id = code->hook_id, .prog_flags = code->may_sleep ? BPF_F_SLEEPABLE : 0,
		    .fd_array = map_fds);
	size_t size = code->insns.count * sizeof(*code->insns.items);
	_free_ struct bpf_insn *unpacked = code->packed ? xcalloc(1, size) : NULL;

	if (unpacked && ZSTD_decompress(unpacked, size, code->packed, code->packed_bytes) != size)
		return -ENOMEM;
	if (code->functions.count) {
		options.prog_btf_fd = code->btf_fd;
		options.func_info = code->functions.items;
		options.func_info_cnt = code->functions.count;
		options.func_info_rec_size = sizeof(*code->functions.items);
	}
	if (log) {
		options.log_buf = log;
		options.log_size = LOG_BYTES;
		options.log_level = 1;
		options.line_info = code->lines.items;
		options.line_info_cnt = code->lines.count;
		options.line_info_rec_size = sizeof(*code->lines.items);
	}
	return bpf_prog_load(code->type, code->name, "GPL", unpacked ?: code->insns.items, code->insns.count, &options);
}

int code_load(const struct code *code, const int *map_fds)
{
	return code->error ?: load(code, map_fds, NULL);
}

char *code_refusal(const struct code *code, const int *map_fds)
{
	if (code->error)
		return xstrdup(code->log ?: "");
	_free_ char *log = xcalloc(1, LOG_BYTES);

	closep(&(int){load(code, map_fds, log)});
	return load_log_of_verifier(code->name, log);
}

int front_set(const struct front *front, int program_fd)
{
	return bpf_map_update_elem(front->slot_fd, &(uint32_t){0}, &program_fd, BPF_ANY);
}

int front_new(const struct code *code, int program_fd, struct front *front)
{
	struct bpf_insn jump[] = {
		{.code = LOAD_WIDE, .dst_reg = BPF_REG_2, .src_reg = BPF_PSEUDO_MAP_IDX},
		{},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
		{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
		{.code = BPF_JMP | BPF_EXIT},
	};
	const struct code front_code = {.name = code->name,
					.type = code->type,
					.attach_type = code->attach_type,
					.hook_id = code->hook_id,
					.insns = {.items = jump, .count = ARRAY_SIZE(jump)}};
	_close_ int slot_fd = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "slot", sizeof(uint32_t), sizeof(int), 1, NULL);

	if (slot_fd < 0)
		return slot_fd;
	/* First, so that the front is compiled with its jump and need not be patched. */
	int r = front_set(&(struct front){.slot_fd = slot_fd}, program_fd);

	if (r < 0)
		return r;
	int fd = code_load(&front_code, &slot_fd);

	if (fd < 0)
		return fd;
	*front = (struct front){.fd = fd, .slot_fd = TAKE_FD(slot_fd)};
	return 0;
}
