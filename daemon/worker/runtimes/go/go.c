/* Finds out which Go a process runs, and where its goroutines are. A stripped program has no names for its variables,
 * so they are found in the code that uses them. */
#include "daemon/worker/runtimes/go/go.h"

#define MAX_SEARCHED_BYTES (4 * KIB)

#define BEFORE_1_25 .g_syscall_sp = 112, .m_tid = 72, .m_goroutine = 192
#define FROM_1_25 .g_syscall_sp = 104, .m_tid = 64, .m_goroutine = 184

static const struct go_version versions[] = {
	{.first = 18, BEFORE_1_25, .g_status = 144, .g_creator = 296, .waiter_next = 64},
	{.first = 21, BEFORE_1_25, .g_status = 144, .g_creator = 280, .waiter_next = 64},
	{.first = 23, BEFORE_1_25, .g_status = 152, .g_creator = 288, .waiter_next = 64},
	{.first = 25, FROM_1_25, .g_status = 144, .g_creator = 280, .waiter_next = 64},
	{.first = 26, FROM_1_25, .g_status = 144, .g_creator = 288, .waiter_next = 72},
};

static bool go_is_in(struct elf_file *elf)
{
	return elf_file_layout(elf)->is_go;
}

static bool names_variable(const go_code *code, uint64_t address)
{
	VEC_FOREACH(instruction, code)
		if (instruction->variable == address)
			return true;
	return false;
}

static go_code code_named(const struct go_table *table, const char *name)
{
	struct go_function function;

	return go_function_named(table, name, &function) && function.size <= MAX_SEARCHED_BYTES
		       ? go_code_of(table, &function)
		       : (go_code){};
}

/* Its address is the only one that both of these functions take. */
static uint64_t find_semaphores(const struct go_table *table)
{
	_cleanup_(go_code_free) go_code acquire = code_named(table, "runtime.semacquire1");
	_cleanup_(go_code_free) go_code release = code_named(table, "runtime.semrelease1");

	VEC_FOREACH(instruction, &acquire)
		if (instruction->takes_address && instruction->variable &&
		    names_variable(&release, instruction->variable))
			return instruction->variable;
	return 0;
}

/* The function that appends to the list uses all three words of that slice, and of no other. */
static uint64_t find_list(const struct go_table *table)
{
	_cleanup_(go_code_free) go_code code = code_named(table, "runtime.allgadd");

	VEC_FOREACH(instruction, &code)
		if (instruction->variable && names_variable(&code, instruction->variable + sizeof(uint64_t)) &&
		    names_variable(&code, instruction->variable + 2 * sizeof(uint64_t)))
			return instruction->variable;
	return 0;
}

static int find_g_slot(const struct runtime *runtime, struct go_runtime *go, struct error *why)
{
	struct go_function function;
	struct go_thread_slot found;

	if (!go_function_named(go->table, "runtime.morestack", &function) ||
	    !go_find_thread_slot(go->table, &function, &found))
		return error_set(why, ENOTSUP, "its code does not show where a thread keeps its goroutine");
	go->layout.g_slot = found.offset;
	if (found.slot)
		go->layout.g_slot += runtime_read_word(runtime, found.slot + runtime->bias);
	return go->layout.g_slot ? 0 : error_set(why, EAGAIN, "it has not been relocated");
}

static int go_open(struct runtime *runtime, struct error *why)
{
	struct go_runtime go = {.table = go_table_of(runtime->file->elf), .version = versions};

	if (!go.table)
		return error_set(why, ENOTSUP, "it has no function table of Go 1.%u or later", GO_OLDEST_VERSION);
	if (!go.table->version)
		return error_set(why, ENOTSUP, "it does not say which version of Go built it");
	if (go.table->version < GO_OLDEST_VERSION || go.table->version > GO_NEWEST_VERSION)
		return error_set(why, ENOTSUP, "only Go 1.%u to 1.%u can be read, and this is 1.%u", GO_OLDEST_VERSION,
				 GO_NEWEST_VERSION, go.table->version);
	for (size_t i = 0; i < ARRAY_SIZE(versions) && versions[i].first <= go.table->version; i++)
		go.version = &versions[i];
	go.layout.m_goroutine = go.version->m_goroutine;
	go.list = find_list(go.table);
	if (!go.list)
		return error_set(why, ENOTSUP, "its code does not show where the list of goroutines is");
	go.list += runtime->bias;
	go.semaphores = find_semaphores(go.table);
	go.semaphores += go.semaphores ? runtime->bias : 0;
	int r = find_g_slot(runtime, &go, why);

	if (r < 0)
		return r;
	runtime->state = memcpy(xcalloc(1, sizeof(go)), &go, sizeof(go));
	return 0;
}

static void go_close(struct runtime *runtime)
{
	struct go_runtime *go = runtime->state;

	map_free(&go->returns);
	map_free(&go->sections);
	free(go);
}

static void go_describe(struct runtime *runtime, struct runtime_layout *layout)
{
	const struct go_runtime *go = runtime->state;

	memcpy(layout->own, &go->layout, sizeof(go->layout));
}

const struct runtime_type go_runtime = {
	.kind = RUNTIME_GO,
	.loss = "goroutines are left out and some Go stacks are cut short",
	.is_in = go_is_in,
	.open = go_open,
	.close = go_close,
	.describe = go_describe,
	.tick = go_tick,
};
