#include "daemon/worker/symbols/locations.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/elf/code.h"
#include "daemon/worker/libc/libc.h"
#include "daemon/worker/symbols/images.h"
#include "daemon/worker/symbols/runtime_frames.h"
#include "daemon/worker/symbols/symbol_sources.h"

#define DICTIONARY_BYTES (16 * MIB)
#define OUTERMOST_FRAMES 24
#define MAX_TRACES (1 << 17)
#define MAX_NAMED_OBJECTS (1 << 16)
#define PERF_MAP_PERIOD_NS (200 * NS_PER_MS)

struct trace {
	uint32_t location, stack;
	bool in_allocator;
};

void locator_init(struct locator *locator, struct tracees *tracees, struct kernel *kernel, struct preamble *preamble)
{
	*locator = (struct locator){.tracees = tracees,
				    .preamble = preamble,
				    .locations = MAP_OF(uint32_t),
				    .pairs = MAP_OF(uint32_t),
				    .traces = MAP_OF(struct trace)};
	kernel_frames_init(&locator->kernel_frames, kernel, tracees->dictionary);
}

void locator_free(struct locator *locator)
{
	map_free(&locator->locations);
	map_free(&locator->pairs);
	map_free(&locator->traces);
	kernel_frames_free(&locator->kernel_frames);
}

static void open_perf_map(struct traced_process *process)
{
	_close_ int dir_fd = proc_open(process->pid, NULL);
	_close_ int root_fd = dir_fd < 0 ? -1 : openat(dir_fd, "root", O_PATH | O_CLOEXEC);
	struct stat status;

	if (root_fd < 0 || fstat(dir_fd, &status) < 0)
		return;
	process->perf_map_fd = perf_map_open(root_fd, (int)process->ns_pid, status.st_uid);
	if (process->perf_map_fd >= 0)
		process->perf_map = perf_map_new();
}

static void update_perf_map(struct tracees *tracees, struct traced_process *process)
{
	uint64_t now_ns = tracees->slicer->now_ns + PERF_MAP_PERIOD_NS;

	if (now_ns - process->perf_map_ns < PERF_MAP_PERIOD_NS)
		return;
	process->perf_map_ns = now_ns;
	if (!process->perf_map)
		open_perf_map(process);
	if (process->perf_map && perf_map_update(process->perf_map, process->perf_map_fd) > 0)
		process->space = ++tracees->last_space;
}

void locator_tick(struct locator *locator)
{
	MAP_FOREACH(struct traced_process *, process, &locator->tracees->processes)
		if ((*process)->perf_map_ns)
			update_perf_map(locator->tracees, *process);
}

/* Generated code is replaced as the program runs, so its location is known by its name as well as its address. */
static uint32_t generated_location(struct locator *locator, struct traced_process *process, uint64_t address,
				   bool is_return)
{
	if (process)
		update_perf_map(locator->tracees, process);
	struct code_origin origin = {.perf_map = process ? process->perf_map : NULL};
	struct location unnamed = {.is_return = is_return, .offset = address};
	_cleanup_(naming_free) struct naming naming = symbol_sources_ask(origin, &unnamed);
	uint64_t key = hash_text(hash_mix(is_return, address), naming.location.symbol ?: "");
	uint32_t *id = map_put(&locator->locations, key, NULL);

	if (!*id)
		*id = dictionary_add_location(locator->tracees->dictionary, &naming.location);
	return *id;
}

static uint32_t location_of(struct locator *locator, struct traced_process *process, uint64_t address, bool is_return)
{
	const struct traced_image *image = process ? images_find(process, address - is_return) : NULL;

	if (!image)
		return generated_location(locator, process, address, is_return);
	struct location unnamed = {.image = image->id, .is_return = is_return, .offset = address - image->bias};
	uint32_t *id =
		map_put(&locator->locations, hash_mix(hash_mix(image->id, 0), unnamed.offset << 1 | is_return), NULL);

	if (*id)
		return *id;
	_cleanup_(naming_free) struct naming naming =
		symbol_sources_ask((struct code_origin){.elf = image->file->elf}, &unnamed);

	*id = dictionary_add_location(locator->tracees->dictionary, &naming.location);
	slicer_ask_lines(locator->tracees->slicer, image->file, *id);
	return *id;
}

/* To look for a name takes long in a large program, so each image is asked once. */
static bool has_allocator(struct locator *locator, const struct traced_image *image)
{
	bool added;
	struct trace *known = map_put(&locator->traces, hash_mix(hash_mix(UINT64_MAX - 2, 0), image->id), &added);

	if (added)
		known->in_allocator = libc_has_allocator(image->file->elf);
	return known->in_allocator;
}

/* The answer is kept by the place in the file, since each new process has the same ones at other addresses. */
static bool is_in_allocator(struct locator *locator, const struct traced_process *process, uint64_t address)
{
	const struct traced_image *image = images_find(process, address);
	bool added;

	if (!image || !image->file->elf || !has_allocator(locator, image))
		return false;
	uint64_t key = hash_mix(hash_mix(UINT64_MAX - 1, image->id), address - image->bias);
	struct trace *known = map_put(&locator->traces, key, &added);

	if (added)
		known->in_allocator = libc_is_in_allocator(image->file->elf, address - image->bias);
	return known->in_allocator;
}

static uint32_t left_out_location(struct locator *locator)
{
	uint32_t *id = map_put(&locator->locations, RECORD_FRAMES_LEFT_OUT, NULL);

	if (!*id)
		*id = dictionary_add_location(locator->tracees->dictionary,
					      &(struct location){.symbol = FRAME_LEFT_OUT});
	return *id;
}

/* Of a stack that is too deep for a capture the middle is left out, since the outermost frames say what it is all for.
 * That moves them in `frames`. */
static uint32_t add_stack(struct locator *locator, uint32_t *frames, uint32_t depth, bool is_incomplete)
{
	if (depth > STACK_MAX_FRAMES) {
		uint32_t mark = left_out_location(locator), kept = 0;

		while (kept < OUTERMOST_FRAMES && frames[depth - kept - 1] != mark)
			kept++;
		uint32_t cut = 0;

		while (cut < STACK_MAX_FRAMES - kept - 1 && frames[cut] != mark)
			cut++;
		frames[cut] = mark;
		memmove(frames + cut + 1, frames + depth - kept, kept * sizeof(*frames));
		depth = cut + 1 + kept;
	}
	return dictionary_add_stack(locator->tracees->dictionary,
				    &(struct stack){.frames = frames, .depth = depth, .incomplete = is_incomplete});
}

/* Returns the number of locations, which is at most `count`. */
static uint32_t locate_all(struct locator *locator, struct traced_process *process, const uint64_t *words,
			   unsigned count, bool is_at_ip, uint32_t *frames)
{
	uint32_t depth = 0;

	for (unsigned i = 0; i < count; i++) {
		if (words[i] == RECORD_FRAMES_LEFT_OUT)
			frames[depth++] = left_out_location(locator);
		else if (!word_begins_pair(words[i]))
			frames[depth++] = location_of(locator, process, words[i], i || !is_at_ip);
		else if (++i < count && process && TAG_OF(words[i - 1]) == TAG_FRAME)
			frames[depth++] = runtime_frame_locate(locator, process, UNTAGGED(words[i - 1]), words[i]);
	}
	return depth;
}

uint32_t locator_add_stack(struct locator *locator, struct traced_process *process, const uint64_t *words,
			   unsigned count, bool is_incomplete)
{
	uint32_t frames[RECORD_MAX_FRAMES];
	uint32_t depth = locate_all(locator, process, words, MIN(count, ARRAY_SIZE(frames)), false, frames);

	return add_stack(locator, frames, depth, is_incomplete || count > ARRAY_SIZE(frames));
}

uint32_t locator_add_location(struct locator *locator, struct traced_process *process, uint64_t return_address)
{
	return location_of(locator, process, return_address, true);
}

static struct trace resolve(struct locator *locator, struct traced_process *process, const struct record *record)
{
	uint32_t frames[RECORD_MAX_FRAMES] = {};
	uint32_t depth = locate_all(locator, process, record_frames(record), record->frames,
				    record->marks & RECORD_AT_IP, frames);

	if (!(record->marks & RECORD_STACK))
		return (struct trace){.location = frames[0]};
	/* A walk from a syscall or an interrupt has no call site. */
	return (struct trace){
		.location = (record->marks & (RECORD_AT_IP | RECORD_ABOUT_IP)) == RECORD_AT_IP ? 0 : frames[0],
		.stack = add_stack(locator, frames, depth, record->marks & RECORD_INCOMPLETE)};
}

/* The stack that has the record's kernel frames above those of `user_id`. */
static uint32_t add_kernel_frames(struct locator *locator, const struct record *record, uint32_t user_id)
{
	const struct stack *user = dictionary_stack(locator->tracees->dictionary, user_id);
	struct bytes data = record_data(record);
	uint32_t frames[2 * STACK_MAX_FRAMES];
	uint32_t depth = kernel_frames_locate(&locator->kernel_frames, (const uint64_t *)data.data,
					      MIN(data.size / sizeof(uint64_t), STACK_MAX_FRAMES), frames);

	for (uint32_t i = 0; user && i < user->depth; i++)
		frames[depth++] = user->frames[i];
	return add_stack(locator, frames, depth, user && user->incomplete);
}

bool locator_fill(struct locator *locator, struct traced_process *process, const struct record *record,
		  struct entry *entry)
{
	const uint64_t *frames = record_frames(record);
	uint64_t marks = record->marks & (RECORD_STACK | RECORD_INCOMPLETE | RECORD_AT_IP | RECORD_ABOUT_IP);
	/* Two chains, which the processor works on side by side. */
	uint64_t even = hash_mix(marks << 56, process ? process->space : 0), odd = record->frames;
	unsigned i = 0;

	for (; i + 1 < record->frames; i += 2) {
		even = hash_mix(even, frames[i]);
		odd = hash_mix(odd, frames[i + 1]);
	}
	uint64_t key = hash_mix(hash_mix(even, i < record->frames ? frames[i] : 0), odd);
	struct trace *trace = map_get(&locator->traces, key);

	if (!trace) {
		if (locator->traces.count >= MAX_TRACES)
			map_free(&locator->traces);
		bool in_allocator = process && record->frames && is_in_allocator(locator, process, frames[0]);

		trace = map_put(&locator->traces, key, NULL);
		*trace = resolve(locator, process, record);
		trace->in_allocator = in_allocator;
	}
	entry->location = trace->location;
	entry->stack = trace->stack;
	if ((record->marks & RECORD_DATA_MASK) == RECORD_KERNEL_FRAMES)
		entry->stack = add_kernel_frames(locator, record, trace->stack);
	return !trace->in_allocator;
}

/* The location of the function of `library` that the call before `caller` went to. 0 if that is not known, or if
 * `inner` is in it. */
static uint32_t find_called(struct locator *locator, struct traced_process *process, const struct traced_image *library,
			    uint64_t inner, uint64_t caller)
{
	const struct traced_image *image = images_find(process, caller - 1);
	struct elf_symbol called;
	uint64_t slot;

	if (!image || !image->file->elf ||
	    !instruction_before_calls_import(image->file->elf, caller - image->bias, &slot))
		return 0;
	_free_ char *name = elf_file_import_name(image->file->elf, slot);

	if (!name || !elf_file_lookup(library->file->elf, name, &called) || called.is_ifunc)
		return 0;
	if (inner - 1 - library->bias - called.address < called.size)
		return 0;
	return location_of(locator, process, called.address + library->bias, false);
}

static uint32_t add_called(struct locator *locator, struct traced_process *process, const struct record *record,
			   uint32_t id)
{
	const uint64_t *words = record_frames(record);
	const struct stack *old = dictionary_stack(locator->tracees->dictionary, id);
	const struct traced_image *library = record->frames ? images_find(process, words[0]) : NULL;
	uint32_t frames[STACK_MAX_FRAMES], inside = 1;

	if (!old || old->depth != record->frames || old->depth >= ARRAY_SIZE(frames) || !library || !library->file->elf)
		return id;
	while (inside < old->depth && images_find(process, words[inside] - 1) == library)
		inside++;
	if (inside == old->depth)
		return id;
	frames[inside] = find_called(locator, process, library, words[inside - 1], words[inside]);
	if (!frames[inside])
		return id;
	memcpy(frames, old->frames, inside * sizeof(*frames));
	memcpy(frames + inside + 1, old->frames + inside, (old->depth - inside) * sizeof(*frames));
	return dictionary_add_stack(
		locator->tracees->dictionary,
		&(struct stack){.frames = frames, .depth = old->depth + 1, .incomplete = old->incomplete});
}

uint32_t locator_add_called_function(struct locator *locator, struct traced_process *process,
				     const struct record *record, uint32_t stack)
{
	uint64_t key = hash_mix(UINT64_MAX, stack);
	const struct trace *known = map_get(&locator->traces, key);

	if (known)
		return known->stack;
	uint32_t fuller = add_called(locator, process, record, stack);

	*(struct trace *)map_put(&locator->traces, key, NULL) = (struct trace){.stack = fuller};
	return fuller;
}

static void emit_name(struct locator *locator, const struct traced_thread *thread, uint64_t address, const char *name)
{
	slicer_emit(locator->tracees->slicer,
		    (struct entry){ENTRY_OF(OBJECT_NAME, .address = address), .tid = thread->tid, TEXT(name)});
}

void locator_name_object(struct locator *locator, struct traced_thread *thread, uint64_t address, const char *name)
{
	bool added = false;

	if (thread->process->named.count < MAX_NAMED_OBJECTS)
		map_put(&thread->process->named, address, &added);
	if (added)
		emit_name(locator, thread, address, name);
}

char *locator_variable_name(const struct traced_process *process, uint64_t address)
{
	const struct traced_image *image = images_find(process, address);
	struct elf_symbol symbol;

	if (!image || !image->file->elf || !elf_file_symbol_at(image->file->elf, address - image->bias, &symbol) ||
	    symbol.is_function)
		return NULL;
	uint64_t offset = address - image->bias - symbol.address;
	_free_ char *name = symbol_stored_name(symbol.name);

	return offset ? xasprintf("%s+0x%" PRIx64, name, offset) : TAKE_PTR(name);
}

void locator_emit_object(struct locator *locator, struct traced_thread *thread, uint64_t address)
{
	struct traced_process *process = thread->process;
	const struct traced_image *image = map_get(&process->named, address) ? NULL : images_find(process, address);

	if (!image || !image->file->elf || process->named.count >= MAX_NAMED_OBJECTS)
		return;
	map_put(&process->named, address, NULL);
	_free_ char *name = locator_variable_name(process, address);

	if (name)
		emit_name(locator, thread, address, name);
}

/* Not through the inbox: a short capture could end before the warning came round. */
void locator_warn(struct locator *locator, enum zone zone, const char *text)
{
	struct entry note = {ENTRY_OF(NOTE, .kind = NOTE_WARNING, .zone = zone), TEXT(text)};

	if (preamble_add(locator->preamble, &note))
		slicer_emit(locator->tracees->slicer, note);
}

bool locator_is_full(const struct locator *locator)
{
	return dictionary_bytes(locator->tracees->dictionary) > DICTIONARY_BYTES;
}

static void copy_stack(struct dictionary *to, const struct dictionary *from, uint32_t id)
{
	const struct stack *stack = dictionary_stack(from, id);

	if (!stack)
		return;
	for (uint32_t i = 0; i < stack->depth; i++)
		dictionary_define_location(to, stack->frames[i], dictionary_location(from, stack->frames[i]));
	dictionary_define_stack(to, id, stack);
}

static void copy_blocked_stacks(const struct tracees *tracees, struct dictionary *to, const struct dictionary *from)
{
	MAP_FOREACH(struct traced_thread *, thread, &tracees->threads) {
		copy_stack(to, from, (*thread)->stack);
		copy_stack(to, from, (*thread)->wait.stack);
	}
}

void locator_forget(struct locator *locator)
{
	_cleanup_(dictionary_freep) struct dictionary *kept = dictionary_new();
	struct tracees *tracees = locator->tracees;

	copy_blocked_stacks(tracees, kept, tracees->dictionary);
	dictionary_forget(tracees->dictionary);
	copy_blocked_stacks(tracees, tracees->dictionary, kept);
	locator_free(locator);
}
