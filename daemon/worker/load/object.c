/* libbpf loads a whole object or nothing, on one thread, and keeps what it has relocated to itself. But it lets the
 * handler of a section see each program just before it is loaded. Ours takes a copy, and leaves libbpf an empty one. */
#include "daemon/worker/load/object.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "daemon/worker/attach/links.h"
#include "daemon/worker/load/kernel_types.h"
#include "daemon/worker/load/load_log.h"
#include "lib/text/units.h"

#define LIFECYCLE_BYTES (4 * MIB)
#define FRUGAL_LIFECYCLE_BYTES MIB

DEFINE_CLEANUP(struct tracer_bpf *, tracer_bpf__destroy)
DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx)

static const struct section {
	const char *pattern;     /* as libbpf takes it: + stands for nothing, or a slash and more */
	const char *hook_prefix; /* with what follows the slash, the name of the kernel's type */
	enum bpf_prog_type type;
	enum bpf_attach_type attach_type;
	bool may_sleep;
} sections[] = {
	{"tp_btf+", "btf_trace_", .type = BPF_PROG_TYPE_TRACING, .attach_type = BPF_TRACE_RAW_TP},
	{"iter+", "bpf_iter_", .type = BPF_PROG_TYPE_TRACING, .attach_type = BPF_TRACE_ITER},
	{"iter.s+", "bpf_iter_", .type = BPF_PROG_TYPE_TRACING, .attach_type = BPF_TRACE_ITER, .may_sleep = true},
	{"uprobe", .type = BPF_PROG_TYPE_KPROBE},
	{"uprobe.s", .type = BPF_PROG_TYPE_KPROBE, .may_sleep = true},
	{"uprobe/multi", .type = BPF_PROG_TYPE_KPROBE, .attach_type = UPROBE_MULTI_ATTACH_TYPE},
	{"uprobe.s/multi", .type = BPF_PROG_TYPE_KPROBE, .attach_type = UPROBE_MULTI_ATTACH_TYPE, .may_sleep = true},
	{"perf_event", .type = BPF_PROG_TYPE_PERF_EVENT},
	{"raw_tp", .type = BPF_PROG_TYPE_RAW_TRACEPOINT},
	{"syscall", .type = BPF_PROG_TYPE_SYSCALL, .may_sleep = true},
};

/* What object_new works with. */
struct making {
	struct object *object;
	const struct btf *kernel_types;
	int types_fd; /* from kernel_types_extract */
	char types_path[32];
	struct hook_type hooks[PROGRAM_ID_LIMIT];
	struct tracer_bpf *bpf; /* of the pass in progress */
};

/* libbpf gives a handler no argument but a constant. */
static _Thread_local struct making *in_progress;

static struct bpf_program *program_in(const struct tracer_bpf *bpf, unsigned id)
{
	return *bpf->skeleton->progs[id].prog;
}

static bool is_runtime_step(const char *function)
{
#define RUNTIME(id, name, ...)                                                              \
	if (streq(function, #name "_step_current") || streq(function, #name "_step_other")) \
		return true;
#include "bpf/abi/runtimes.def"
#undef RUNTIME
	return false;
}

static bool walks_runtimes(const struct code *code, const struct btf *btf)
{
	VEC_FOREACH(function, &code->functions)
		if (is_runtime_step(btf__name_by_offset(btf, btf__type_by_id(btf, function->type_id)->name_off)))
			return true;
	return false;
}

#define COPY_TO_VEC(vec, from, how_many)                                          \
	do {                                                                      \
		(vec)->count = (how_many);                                        \
		(vec)->items = xcalloc((vec)->count + 1, sizeof(*(vec)->items));  \
		memcpy((vec)->items, from, (vec)->count * sizeof(*(vec)->items)); \
	} while (0)

static int take_code(struct bpf_program *program, struct bpf_prog_load_opts *options, long section_number)
{
	struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
	const struct section *section = &sections[section_number];
	struct making *making = in_progress;
	unsigned id = 0;

	if (!options->func_info || options->func_info_rec_size != sizeof(struct bpf_func_info) || !options->line_info ||
	    options->line_info_rec_size != sizeof(struct bpf_line_info))
		return -ENOEXEC;
	while (program_in(making->bpf, id) != program)
		id++;
	struct code *code = &making->object->codes[id];

	code_free(code);
	*code = (struct code){.name = code->name,
			      .type = section->type,
			      .attach_type = section->attach_type,
			      .may_sleep = section->may_sleep};
	COPY_TO_VEC(&code->insns, bpf_program__insns(program), bpf_program__insn_cnt(program));
	COPY_TO_VEC(&code->functions, options->func_info, options->func_info_cnt);
	if (making->object->layout.keeps_lines)
		COPY_TO_VEC(&code->lines, options->line_info, options->line_info_cnt);
	code->walks_runtimes = walks_runtimes(code, bpf_object__btf(making->bpf->obj));
	if (section->hook_prefix && !making->hooks[id].name)
		making->hooks[id].name =
			xasprintf("%s%s", section->hook_prefix, strchr(bpf_program__section_name(program), '/') + 1);
	options->func_info = options->line_info = NULL;
	options->func_info_cnt = options->line_info_cnt = options->prog_btf_fd = 0;
	return bpf_program__set_insns(program, nothing, ARRAY_SIZE(nothing));
}

static void take_over_sections(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		LIBBPF_OPTS(libbpf_prog_handler_opts, options, .cookie = (long)i, .prog_prepare_load_fn = take_code);

		libbpf_register_prog_handler(sections[i].pattern, BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &options);
	}
}

static void shrink(struct bpf_map *map)
{
	bpf_map__set_max_entries(map, bpf_map__max_entries(map) / 16);
}

static int prepare_maps(const struct object *object, struct tracer_bpf *bpf)
{
	const struct layout *layout = &object->layout;
	struct bpf_map *map;
	size_t at = 0;

	bpf_map__set_max_entries(bpf->maps.cpus, layout->cpu_count);
	bpf_map__set_max_entries(bpf->maps.rings, layout->ring_count);
	bpf_map__set_max_entries(bpf->maps.lifecycle, layout->is_frugal ? FRUGAL_LIFECYCLE_BYTES : LIFECYCLE_BYTES);
	bpf_map__set_value_size(bpf->maps.rings, RING_STRIDE(layout->fixed.ring_bytes));
	/* An empty hash table takes 16 bytes for each entry that it could hold. */
	if (layout->is_frugal) {
		shrink(bpf->maps.sampled_blocks);
		shrink(bpf->maps.far_frames);
		shrink(bpf->maps.described_sites);
	}
	bpf_object__for_each_map(map, bpf->obj)
	{
		int r = object->map_fds.count ? bpf_map__reuse_fd(map, object->map_fds.items[at++]) : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

/* libbpf closes its descriptors, so these are copies. */
static int keep_maps(struct object *object, const struct tracer_bpf *bpf)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, bpf->obj)
	{
		int fd = fcntl(bpf_map__fd(map), F_DUPFD_CLOEXEC, 3);

		if (fd < 0)
			return -errno;
		if (map == bpf->maps.rodata)
			object->constants_at = object->map_fds.count;
		vec_push(&object->map_fds, fd);
		vec_push(&object->map_names, xstrdup(bpf_map__name(map)));
	}
	void *variables = mmap(NULL, sizeof(*object->variables), PROT_READ | PROT_WRITE, MAP_SHARED,
			       bpf_map__fd(bpf->maps.bss), 0);

	if (variables == MAP_FAILED)
		return -errno;
	object->variables = variables;
	return 0;
}

static void name_maps_by_place(struct code *code, const struct bpf_object *from)
{
	VEC_FOREACH(insn, &code->insns) {
		if (insn->code != LOAD_WIDE ||
		    (insn->src_reg != BPF_PSEUDO_MAP_FD && insn->src_reg != BPF_PSEUDO_MAP_VALUE))
			continue;
		int at = 0;

		for (const struct bpf_map *map = bpf_object__next_map(from, NULL); map && bpf_map__fd(map) != insn->imm;
		     map = bpf_object__next_map(from, map))
			at++;
		insn->imm = at;
		insn->src_reg = insn->src_reg == BPF_PSEUDO_MAP_FD ? BPF_PSEUDO_MAP_IDX : BPF_PSEUDO_MAP_IDX_VALUE;
	}
}

static int keep_codes(struct object *object, const struct tracer_bpf *bpf, unsigned first, unsigned end)
{
	_cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *context = ZSTD_createCCtx();

	if (!context)
		return -ENOMEM;
	int btf_fd = fcntl(bpf_object__btf_fd(bpf->obj), F_DUPFD_CLOEXEC, 3);

	if (btf_fd < 0)
		return -errno;
	vec_push(&object->btf_fds, btf_fd);
	for (unsigned id = first; id < end; id++) {
		object->codes[id].btf_fd = btf_fd;
		name_maps_by_place(&object->codes[id], bpf->obj);
		code_pack(&object->codes[id], context);
	}
	return 0;
}

/* Relocates the programs from `first` to before `end`, and makes the maps if they are not there. */
static int run_pass(struct making *making, unsigned first, unsigned end)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = making->types_path);
	struct object *object = making->object;

	load_log_begin();
	_cleanup_(tracer_bpf__destroyp) struct tracer_bpf *bpf = tracer_bpf__open_opts(&options);

	if (!bpf)
		return -errno;
	making->bpf = bpf;
	vec_free(&object->constants);
	COPY_TO_VEC(&object->constants, bpf->rodata, bpf_map__value_size(bpf->maps.rodata));
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++) {
		object->codes[id].name = bpf->skeleton->progs[id].name;
		bpf_program__set_autoload(program_in(bpf, id), id >= first && id < end);
	}
	/* libbpf reads that file only when it loads. */
	int r = kernel_types_extract(making->kernel_types, bpf_object__btf(bpf->obj), making->types_fd);

	if (r == 0)
		r = prepare_maps(object, bpf);
	if (r == 0)
		r = bpf_object__load(bpf->obj);
	if (r == 0 && !object->map_fds.count)
		r = keep_maps(object, bpf);
	return r < 0 ? r : keep_codes(object, bpf, first, end);
}

/* Halves the programs until those that libbpf cannot relocate are alone. */
static void relocate_apart(struct making *making, unsigned first, unsigned end)
{
	int r = run_pass(making, first, end);

	if (r < 0 && end - first == 1) {
		making->object->codes[first].error = r;
		making->object->codes[first].log = load_log_take();
	} else if (r < 0) {
		relocate_apart(making, first, (first + end) / 2);
		relocate_apart(making, (first + end) / 2, end);
	}
}

static int relocate(struct making *making, struct error *error)
{
	const struct layout *layout = &making->object->layout;
	int r = run_pass(making, 0, PROGRAM_ID_LIMIT);

	if (r == 0)
		return 0;
	/* Some maps and not the others: descriptors have run out. */
	if (!making->object->map_fds.count || making->object->variables)
		r = run_pass(making, 0, 0);
	_free_ char *log = load_log_take();

	if (r == -ENOMEM)
		return error_set(error, r, "cannot make %u kernel buffers of %s: %m. Try a smaller --buffer-size",
				 layout->ring_count, format_size_exact(layout->fixed.ring_bytes).text);
	if (r < 0)
		return error_set(error, r, "cannot make tracerd's BPF maps: %m (%.*s)", (int)strcspn(log, "\n"), log);
	relocate_apart(making, 0, PROGRAM_ID_LIMIT);
	return 0;
}

static void find_hooks(struct making *making)
{
	kernel_types_find_hooks(making->kernel_types, making->hooks, PROGRAM_ID_LIMIT);
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++) {
		struct code *code = &making->object->codes[id];

		code->hook_id = making->hooks[id].id;
		if (making->hooks[id].name && !code->hook_id && !code->error)
			code->error = -ESRCH;
		free(making->hooks[id].name);
	}
}

int object_new(struct layout layout, const struct btf *kernel_types, struct object **result, struct error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	_close_ int types_fd = memfd_create("kernel-types", MFD_CLOEXEC);

	if (types_fd < 0)
		return error_set(error, errno, "cannot make a file for the kernel's types: %m");
	struct object *object = xcalloc(1, sizeof(*object));
	struct making making = {.object = object, .kernel_types = kernel_types, .types_fd = types_fd};

	object->layout = layout;
	snprintf(making.types_path, sizeof(making.types_path), "/proc/self/fd/%d", types_fd);
	pthread_once(&once, take_over_sections);
	in_progress = &making;
	int r = relocate(&making, error);

	in_progress = NULL;
	free(load_log_take());
	find_hooks(&making);
	if (r < 0)
		object_free(object);
	else
		*result = object;
	return r;
}

void object_free(struct object *object)
{
	if (!object)
		return;
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++)
		code_free(&object->codes[id]);
	if (object->variables)
		munmap(object->variables, sizeof(*object->variables));
	VEC_FOREACH(fd, &object->map_fds)
		closep(fd);
	VEC_FOREACH(fd, &object->btf_fds)
		closep(fd);
	VEC_FOREACH(name, &object->map_names)
		free(*name);
	vec_free(&object->constants);
	vec_free(&object->map_fds);
	vec_free(&object->btf_fds);
	vec_free(&object->map_names);
	free(object);
}

int object_map_fd(const struct object *object, const char *name)
{
	for (size_t i = 0; i < object->map_names.count; i++)
		if (streq(object->map_names.items[i], name))
			return object->map_fds.items[i];
	return -ENOENT;
}

/* The verifier takes what is in a frozen map for known, and skips the code that it rules out. */
static int make_constants(const struct object *object, uint32_t parts)
{
	size_t size = object->constants.count;
	_free_ struct tracer_bpf__rodata *constants = memcpy(xcalloc(1, size), object->constants.items, size);

	constants->fixed = object->layout.fixed;
	constants->fixed.parts = parts;
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_RDONLY_PROG);
	_close_ int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "constants", sizeof(uint32_t), size, 1, &options);
	int r = fd < 0 ? fd : bpf_map_update_elem(fd, &(uint32_t){0}, constants, BPF_ANY);

	if (r == 0)
		r = bpf_map_freeze(fd);
	return r < 0 ? r : TAKE_FD(fd);
}

int object_load(const struct object *object, unsigned id, uint32_t parts, char **log)
{
	_free_ int *map_fds = xcalloc(object->map_fds.count, sizeof(*map_fds));
	_close_ int constants_fd = make_constants(object, parts);

	memcpy(map_fds, object->map_fds.items, object->map_fds.count * sizeof(*map_fds));
	map_fds[object->constants_at] = constants_fd;
	int fd = constants_fd < 0 ? constants_fd : code_load(&object->codes[id], map_fds);

	if (fd < 0 && log)
		*log = constants_fd < 0 ? xstrdup("") : code_refusal(&object->codes[id], map_fds);
	return fd;
}
