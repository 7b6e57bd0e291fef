#include "cli/foreign/rtems_names.h"

static void append(struct rtems_name *name, uint64_t chunk, bool highest_first)
{
	size_t length = strlen(name->text);

	for (int i = 0; i < 8 && length < sizeof(name->text) - 1; i++) {
		name->text[length] = (char)(chunk >> 8 * (highest_first ? 7 - i : i));
		length += name->text[length] != '\0';
	}
}

static bool spells_idle(uint64_t chunk, bool highest_first)
{
	struct rtems_name name = {};

	append(&name, chunk, highest_first);
	return starts_with(name.text, "IDLE");
}

/* The order of a chunk's characters was reversed within version 5. An idle thread's name tells which it is. */
static bool packs_highest_first(const struct rtems_recording *recording)
{
	bool has_names = false;

	if (recording->version > 5)
		return false;
	for (size_t i = 0; i < recording->items.count; i++) {
		const struct rtems_item *item = &recording->items.items[i];

		if (item->kind != REC_THREAD_NAME)
			continue;
		if (spells_idle(item->data, true) || spells_idle(item->data, false))
			return spells_idle(item->data, true);
		has_names = true;
	}
	if (has_names)
		import_warn(recording->import, "thread names may read backwards: the imported file names no idle "
					       "thread, which would show their packing");
	return false;
}

struct map rtems_names(const struct rtems_recording *recording)
{
	_free_ const struct rtems_item **owners = xcalloc(RTEMS_CPU_LIMIT, sizeof(void *));
	bool highest_first = packs_highest_first(recording);
	struct map names = MAP_OF(struct rtems_name);

	for (size_t i = 0; i < recording->items.count; i++) {
		const struct rtems_item *item = &recording->items.items[i];

		if (item->kind == REC_THREAD_ID || item->kind == REC_THREAD_CREATE)
			owners[item->cpu] = item;
		else if (item->kind == REC_PER_CPU_OVERFLOW)
			owners[item->cpu] = NULL;
		else if (item->kind == REC_THREAD_NAME && owners[item->cpu])
			append(map_put(&names, owners[item->cpu]->place, NULL), item->data, highest_first);
	}
	return names;
}
