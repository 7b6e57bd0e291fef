#include "daemon/worker/runtimes/java/java.h"

static bool java_is_in(struct elf_file *elf)
{
	struct elf_symbol symbol;

	return elf_file_lookup(elf, "gHotSpotVMStructs", &symbol);
}

static uint64_t exported(const struct runtime *runtime, const char *name)
{
	return runtime_read_word(runtime, runtime_symbol(runtime, name));
}

static void java_close(struct runtime *runtime)
{
	struct java *java = TAKE_PTR(runtime->state);

	vec_free(&java->threads);
	vec_free(&java->pauses.seen);
	map_free(&java->locks);
	map_free(&java->names);
	map_free(&java->misses);
	free(java);
}

static int java_open(struct runtime *runtime, struct error *why)
{
	const struct java_table fields = {
		.rows = exported(runtime, "gHotSpotVMStructs"),
		.stride = exported(runtime, "gHotSpotVMStructEntryArrayStride"),
		.type = exported(runtime, "gHotSpotVMStructEntryTypeNameOffset"),
		.field = exported(runtime, "gHotSpotVMStructEntryFieldNameOffset"),
		.is_static = exported(runtime, "gHotSpotVMStructEntryIsStaticOffset"),
		.offset = exported(runtime, "gHotSpotVMStructEntryOffsetOffset"),
		.address = exported(runtime, "gHotSpotVMStructEntryAddressOffset"),
	};
	const struct java_table types = {
		.rows = exported(runtime, "gHotSpotVMTypes"),
		.stride = exported(runtime, "gHotSpotVMTypeEntryArrayStride"),
		.type = exported(runtime, "gHotSpotVMTypeEntryTypeNameOffset"),
		.offset = exported(runtime, "gHotSpotVMTypeEntrySizeOffset"),
	};

	runtime->state = xcalloc(1, sizeof(struct java));
	int r = java_read_tables(runtime, &fields, &types, why);

	if (r == 0)
		r = java_find_layout(runtime, why);
	if (r < 0)
		java_close(runtime);
	return r;
}

static void java_describe(struct runtime *runtime, struct runtime_layout *layout)
{
	memcpy(layout->own, &java_of(runtime)->layout, sizeof(struct java_layout));
}

const struct runtime_type java_runtime = {
	.kind = RUNTIME_JAVA,
	.is_in = java_is_in,
	.open = java_open,
	.close = java_close,
	.describe = java_describe,
	.name_frame = java_name_frame,
	.identify_wait = java_identify_wait,
	.read_owner = java_read_owner,
	.tick = java_tick,
};
