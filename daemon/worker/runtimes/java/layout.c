/* Works out what the stack walker needs: where the code is, and how to get from a thread to the lock it waits for. */
#include "daemon/worker/libc/thread_slots.h"
#include "daemon/worker/runtimes/java/java.h"

#define MOST_SHIFT 16
#define COMPACT_CLASS_SHIFT 42
#define MOST_FIRST_CLASSES 64
#define MARK_BYTES 8

static uint64_t word_at(const void *runtime, uint64_t address)
{
	return runtime_read_word(runtime, address);
}

static uint32_t int_at(const struct runtime *runtime, uint64_t address)
{
	return java_read(runtime, address, sizeof(uint32_t));
}

static bool find_code(const struct runtime *runtime, const struct java_offsets *at, struct java_layout *layout)
{
	uint64_t array = word_at(runtime, at->code_heaps), heaps = word_at(runtime, array + at->array_items);
	uint64_t interpreter = word_at(runtime, at->interpreter);
	uint32_t count = int_at(runtime, array + at->array_count);

	for (uint32_t i = 0; i < MIN(count, JAVA_CODE_HEAPS); i++) {
		uint64_t heap = word_at(runtime, heaps + i * sizeof(uint64_t));
		struct java_code_heap *code = &layout->code[i];

		code->start = word_at(runtime, heap + at->heap_memory + at->space_low);
		code->bytes = word_at(runtime, heap + at->heap_memory + at->space_high) - code->start;
		code->segment_map = word_at(runtime, heap + at->heap_segment_map + at->space_low);
		layout->segment_shift = int_at(runtime, heap + at->heap_segment_shift);
	}
	layout->code_start = word_at(runtime, at->code_low);
	layout->code_bytes = word_at(runtime, at->code_high) - layout->code_start;
	layout->interpreter_start = word_at(runtime, interpreter + at->queue_start);
	layout->interpreter_bytes = int_at(runtime, interpreter + at->queue_bytes);
	layout->call_stub = word_at(runtime, at->call_stub);
	return count > 0 && count <= JAVA_CODE_HEAPS && layout->segment_shift <= MOST_SHIFT &&
	       layout->interpreter_start - layout->code_start < layout->code_bytes &&
	       layout->call_stub - layout->code_start < layout->code_bytes;
}

static bool copy_offsets(const struct java *java, struct java_layout *layout)
{
	const struct java_offsets *at = &java->at;
	const uint64_t in_blob = JAVA_BLOB_BYTES - sizeof(uint32_t);
	const struct {
		__u16 *to;
		uint64_t value, most;
	} offsets[] = {
		{&layout->blob_header_bytes, at->blob_header_bytes, in_blob},
		{&layout->blob_frame_words, at->blob_frame_words, in_blob},
		{&layout->blob_prologue_bytes, at->blob_prologue_bytes, in_blob},
		{&layout->blob_code, at->blob_code, in_blob},
		{&layout->nmethod_deopt[0], at->nmethod_deopt, in_blob},
		{&layout->nmethod_deopt[1], at->nmethod_handle_deopt, in_blob},
		{&layout->block_bytes, at->block_bytes, UINT16_MAX},
		{&layout->nmethod_bytes, at->nmethod_bytes, UINT16_MAX},
		{&layout->nmethod_entry, at->nmethod_entry, UINT16_MAX},
		{&layout->nmethod_id, at->nmethod_id, UINT16_MAX},
		{&layout->nmethod_saved_ip, at->nmethod_saved_ip, UINT16_MAX},
		{&layout->thread_object, at->thread_object, UINT16_MAX},
		{&layout->thread_monitor, at->thread_monitor, UINT16_MAX},
		{&layout->thread_last_sp, at->thread_anchor + at->anchor_sp, UINT16_MAX},
		{&layout->thread_last_ip, at->thread_anchor + at->anchor_ip, UINT16_MAX},
		{&layout->thread_last_fp, at->thread_anchor + at->anchor_fp, UINT16_MAX},
		{&layout->monitor_object, at->monitor_object, UINT16_MAX},
		{&layout->monitor_owner, at->monitor_owner, UINT16_MAX},
	};

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		if (offsets[i].value > offsets[i].most)
			return false;
		*offsets[i].to = offsets[i].value;
	}
	layout->blob_has_addresses = !at->blob_mutable;
	return true;
}

/* The one field of AbstractOwnableSynchronizer comes right after an object's header. The class may not be loaded yet.
 */
static uint32_t first_reference_at(const struct java_flags *flags)
{
	if (flags->compact_headers)
		return MARK_BYTES;
	return MARK_BYTES + (flags->narrow_classes && flags->narrow_objects ? sizeof(uint32_t) : sizeof(uint64_t));
}

static bool find_heap(const struct runtime *runtime, struct java *java)
{
	const struct java_flags *flags = &java->flags;
	struct java_layout *layout = &java->layout;
	uint64_t thread_class = word_at(runtime, java->at.thread_class);

	layout->heap = (struct java_heap){
		.base = word_at(runtime, java->at.object_base),
		.shift = int_at(runtime, java->at.object_shift),
		.is_narrow = flags->narrow_objects,
		.is_colored = flags->z && (flags->generational_z || java->version >= 25),
		.has_handles = java->version >= 17,
		.class_at = flags->compact_headers ? 0 : java->at.object_class,
		.class_shift = flags->compact_headers ? COMPACT_CLASS_SHIFT : 0,
		.class_mask = flags->narrow_classes ? UINT32_MAX : UINT64_MAX,
	};
	if (flags->narrow_classes) {
		java->class_base = word_at(runtime, java->at.class_base);
		java->class_shift = int_at(runtime, java->at.class_shift);
	}
	layout->field_java_thread = java_field_offset(runtime, thread_class, "eetop");
	layout->field_blocker = java_field_offset(runtime, thread_class, "parkBlocker");
	layout->field_owner = first_reference_at(flags);
	return layout->heap.shift <= MOST_SHIFT && java->class_shift <= MOST_SHIFT && layout->field_java_thread &&
	       layout->field_blocker;
}

/* One of the classes that the JVM loads as it starts, or 0. */
static uint64_t find_class(const struct runtime *runtime, const char *name)
{
	for (size_t i = 0; i < MOST_FIRST_CLASSES; i++) {
		uint64_t class = word_at(runtime, java_of(runtime)->at.first_classes + i * sizeof(uint64_t));
		_free_ char *text = java_class_name(runtime, class);

		if (text && streq(text, name))
			return class;
	}
	return 0;
}

/* Without all of these, a virtual thread's stack is incomplete where its frames are in the heap. */
static void find_chunks(const struct runtime *runtime, struct java *java)
{
	struct java_layout *layout = &java->layout;
	uint64_t chunk = find_class(runtime, "jdk.internal.vm.StackChunk");
	uint32_t bottom = java_field_offset(runtime, chunk, "bottom");

	layout->field_continuation = java_field_offset(runtime, word_at(runtime, java->at.thread_class), "cont");
	layout->field_chunk = java_field_offset(runtime, find_class(runtime, "jdk.internal.vm.Continuation"), "tail");
	layout->field_chunk_parent = java_field_offset(runtime, chunk, "parent");
	layout->field_chunk_sp = java_field_offset(runtime, chunk, "sp");
	layout->field_chunk_end = bottom ?: java_field_offset(runtime, chunk, "size");
	layout->field_chunk_arguments = java_field_offset(runtime, chunk, "argsize");
	if (layout->field_continuation && layout->field_chunk && layout->field_chunk_parent && layout->field_chunk_sp &&
	    layout->field_chunk_end && !bottom != !layout->field_chunk_arguments)
		layout->chunk_bytes = int_at(runtime, chunk + java->at.class_object_bytes) & ~(sizeof(uint64_t) - 1);
}

/* Each thread keeps its JavaThread under a pthread key. */
static bool find_thread_slot(struct runtime *runtime, struct java *java)
{
	struct thread_slot slot;

	java_list_threads(runtime);
	VEC_FOREACH(thread, &java->threads) {
		uint64_t handle = java_thread_handle(runtime, thread->address);

		if (handle && thread_slot_find(word_at, runtime, handle, thread->address, &slot)) {
			java->layout.slots_pointer = slot.table_pointer;
			java->layout.thread_slot = slot.offset;
			return true;
		}
	}
	return false;
}

int java_find_layout(struct runtime *runtime, struct error *why)
{
	struct java *java = java_of(runtime);

	if (!copy_offsets(java, &java->layout) || !find_code(runtime, &java->at, &java->layout))
		return error_set(why, ENOTSUP, "its code cache is not laid out as in HotSpot %u", java->version);
	if (!find_heap(runtime, java))
		return error_set(why, ENOTSUP, "its objects are not laid out as in HotSpot %u", java->version);
	if (!find_thread_slot(runtime, java))
		return error_set(why, EAGAIN, "its threads are not laid out as in HotSpot %u", java->version);
	if (java->at.first_classes)
		find_chunks(runtime, java);
	return 0;
}
