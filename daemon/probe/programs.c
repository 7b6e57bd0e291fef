#include "daemon/probe/programs.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "daemon/probe/links.h"
#include "lib/base/vec.h"
#include "lib/text/units.h"
#include "tracer.skel.h"

struct program {
	const char *name;
	_Atomic int fd;
};

struct programs {
	struct tracer_bpf *first; /* its maps are the ones in use */
	struct layout layout;
	pthread_mutex_t lock;    /* held while loading */
	VEC(struct program) all; /* in the order of the object */
};

DEFINE_CLEANUP(struct tracer_bpf *, tracer_bpf__destroy)

/* libbpf's first complaint is the cause; the rest follows from it. TRACERD_DEBUG=1 shows all that it says. */
static _Thread_local char first_complaint[256];

_printf_(2, 0) static int on_libbpf_message(enum libbpf_print_level level, const char *format, va_list args)
{
	if (getenv("TRACERD_DEBUG"))
		return vfprintf(stderr, format, args);
	if (level == LIBBPF_WARN && !first_complaint[0]) {
		vsnprintf(first_complaint, sizeof(first_complaint), format, args);
		first_complaint[strcspn(first_complaint, "\n")] = '\0';
	}
	return 0;
}

static bool lacks_tracepoint(const struct btf *btf, const struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);

	if (!starts_with(section, "tp_btf/"))
		return false;
	_free_ char *type = xasprintf("btf_trace_%s", strchr(section, '/') + 1);

	return btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) < 0;
}

/* With `btf`, leaves out the programs whose tracepoints it lacks. */
static void choose(struct programs *programs, struct bpf_object *object, program_filter *wanted, const void *context,
		   const struct btf *btf)
{
	struct bpf_program *program;
	size_t index = 0;

	bpf_object__for_each_program(program, object) {
		const char *name = bpf_program__name(program), *suffix = strrchr(name, '_');
		bool load = (!programs->first || programs->all.items[index++].fd == -ENOENT) && wanted(name, context);

		bpf_program__set_autoload(program, load && !(btf && lacks_tracepoint(btf, program)));
		if (suffix && streq(suffix, "_multi"))
			bpf_program__set_expected_attach_type(program, UPROBE_MULTI_ATTACH_TYPE);
	}
}

static int share_maps(const struct bpf_object *from, struct bpf_object *to)
{
	const struct bpf_map *old = NULL;
	struct bpf_map *map;
	int r;

	bpf_object__for_each_map(map, to)
	{
		old = bpf_object__next_map(from, old);
		if ((r = bpf_map__reuse_fd(map, bpf_map__fd(old))) < 0)
			return r;
	}
	return 0;
}

/* The object gives up its descriptors when it is destroyed, so these are copies. */
static int keep(struct programs *programs, struct bpf_object *object, program_filter *wanted, const void *context)
{
	struct bpf_program *program;
	size_t index = 0;

	bpf_object__for_each_program(program, object) {
		if (index == programs->all.count)
			vec_push(&programs->all, (struct program){bpf_program__name(program), -ENOENT});
		struct program *kept = &programs->all.items[index++];

		if (bpf_program__autoload(program)) {
			int fd = fcntl(bpf_program__fd(program), F_DUPFD_CLOEXEC, 3);

			if (fd < 0)
				return -errno;
			kept->fd = fd;
			bpf_program__unload(program);
		} else if (kept->fd == -ENOENT && wanted(kept->name, context)) {
			kept->fd = -ESRCH;
		}
	}
	return 0;
}

static int load_pass(struct programs *programs, program_filter *wanted, const void *context, const struct btf *btf)
{
	_cleanup_(tracer_bpf__destroyp) struct tracer_bpf *bpf = tracer_bpf__open();
	int r;

	if (!bpf)
		return -errno;
	struct bpf_object *object = bpf->obj;

	first_complaint[0] = '\0';
	choose(programs, object, wanted, context, btf);
	if (programs->first) {
		r = share_maps(programs->first->obj, object) ?: bpf_object__load(object);
	} else {
		bpf_map__set_max_entries(bpf->maps.cpus, programs->layout.cpu_count);
		bpf_map__set_max_entries(bpf->maps.rings, programs->layout.ring_count);
		bpf_map__set_value_size(bpf->maps.rings, RING_STRIDE(programs->layout.fixed.ring_bytes));
		bpf->rodata->fixed = programs->layout.fixed;
		r = tracer_bpf__load(bpf);
		if (r == 0)
			programs->first = TAKE_PTR(bpf);
	}
	return r < 0 ? r : keep(programs, object, wanted, context);
}

static int load(struct programs *programs, program_filter *wanted, const void *context, struct error *error)
{
	int r = load_pass(programs, wanted, context, NULL);

	/* Reading the kernel's types once more is slow, and only an unusual kernel lacks a tracepoint. */
	if (r == -ESRCH) {
		struct btf *btf = btf__load_vmlinux_btf();

		r = load_pass(programs, wanted, context, btf);
		btf__free(btf);
	}
	if (r == -ENOMEM && !programs->first)
		return error_set(error, r, "cannot make %u kernel buffers of %s: %m. Try a smaller --buffer-size",
				 programs->layout.ring_count,
				 format_size_exact(programs->layout.fixed.ring_bytes).text);
	if (r < 0)
		return error_set(error, r,
				 "the kernel refused tracerd's BPF programs: %m (%s). Run `tracectl doctor`; "
				 "TRACERD_DEBUG=1 in tracerd's environment shows the whole log",
				 first_complaint);
	return 0;
}

int programs_new(struct layout layout, program_filter *wanted, const void *context, struct programs **result,
		 struct error *error)
{
	struct programs *programs = xcalloc(1, sizeof(*programs));

	libbpf_set_print(on_libbpf_message);
	programs->layout = layout;
	pthread_mutex_init(&programs->lock, NULL);
	int r = load(programs, wanted, context, error);

	if (r < 0)
		programs_free(programs);
	else
		*result = programs;
	return r;
}

void programs_free(struct programs *programs)
{
	if (!programs)
		return;
	VEC_FOREACH(program, &programs->all)
		closep(&(int){program->fd});
	vec_free(&programs->all);
	tracer_bpf__destroy(programs->first);
	pthread_mutex_destroy(&programs->lock);
	free(programs);
}

static bool any_missing(const struct programs *programs, program_filter *wanted, const void *context)
{
	VEC_FOREACH(program, &programs->all)
		if (program->fd == -ENOENT && wanted(program->name, context))
			return true;
	return false;
}

int programs_load(struct programs *programs, program_filter *wanted, const void *context, struct error *error)
{
	if (!any_missing(programs, wanted, context))
		return 0;
	pthread_mutex_lock(&programs->lock);
	int r = any_missing(programs, wanted, context) ? load(programs, wanted, context, error) : 0;

	pthread_mutex_unlock(&programs->lock);
	return r;
}

const char *programs_name(const struct programs *programs, size_t index)
{
	return index < programs->all.count ? programs->all.items[index].name : NULL;
}

int programs_fd(const struct programs *programs, const char *name)
{
	VEC_FOREACH(program, &programs->all)
		if (streq(program->name, name))
			return program->fd;
	return -ENOENT;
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
