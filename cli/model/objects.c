/* Locks and other futexes by address, and what to call them: a symbol, else image+offset, else the address. */
#include <inttypes.h>

#include "cli/model/internal.h"

void model_name_objects(struct model *model, model_namer *namer, void *context)
{
	model->namer = namer;
	model->namer_context = context;
}

static void name_by_place(const struct model *model, const struct process_record *process, struct object *object)
{
	MAP_FOREACH(struct mapped_image, image, &process->images) {
		uint64_t offset = object->address - image->low;

		if (object->address < image->low || object->address >= image->end)
			continue;
		char *symbol = model->namer ? model->namer(model->namer_context, image->id, offset) : NULL;

		object->name = symbol ?: xasprintf("%s+0x%" PRIx64, image->name, offset);
		object->named = true;
		object->has_symbol = symbol != NULL;
		return;
	}
	object->name = xasprintf("0x%" PRIx64, object->address);
}

struct object_record *objects_find(const struct process_record *process, uint64_t address)
{
	struct object_record **known = map_get(&process->objects, address);

	return known ? *known : NULL;
}

struct object_record *objects_get(struct model *model, struct process_record *process, uint64_t address)
{
	struct object_record *known = objects_find(process, address);

	if (known)
		return known;
	struct object_record *record = xcalloc(1, sizeof(*record));

	record->object = (struct object){
		.index = model->objects.count,
		.process = &process->process,
		.address = address,
	};
	name_by_place(model, process, &record->object);
	vec_push(&model->objects, record);
	*(struct object_record **)map_put(&process->objects, address, NULL) = record;
	return record;
}

const struct object *model_object(struct model *model, const struct thread *thread, uint64_t address)
{
	return &objects_get(model, ((const struct thread_record *)thread)->process, address)->object;
}

/* What the threads have open on the one object is on the other from now on. */
static void merge(struct model *model, struct object_record *from, struct object_record *into)
{
	from->object.merged_into = &into->object;
	if (into->object.kind == LOCK_FUTEX)
		into->object.kind = from->object.kind;
	if (!into->owner)
		into->owner = from->owner;
	from->owner = NULL;
	VEC_FOREACH(each, &model->live) {
		struct task *task = *each;

		if (task->interval.object == &from->object)
			task->interval.object = &into->object;
		VEC_FOREACH(hold, &task->holds)
			if (hold->object == &from->object)
				hold->object = &into->object;
		if (task->waiting && task->wait.object == &from->object)
			waits_move(model, task, &into->object);
	}
}

void objects_share(struct model *model, struct task *task, const struct entry *entry)
{
	struct process_record *process = task->record->process;
	struct resource_record *resource = resources_find(model, entry->as.SHARED_FUTEX.resource);
	uint64_t address = entry->as.SHARED_FUTEX.address;
	struct object_record *own = objects_find(process, address);

	if (!resource || (own && own == resource->futex))
		return;
	/* Something else has been mapped at the address. */
	if (own && own->object.shared) {
		map_remove(&process->objects, address);
		own = NULL;
	}
	if (resource->futex) {
		if (own)
			merge(model, own, resource->futex);
		*(struct object_record **)map_put(&process->objects, address, NULL) = resource->futex;
		return;
	}
	resource->futex = objects_get(model, process, address);
	struct object *object = &resource->futex->object;

	object->shared = &resource->resource;
	if (object->has_symbol)
		return;
	free((char *)object->name);
	object->name = xstrdup(resource->resource.name);
	object->named = true;
}

static void remove_image(struct process_record *process, uint64_t low)
{
	struct mapped_image *image = map_get(&process->images, low);

	if (!image)
		return;
	free(image->name);
	map_remove(&process->images, low);
}

static void add_image(struct process_record *process, const struct entry *entry)
{
	_free_ char *path = xstrndup(entry->data[0].data, entry->data[0].size);
	const char *slash = strrchr(path, '/');

	*(struct mapped_image *)map_put(&process->images, entry->as.IMAGE_LOAD.low, NULL) = (struct mapped_image){
		.low = entry->as.IMAGE_LOAD.low,
		.end = MAX(entry->as.IMAGE_LOAD.high,
			   MAX(entry->as.IMAGE_LOAD.data_start + entry->as.IMAGE_LOAD.data_size,
			       entry->as.IMAGE_LOAD.bss_start + entry->as.IMAGE_LOAD.bss_size)),
		.name = xstrdup(slash ? slash + 1 : path),
		.id = entry->as.IMAGE_LOAD.image,
	};
}

void objects_add(struct model *model, struct process_record *process, const struct entry *entry)
{
	bool has_text = entry->data_count > 0 && entry->data[0].size > 0;

	if (entry->type != EV_OBJECT_NAME) {
		remove_image(process, entry->as.IMAGE_LOAD.low);
		if (entry->type != EV_IMAGE_UNLOAD && has_text)
			add_image(process, entry);
	} else if (has_text) {
		struct object *object = &objects_get(model, process, entry->as.OBJECT_NAME.address)->object;

		free((char *)object->name);
		object->name = xstrndup(entry->data[0].data, entry->data[0].size);
		object->named = object->has_symbol = true;
	}
}

void objects_inherit(struct process_record *child, const struct process_record *parent)
{
	MAP_FOREACH(struct mapped_image, image, &parent->images)
		*(struct mapped_image *)map_put(&child->images, image->low, NULL) =
			(struct mapped_image){image->low, image->end, xstrdup(image->name), image->id};
}

void objects_forget(struct process_record *process)
{
	MAP_FOREACH(struct mapped_image, image, &process->images)
		free(image->name);
	map_free(&process->images);
	map_free(&process->objects);
	map_free(&process->locks_by_chunk);
}
