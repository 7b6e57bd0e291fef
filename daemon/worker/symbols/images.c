#include "daemon/worker/symbols/images.h"

static void emit_image(struct tracees *tracees, const struct traced_image *image, enum event_type type, uint32_t tid)
{
	const struct elf_layout *layout = image->file->elf ? elf_file_layout(image->file->elf) : &(struct elf_layout){};
	struct entry entry = {
		ENTRY_OF(IMAGE_LOAD, .image = image->id, .low = image->low, .high = image->high,
			 .data_start = layout->data_size ? layout->data_start + image->bias : 0,
			 .data_size = layout->data_size,
			 .bss_start = layout->bss_size ? layout->bss_start + image->bias : 0,
			 .bss_size = layout->bss_size),
		.tid = tid,
		TEXT(image->file->path),
	};

	entry.type = type; /* all the types about images have the same arguments */
	slicer_emit(tracees->slicer, entry);
}

/* A file that has been closed and is mapped again keeps its image. */
static uint64_t image_key(const struct mapped_file *file)
{
	uint64_t key = hash_mix(0, file->stamp ?: file->id);

	for (const char *at = file->path; *at; at++)
		key = hash_mix(key, (uint8_t)*at);
	return key;
}

static uint32_t id_of(struct tracees *tracees, const struct mapped_file *file)
{
	uint32_t *id = map_put(&tracees->image_ids, image_key(file), NULL);
	const struct elf_layout *layout = file->elf ? elf_file_layout(file->elf) : &(struct elf_layout){};
	struct image image = {.path = file->path, .build_id = layout->build_id, .base = layout->low};

	if (!*id)
		*id = dictionary_add_image(tracees->dictionary, &image);
	return *id;
}

/* Code in a file that is no ELF file is a JIT compiler's, and no image. */
static bool describe(struct tracees *tracees, const struct record *record, struct traced_image *image)
{
	struct mapping mapping;
	const struct mapped_file *file = files_get_recorded(tracees->files, record, &mapping);
	_free_ __attribute__((unused)) char *path = mapping.path;

	*image = (struct traced_image){.low = mapping.start,
				       .high = mapping.end,
				       .bias = mapping.start - mapping.offset,
				       .code_start = mapping.start,
				       .file = file};
	if (file->fd >= 0) {
		if (!mapped_file_bias(file, &mapping, &image->bias))
			return false;
		image->low = elf_file_layout(file->elf)->low + image->bias;
		image->high = elf_file_layout(file->elf)->high + image->bias;
	}
	image->id = id_of(tracees, file);
	return true;
}

static void unload(struct tracees *tracees, struct traced_process *process, size_t index, uint32_t tid)
{
	emit_image(tracees, &process->images.items[index], EV_IMAGE_UNLOAD, tid);
	if (process->images.items[index].file == process->runtime.file)
		runtime_close(&process->runtime);
	mapped_file_release(process->images.items[index].file);
	vec_remove(&process->images, index);
	map_free(&process->named);
	process->space = ++tracees->last_space;
}

static int compare_images(const void *a, const void *b)
{
	return COMPARE(((const struct traced_image *)a)->low, ((const struct traced_image *)b)->low);
}

void images_map(struct tracees *tracees, const struct record *record)
{
	struct traced_process *process = tracees_process(tracees, record->pid);
	struct traced_image image;

	if (!process || !record_args(record)->map.start || !describe(tracees, record, &image))
		return;
	for (size_t i = process->images.count; i-- > 0;) {
		const struct traced_image *old = &process->images.items[i];

		if (old->file == image.file && old->bias == image.bias)
			return;
		if (old->low < image.high && image.low < old->high)
			unload(tracees, process, i, record->tid);
	}
	image.mapped_ns = record->time_ns;
	process->runs_go |= image.file->elf && elf_file_layout(image.file->elf)->is_go &&
			    elf_file_layout(image.file->elf)->is_program;
	mapped_file_hold(image.file);
	runtime_consider(&process->runtime, image.file, image.bias, (pid_t)process->pid);
	vec_push(&process->images, image);
	vec_sort(&process->images, compare_images);
	process->space = ++tracees->last_space;
	emit_image(tracees, &image, EV_IMAGE_LOAD, record->tid);
}

void images_unmap(struct tracees *tracees, const struct record *record)
{
	struct traced_process *process = tracees_process(tracees, record->pid);
	const union record_args *args = record_args(record);
	uint64_t start = args->unmap.start, end = args->unmap.end;
	uint64_t empty_ns = args->unmap.empty_ns;

	for (size_t i = process ? process->images.count : 0; i-- > 0;) {
		const struct traced_image *image = &process->images.items[i];

		if (image->code_start >= start && image->code_start < end && image->mapped_ns < empty_ns)
			unload(tracees, process, i, record->tid);
	}
}

void images_resync(struct tracees *tracees, const struct traced_process *process)
{
	VEC_FOREACH(image, &process->images)
		emit_image(tracees, image, EV_SYNC_IMAGE, process->pid);
}

struct map images_mapped_files(const struct tracees *tracees)
{
	struct map files = MAP_OF(const struct mapped_file *);

	MAP_FOREACH(struct traced_process *, process, &tracees->processes)
		VEC_FOREACH(image, &(*process)->images)
			*(const struct mapped_file **)map_put(&files, image->file->id, NULL) = image->file;
	return files;
}

void images_keep_only(struct tracees *tracees, const struct map *files)
{
	struct map old = TAKE(tracees->image_ids, MAP_OF(uint32_t));

	MAP_FOREACH(const struct mapped_file *, file, files) {
		uint64_t key = image_key(*file);
		uint32_t *id = map_get(&old, key);

		if (id && *id)
			*(uint32_t *)map_put(&tracees->image_ids, key, NULL) = TAKE(*id, 0);
	}
	MAP_FOREACH(uint32_t, id, &old)
		dictionary_forget_image(tracees->dictionary, *id);
	map_free(&old);
}

const struct traced_image *images_find(const struct traced_process *process, uint64_t address)
{
	size_t low = 0, high = process->images.count;

	while (low < high) {
		const struct traced_image *image = &process->images.items[(low + high) / 2];

		if (address < image->low)
			high = (low + high) / 2;
		else if (address >= image->high)
			low = (low + high) / 2 + 1;
		else
			return image;
	}
	return NULL;
}
