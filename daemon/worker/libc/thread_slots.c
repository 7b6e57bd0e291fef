#include "daemon/worker/libc/thread_slots.h"

#define KEYS 32

static const struct {
	struct thread_slot first;
	uint32_t stride;
} tables[] = {
	{{.offset = 0x318}, 16},     /* glibc */
	{{.table_pointer = 128}, 8}, /* musl 1.2 */
};

bool thread_slot_find(word_reader *read, const void *context, uint64_t descriptor, uint64_t value,
		      struct thread_slot *slot)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		*slot = tables[i].first;
		uint64_t table = slot->table_pointer ? read(context, descriptor + slot->table_pointer) : descriptor;

		for (unsigned key = 0; table && key < KEYS; key++, slot->offset += tables[i].stride)
			if (read(context, table + slot->offset) == value)
				return true;
	}
	return false;
}
