#include "daemon/worker/load/programs.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "daemon/worker/attach/links.h"
#include "daemon/worker/load/features.h"
#include "daemon/worker/load/load_log.h"
#include "lib/text/units.h"

struct programs {
	struct tracer_bpf *first; /* its maps are the ones in use */
	struct layout layout;
	pthread_mutex_t lock;   /* held while loading */
	uint32_t last_omission; /* the parts without which a program has loaded last */
	_Atomic bool tried[PROGRAM_ID_LIMIT];
	_Atomic int fds[PROGRAM_ID_LIMIT];
	struct program_fault *_Atomic faults[PROGRAM_ID_LIMIT];
};

/* One try at loading some programs together, which libbpf does whole or not at all. */
struct pass {
	const unsigned *ids;
	size_t count;
	uint32_t parts;
};

DEFINE_CLEANUP(struct tracer_bpf *, tracer_bpf__destroy)

static struct bpf_program *program_in(const struct tracer_bpf *bpf, unsigned id)
{
	return *bpf->skeleton->progs[id].prog;
}

static void choose(struct tracer_bpf *bpf, const struct pass *pass)
{
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++)
		bpf_program__set_autoload(program_in(bpf, id), false);
	for (size_t i = 0; i < pass->count; i++) {
		struct bpf_program *program = program_in(bpf, pass->ids[i]);

		bpf_program__set_autoload(program, true);
		if (strstr(bpf_program__section_name(program), "/multi"))
			bpf_program__set_expected_attach_type(program, UPROBE_MULTI_ATTACH_TYPE);
	}
}

/* Not the constants: passes differ in their parts. */
static int share_maps(const struct tracer_bpf *from, struct tracer_bpf *to)
{
	const struct bpf_map *old = NULL;
	struct bpf_map *map;

	bpf_object__for_each_map(map, to->obj)
	{
		old = bpf_object__next_map(from->obj, old);
		int r = map == to->maps.rodata ? 0 : bpf_map__reuse_fd(map, bpf_map__fd(old));
		if (r < 0)
			return r;
	}
	return 0;
}

static void size_maps(struct tracer_bpf *bpf, const struct layout *layout)
{
	bpf_map__set_max_entries(bpf->maps.cpus, layout->cpu_count);
	bpf_map__set_max_entries(bpf->maps.rings, layout->ring_count);
	bpf_map__set_value_size(bpf->maps.rings, RING_STRIDE(layout->fixed.ring_bytes));
}

/* The object gives up its descriptors when it is destroyed, so these are copies. */
static int keep(struct programs *programs, struct tracer_bpf *bpf, const struct pass *pass)
{
	for (size_t i = 0; i < pass->count; i++) {
		struct bpf_program *program = program_in(bpf, pass->ids[i]);
		int fd = fcntl(bpf_program__fd(program), F_DUPFD_CLOEXEC, 3);

		if (fd < 0)
			return -errno;
		closep(&(int){atomic_exchange(&programs->fds[pass->ids[i]], fd)});
		bpf_program__unload(program);
	}
	return 0;
}

/* libbpf looks among the modules for a type that the kernel itself lacks, and gives up if it may not, as without
 * CAP_SYS_ADMIN. Naming the kernel's own BTF keeps it from looking. */
static struct tracer_bpf *open_object(void)
{
	LIBBPF_OPTS(bpf_object_open_opts, options);
	uint32_t id;

	if (bpf_btf_get_next_id(0, &id) == -EPERM)
		options.btf_custom_path = BTF_PATH;
	return tracer_bpf__open_opts(&options);
}

static int run_pass(struct programs *programs, const struct pass *pass)
{
	_cleanup_(tracer_bpf__destroyp) struct tracer_bpf *opened = open_object();
	struct tracer_bpf *bpf = opened;
	int r;

	if (!bpf)
		return -errno;
	load_log_begin();
	choose(bpf, pass);
	bpf->rodata->fixed = programs->layout.fixed;
	bpf->rodata->fixed.parts = pass->parts;
	if (programs->first) {
		r = share_maps(programs->first, bpf);
		if (r == 0)
			r = bpf_object__load(bpf->obj);
	} else {
		size_maps(bpf, &programs->layout);
		r = tracer_bpf__load(bpf);
		if (r == 0)
			programs->first = TAKE_PTR(opened);
	}
	return r < 0 ? r : keep(programs, bpf, pass);
}

static bool loads_without(struct programs *programs, unsigned id, uint32_t omitted)
{
	struct pass pass = {.ids = &id, .count = 1, .parts = programs->layout.fixed.parts & ~omitted};

	return run_pass(programs, &pass) == 0;
}

/* Loads the program without as few parts as will do, and returns those; 0 if none will. Each pass takes a tenth of a
 * second or more, and programs share their parts, so what helped the last one is tried first. */
static uint32_t load_with_fewer_parts(struct programs *programs, unsigned id)
{
	static const uint32_t omissions[] = {
#define RUNTIME(id, ...) PART_OF_RUNTIME(RUNTIME_##id),
#include "bpf/abi/runtimes.def"
#undef RUNTIME
		PARTS_OF_RUNTIMES,
		PART_REASONS,
		PART_SIGNAL_GUARD,
		PART_STACKS,
		PART_SIGNAL_GUARD | PART_STACKS,
		PART_REASONS | PART_STACKS,
	};
	uint32_t parts = programs->layout.fixed.parts;

	if (programs->last_omission && loads_without(programs, id, programs->last_omission))
		return programs->last_omission;
	if (!loads_without(programs, id, parts))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(omissions); i++)
		if ((parts & omissions[i]) == omissions[i] && loads_without(programs, id, omissions[i]))
			return programs->last_omission = omissions[i];
	return parts;
}

/* Takes over the log of the pass in which the program has failed. */
static void salvage(struct programs *programs, unsigned id, int code, char *log)
{
	struct program_fault *fault = xcalloc(1, sizeof(*fault));

	fault->log = log;
	fault->is_our_bug = load_log_explain(fault->log, programs_name(programs, id), code, &fault->why);
	fault->lost_parts = fault->is_our_bug ? load_with_fewer_parts(programs, id) : 0;
	fault->code = fault->lost_parts ? 0 : code;
	programs->faults[id] = fault;
}

static void load_apart(struct programs *programs, const unsigned *ids, size_t count);

/* Follows a pass of these programs that has failed, and takes over its log. If that does not say which program was at
 * fault, each half is tried. */
static void load_around_fault(struct programs *programs, const unsigned *ids, size_t count, int code, char *log)
{
	size_t at = 0;

	while (at < count && count > 1 && !load_log_blames(log, programs_name(programs, ids[at])))
		at++;
	if (at == count) {
		free(log);
		load_apart(programs, ids, count / 2);
		load_apart(programs, ids + count / 2, count - count / 2);
		return;
	}
	_free_ unsigned *others = xcalloc(count, sizeof(*others));

	memcpy(others, ids, at * sizeof(*ids));
	memcpy(others + at, ids + at + 1, (count - at - 1) * sizeof(*ids));
	salvage(programs, ids[at], code, log);
	load_apart(programs, others, count - 1);
}

static void load_apart(struct programs *programs, const unsigned *ids, size_t count)
{
	struct pass pass = {.ids = ids, .count = count, .parts = programs->layout.fixed.parts};
	int r = count ? run_pass(programs, &pass) : 0;

	if (r < 0)
		load_around_fault(programs, ids, count, r, load_log_take());
}

static size_t list_untried(const struct programs *programs, const struct program_set *wanted, unsigned *ids)
{
	size_t count = 0;

	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++)
		if (wanted->has[id] && !programs->tried[id])
			ids[count++] = id;
	return count;
}

static void finish_loading(struct programs *programs, const unsigned *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		programs->tried[ids[i]] = true;
	free(load_log_take());
}

void programs_load(struct programs *programs, const struct program_set *wanted)
{
	unsigned ids[PROGRAM_ID_LIMIT];

	if (list_untried(programs, wanted, ids) == 0)
		return;
	pthread_mutex_lock(&programs->lock);
	size_t count = list_untried(programs, wanted, ids);
	load_apart(programs, ids, count);
	finish_loading(programs, ids, count);
	pthread_mutex_unlock(&programs->lock);
}

static int make_maps(struct programs *programs, struct error *error)
{
	const struct layout *layout = &programs->layout;
	int r = run_pass(programs, &(struct pass){.parts = layout->fixed.parts});
	_free_ char *log = load_log_take();

	if (r == -ENOMEM)
		return error_set(error, r, "cannot make %u kernel buffers of %s: %m. Try a smaller --buffer-size",
				 layout->ring_count, format_size_exact(layout->fixed.ring_bytes).text);
	if (r < 0)
		return error_set(error, r, "cannot make tracerd's BPF maps: %m (%.*s)", (int)strcspn(log, "\n"), log);
	return 0;
}

int programs_new(struct layout layout, const struct program_set *wanted, struct programs **result, struct error *error)
{
	struct programs *programs = xcalloc(1, sizeof(*programs));
	unsigned ids[PROGRAM_ID_LIMIT];

	programs->layout = layout;
	pthread_mutex_init(&programs->lock, NULL);
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++)
		programs->fds[id] = -ENOENT;

	/* As a rule one pass does it all. */
	struct pass all = {.ids = ids, .count = list_untried(programs, wanted, ids), .parts = layout.fixed.parts};
	int code = run_pass(programs, &all);

	if (code < 0) {
		_free_ char *log = load_log_take();
		int r = make_maps(programs, error);

		if (r < 0) {
			programs_free(programs);
			return r;
		}
		load_around_fault(programs, ids, all.count, code, TAKE_PTR(log));
	}
	finish_loading(programs, ids, all.count);
	*result = programs;
	return 0;
}

void programs_free(struct programs *programs)
{
	if (!programs)
		return;
	for (unsigned id = 0; id < PROGRAM_ID_LIMIT; id++) {
		struct program_fault *fault = programs->faults[id];

		closep(&(int){programs->fds[id]});
		if (fault)
			free(fault->log);
		free(fault);
	}
	tracer_bpf__destroy(programs->first);
	pthread_mutex_destroy(&programs->lock);
	free(programs);
}

int programs_fd(const struct programs *programs, unsigned id)
{
	return programs->fds[id];
}

const struct program_fault *programs_fault(const struct programs *programs, unsigned id)
{
	return programs->faults[id];
}

const char *programs_name(const struct programs *programs, unsigned id)
{
	return programs->first->skeleton->progs[id].name;
}

bool programs_is_tracepoint(const struct programs *programs, unsigned id)
{
	return bpf_program__expected_attach_type(program_in(programs->first, id)) == BPF_TRACE_RAW_TP;
}

int programs_map_fd(const struct programs *programs, const char *name)
{
	return bpf_object__find_map_fd_by_name(programs->first->obj, name);
}

volatile struct control *programs_control(const struct programs *programs)
{
	return &programs->first->bss->control;
}

const volatile __u64 *programs_scope_bits(const struct programs *programs)
{
	return programs->first->bss->scope_bits;
}
