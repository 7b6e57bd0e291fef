#include "daemon/worker/stream/watched.h"

#include "daemon/worker/symbols/images.h"

struct access watched_access(watched_cache *cache, const struct traced_process *process, uint64_t stop)
{
	const struct traced_image *image = images_find(process, stop);
	const struct access unknown = {.address = stop, .writes = true};
	bool is_new;

	if (!image || !image->file->elf)
		return unknown;
	struct access *known = map_put(cache, hash_mix(hash_mix(image->file->id, 0), stop - image->bias), &is_new);

	if (is_new)
		access_before(image->file->elf, stop - image->bias, known);
	struct access access = *known;

	access.address += image->bias;
	return access.opcode ? access : unknown;
}
