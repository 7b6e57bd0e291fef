/* Locks and other futexes by address, and what to call them: a symbol, else image+offset, else the address. */
#include <inttypes.h>

#include "cli/model/internal.h"

#define PAGE_OBJECTS 256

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

		object->label = symbol ?: xasprintf("%s+0x%" PRIx64, image->name, offset);
		object->named = true;
		object->has_symbol = symbol != NULL;
		return;
	}
}

char *object_name_copy(const struct object *object)
{
	return object->label ? xstrdup(object->label) : xasprintf("0x%" PRIx64, object->address);
}

const char *object_name(const struct object *object)
{
	if (!object->label)
		((struct object *)object)->label = object_name_copy(object);
	return object->label;
}

static struct object_record *record_at(const struct model *model, size_t index)
{
	return &model->object_pages.items[index / PAGE_OBJECTS][index % PAGE_OBJECTS];
}

const struct object *model_object_at(const struct model *model, size_t index)
{
	return &record_at(model, index)->object;
}

struct object_record *objects_find(const struct model *model, const struct process_record *process, uint64_t address)
{
	uint32_t id = id_map_get(&process->objects, address);

	return id ? record_at(model, id - 1) : NULL;
}

static struct object_record *add_object(struct model *model, struct process_record *process, uint64_t address)
{
	if (model->object_count % PAGE_OBJECTS == 0)
		vec_push(&model->object_pages, xcalloc(PAGE_OBJECTS, sizeof(struct object_record)));
	struct object_record *record = record_at(model, model->object_count);

	record->object = (struct object){
		.index = model->object_count++,
		.process = &process->process,
		.address = address,
	};
	name_by_place(model, process, &record->object);
	id_map_set(&process->objects, address, record->object.index + 1);
	return record;
}

struct object_record *objects_get(struct model *model, struct process_record *process, uint64_t address)
{
	return objects_find(model, process, address) ?: add_object(model, process, address);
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
	struct object_record *own = objects_find(model, process, address);

	if (!resource || (own && own == resource->futex))
		return;
	/* Something else has been mapped at the address. */
	if (own && own->object.shared)
		own = NULL;
	if (resource->futex) {
		if (own)
			merge(model, own, resource->futex);
		id_map_set(&process->objects, address, resource->futex->object.index + 1);
		return;
	}
	resource->futex = own ?: add_object(model, process, address);
	struct object *object = &resource->futex->object;

	object->shared = &resource->resource;
	if (object->has_symbol)
		return;
	free(object->label);
	object->label = xstrdup(resource->resource.name);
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

		free(object->label);
		object->label = xstrndup(entry->data[0].data, entry->data[0].size);
		object->named = object->has_symbol = true;
	}
}

void objects_inherit(struct process_record *child, const struct process_record *parent)
{
	MAP_FOREACH(struct mapped_image, image, &parent->images)
		*(struct mapped_image *)map_put(&child->images, image->low, NULL) = (struct mapped_image){
			.low = image->low, .end = image->end, .name = xstrdup(image->name), .id = image->id};
}

void objects_forget(struct process_record *process)
{
	MAP_FOREACH(struct mapped_image, image, &process->images)
		free(image->name);
	map_free(&process->images);
	id_map_free(&process->objects);
	map_free(&process->locks_by_chunk);
}

void objects_free(struct model *model)
{
	for (size_t i = 0; i < model->object_count; i++)
		free(record_at(model, i)->object.label);
	VEC_FOREACH(page, &model->object_pages)
		free(*page);
	vec_free(&model->object_pages);
}
