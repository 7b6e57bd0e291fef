#include "daemon/worker/load/kernel_types.h"

#include <unistd.h>

#include "lib/base/vec.h"

struct extract {
	const struct btf *kernel;
	struct btf *small;
	uint32_t *small_ids; /* by the kernel's id; 0 until it is copied */
	int error;
};

static uint32_t copy_type(struct extract *extract, uint32_t id);

static struct btf_type *copy_of(const struct extract *extract, uint32_t id)
{
	return (struct btf_type *)btf__type_by_id(extract->small, extract->small_ids[id]);
}

/* Each copy_type may move the copies that are there. */
static void copy_contents(struct extract *extract, uint32_t id, const struct btf_type *type)
{
	if (btf_is_composite(type)) {
		for (unsigned i = 0; i < btf_vlen(type); i++) {
			uint32_t member = copy_type(extract, btf_members(type)[i].type);

			btf_members(copy_of(extract, id))[i].type = member;
		}
	} else if (btf_is_array(type)) {
		struct btf_array array = *btf_array(type);

		array.type = copy_type(extract, array.type);
		array.index_type = copy_type(extract, array.index_type);
		*btf_array(copy_of(extract, id)) = array;
	} else if (btf_is_mod(type) || btf_is_typedef(type)) {
		uint32_t inner = copy_type(extract, type->type);

		copy_of(extract, id)->type = inner;
	} else if (btf_is_ptr(type)) {
		copy_of(extract, id)->type = 0;
	}
}

static uint32_t copy_type(struct extract *extract, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(extract->kernel, id);

	if (id == 0 || !type || btf_is_func_proto(type))
		return 0;
	if (extract->small_ids[id])
		return extract->small_ids[id];
	int small_id = btf__add_type(extract->small, extract->kernel, type);

	if (small_id < 0) {
		extract->error = small_id;
		return 0;
	}
	extract->small_ids[id] = small_id;
	copy_contents(extract, id, type);
	return small_id;
}

static bool can_be_relocated(const struct btf_type *type)
{
	return type->name_off && (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void copy_namesakes(struct extract *extract, const struct btf *ours)
{
	VEC(char *) names = {};

	for (uint32_t id = 1; id < btf__type_cnt(ours); id++) {
		const struct btf_type *type = btf__type_by_id(ours, id);
		const char *name = btf__name_by_offset(ours, type->name_off);
		/* "mm_struct___old" is one of our forms of the kernel's mm_struct. */
		const char *form = *name ? strstr(name + 1, "___") : NULL;

		if (can_be_relocated(type))
			vec_push(&names, xstrndup(name, form ? (size_t)(form - name) : strlen(name)));
	}
	vec_sort(&names, compare_names);
	for (uint32_t id = 1, count = btf__type_cnt(extract->kernel); id < count && names.count; id++) {
		const struct btf_type *type = btf__type_by_id(extract->kernel, id);
		const char *name = can_be_relocated(type) ? btf__name_by_offset(extract->kernel, type->name_off) : NULL;

		if (name && bsearch(&name, names.items, names.count, sizeof(*names.items), compare_names))
			copy_type(extract, id);
	}
	VEC_FOREACH(name, &names)
		free(*name);
	vec_free(&names);
}

int kernel_types_extract(const struct btf *kernel, const struct btf *ours, int fd)
{
	_cleanup_(btf__freep) struct btf *small = btf__new_empty();
	_free_ uint32_t *small_ids = xcalloc(btf__type_cnt(kernel), sizeof(*small_ids));
	struct extract extract = {.kernel = kernel, .small = small, .small_ids = small_ids};
	uint32_t size;

	if (!small)
		return -ENOMEM;
	copy_namesakes(&extract, ours);
	if (extract.error)
		return extract.error;
	const void *data = btf__raw_data(small, &size);

	if (!data)
		return -ENOMEM;
	return lseek(fd, 0, SEEK_SET) < 0 ? -errno : write_all(fd, data, size);
}

void kernel_types_find_hooks(const struct btf *kernel, struct hook_type *hooks, size_t count)
{
	for (uint32_t id = 1, types = btf__type_cnt(kernel); id < types; id++) {
		const struct btf_type *type = btf__type_by_id(kernel, id);

		if (!btf_is_typedef(type) && !btf_is_func(type))
			continue;
		const char *name = btf__name_by_offset(kernel, type->name_off);

		if (!starts_with(name, btf_is_func(type) ? "bpf_iter_" : "btf_trace_"))
			continue;
		for (struct hook_type *hook = hooks; hook < hooks + count; hook++)
			if (hook->name && !hook->id && streq(hook->name, name))
				hook->id = id;
	}
}
