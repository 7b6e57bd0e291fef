#include "daemon/worker/stream/futexes.h"

#include "daemon/worker/libc/describe.h"
#include "daemon/worker/symbols/images.h"

static const struct lock_library *library_of(struct futexes *futexes, const struct mapped_file *file, char **warning)
{
	bool added;

	futexes->libraries.value_size = sizeof(struct lock_library);
	struct lock_library *library = map_put(&futexes->libraries, file->id, &added);

	if (added && file->elf)
		lock_library_describe(file->elf, library);
	if (added && library->caveat)
		*warning = xasprintf("%s (%s)", library->caveat, file->path);
	return library;
}

static const struct traced_image *waiting_image(const struct traced_process *process, const struct record *record)
{
	const struct traced_image *first = process->images.items;

	/* A 32-bit program makes its syscalls in the vDSO, and its stacks end there. */
	if (process->images.count && first->file->elf && !elf_file_layout(first->file->elf)->is_64bit)
		return first;
	return record->frames ? images_find(process, record_frames(record)[0]) : NULL;
}

static struct wait_frames frames_in(const struct traced_image *image, const struct record *record)
{
	struct wait_frames frames = {.has_caller = record->frames > 1};

	for (; frames.count < MIN(record->frames, LIBC_WAIT_FRAMES); frames.count++) {
		uint64_t address = record_frames(record)[frames.count] - 1;

		if (address < image->low || address >= image->high)
			break;
		frames.addresses[frames.count] = address - image->bias;
	}
	return frames;
}

struct lock_identity futexes_identify(struct futexes *futexes, const struct traced_process *process,
				      const struct record *record, char **warning)
{
	const struct futex_wait *wait = &record_args(record)->futex;
	const struct traced_image *image = waiting_image(process, record);

	if (!image)
		return lock_identify(&(struct lock_library){}, &(struct wait_frames){}, wait);
	struct wait_frames frames = frames_in(image, record);

	return lock_identify(library_of(futexes, image->file, warning), &frames, wait);
}

void futexes_keep_only(struct futexes *futexes, const struct map *files)
{
	struct map old = TAKE(futexes->libraries, MAP_OF(struct lock_library));

	MAP_FOREACH(struct lock_library, library, &old) {
		if (map_get(files, map_key(library)))
			*(struct lock_library *)map_put(&futexes->libraries, map_key(library), NULL) = *library;
		else
			lock_library_free(library);
	}
	map_free(&old);
}

void futexes_free(struct futexes *futexes)
{
	MAP_FOREACH(struct lock_library, library, &futexes->libraries)
		lock_library_free(library);
	map_free(&futexes->libraries);
}
