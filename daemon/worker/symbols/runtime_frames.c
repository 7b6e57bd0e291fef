#include "daemon/worker/symbols/runtime_frames.h"

/* Code that is made and thrown away for ever gives ever new pairs. */
#define MAX_PAIRS (1 << 18)

static uint64_t hash_place(uint64_t hash, const char *function, const char *file, uint32_t line)
{
	return hash_text(hash_text(hash_mix(hash, line), function ?: ""), file ?: "");
}

/* Frames that read the same are one location, wherever their code is. */
static uint32_t add_by_name(struct locator *locator, const struct location *location)
{
	uint64_t key =
		hash_place(hash_mix(TAG_FRAME, location->kind), location->symbol, location->file, location->line);

	for (uint32_t i = 0; i < location->inlined_count; i++)
		key = hash_place(key, location->inlined[i].function, location->inlined[i].file,
				 location->inlined[i].line);
	uint32_t *id = map_put(&locator->locations, key, NULL);

	if (!*id)
		*id = dictionary_add_location(locator->tracees->dictionary, location);
	return *id;
}

/* A process takes its names with it, which needs no warning. */
static uint32_t add_unknown(struct locator *locator, struct runtime *runtime)
{
	const char *language = runtime->type ? runtime_language(runtime) : "generated";
	_free_ char *name = xasprintf("[unknown %s code]", language);
	_free_ char *warning =
		xasprintf("some frames read %s, because that code was replaced before its name was read", name);

	if (runtime->state && runtime_read_word(runtime, elf_file_layout(runtime->file->elf)->low + runtime->bias))
		locator_warn(locator, ZONE_PROCESS, warning);
	return add_by_name(locator, &(struct location){.symbol = name, .kind = FRAME_KIND_INTERPRETED});
}

uint32_t runtime_frame_locate(struct locator *locator, struct traced_process *process, uint64_t first, uint64_t second)
{
	struct runtime *runtime = &process->runtime;
	uint64_t key = hash_mix(hash_mix(hash_mix(TAG_FRAME, process->space), first), second);
	const uint32_t *known = map_get(&locator->pairs, key);
	_cleanup_(naming_free) struct naming naming = {};

	if (known)
		return *known;
	/* The walker has used it, so it has started. */
	runtime->tried_ns = 0;
	if (!runtime_is_ready(runtime) || !runtime->type->name_frame ||
	    !runtime->type->name_frame(runtime, first, second, &naming))
		return add_unknown(locator, runtime);
	uint32_t id = add_by_name(locator, &naming.location);

	if (locator->pairs.count >= MAX_PAIRS)
		map_free(&locator->pairs);
	*(uint32_t *)map_put(&locator->pairs, key, NULL) = id;
	return id;
}
