/* The types of vmlinux/vmlinux.h, compared with the running kernel's. */
#include <bpf/btf.h>

#include "tests/harness/live.h"

static void free_btf(void *btf)
{
	btf__free(btf);
}

static const struct btf_type *plain_type(const struct btf *btf, uint32_t id)
{
	return btf__type_by_id(btf, btf__resolve_type(btf, id));
}

/* Also within members that have no name. */
static const struct btf_type *member_type(const struct btf *btf, const struct btf_type *type, const char *name)
{
	for (unsigned i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const char *own_name = btf__name_by_offset(btf, btf_members(type)[i].name_off);
		const struct btf_type *member = plain_type(btf, btf_members(type)[i].type);

		if (!*own_name)
			member = member_type(btf, member, name);
		if (member && (!*own_name || streq(own_name, name)))
			return member;
	}
	return NULL;
}

static unsigned compare_arrays(const struct btf *ours, const struct btf_type *type, const struct btf *kernel)
{
	const char *type_name = btf__name_by_offset(ours, type->name_off);
	unsigned compared = 0;

	for (unsigned i = 0; i < btf_vlen(type); i++) {
		const char *name = btf__name_by_offset(ours, btf_members(type)[i].name_off);
		const struct btf_type *array = plain_type(ours, btf_members(type)[i].type);

		if (!btf_is_array(array))
			continue;
		/* Only some kernels have a type in this form, so the programs ask for the size of its elements. */
		if (strstr(type_name, "___")) {
			compared++;
			continue;
		}
		int id = btf__find_by_name_kind(kernel, type_name, BTF_KIND_STRUCT);
		const struct btf_type *theirs = id > 0 ? member_type(kernel, btf__type_by_id(kernel, id), name) : NULL;
		check(theirs && btf_is_array(theirs), "the kernel has no array %s.%s", type_name, name);
		long our_size = btf__resolve_size(ours, btf_array(array)->type);
		long their_size = btf__resolve_size(kernel, btf_array(theirs)->type);
		check(our_size == their_size, "an element of %s.%s has %ld bytes in vmlinux.h and %ld in the kernel",
		      type_name, name, our_size, their_size);
		compared++;
	}
	return compared;
}

static void array_elements_have_the_kernels_size(void **state)
{
	require_file("/sys/kernel/btf/vmlinux", "this kernel has no BTF");
	struct btf *ours = at_test_end(free_btf, btf__parse_elf(build_path("tests/vmlinux-types.o"), NULL));
	struct btf *kernel = at_test_end(free_btf, btf__load_vmlinux_btf());
	unsigned compared = 0;

	assert_true(ours && kernel);
	for (uint32_t id = 1; id < btf__type_cnt(ours); id++)
		if (btf_is_struct(btf__type_by_id(ours, id)))
			compared += compare_arrays(ours, btf__type_by_id(ours, id), kernel);
	assert_int_equal(compared, count_lines(shell_ok("grep '\\];$' '%s'", source_path("vmlinux/vmlinux.h"))->out));
}

LIVE_MAIN(LIVE_TEST(array_elements_have_the_kernels_size))
