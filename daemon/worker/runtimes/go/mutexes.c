/* A sync.Mutex does not know its owner. But the code shows which calls lie between a Lock and its Unlock, and how it
 * got the mutex's address. So a goroutine probably holds a mutex if one of its frames is in such a critical section,
 * and that address, worked out from the frame's variables, is the mutex's. */
#include "daemon/worker/runtimes/go/go.h"
#include "lib/elf/bisect.h"

#define MAX_INLINED 16
#define MAX_SECTIONS 3 /* around one call */
#define MAX_KNOWN_ADDRESSES (1 << 16)
#define MAX_LOCKS_IN_FUNCTION 32
#define MAX_MOVES 32 /* between the parts of an inlined method */
/* A function keeps the arguments that came in registers in its caller's frame. */
#define ARGUMENT_BYTES 72
#define SEARCHED_WORDS 256
#define MAX_POINTERS_FOLLOWED 16

/* From the start of the mutex. */
#define MUTEX_SEMAPHORE 4
#define WRITERS_SEMAPHORE 8
#define READERS_SEMAPHORE 12
#define READER_COUNT 16

enum action {
	ACTION_NONE,
	ACTION_LOCKS,
	ACTION_UNLOCKS,
};

/* An inlined method is an atomic instruction, and a branch around the call of a slow path. */
static const struct method {
	const char *name;
	enum action action;
	bool is_slow_path; /* the action is that of the atomic instruction before it */
	uint8_t word;      /* that this instruction changes */
	uint8_t semaphore; /* that a goroutine parks on in the method, or 0 */
} methods[] = {
	{.name = "sync.(*Mutex).Lock", .action = ACTION_LOCKS},
	{.name = "sync.(*RWMutex).Lock", .action = ACTION_LOCKS, .semaphore = WRITERS_SEMAPHORE},
	{.name = "sync.(*RWMutex).RLock", .action = ACTION_LOCKS, .semaphore = READERS_SEMAPHORE},
	{.name = "sync.(*Mutex).Unlock", .action = ACTION_UNLOCKS},
	{.name = "sync.(*RWMutex).Unlock", .action = ACTION_UNLOCKS},
	{.name = "sync.(*RWMutex).RUnlock", .action = ACTION_UNLOCKS},
	{.name = "sync.(*Mutex).lockSlow", .action = ACTION_LOCKS, .is_slow_path = true, .semaphore = MUTEX_SEMAPHORE},
	{.name = "sync.(*Mutex).unlockSlow", .action = ACTION_UNLOCKS, .is_slow_path = true},
	{.name = "sync.(*RWMutex).rUnlockSlow", .action = ACTION_UNLOCKS, .is_slow_path = true},
	{.name = "sync.runtime_SemacquireMutex", .action = ACTION_LOCKS, .is_slow_path = true, .word = READER_COUNT},
	{.name = "sync.runtime_SemacquireRWMutexR", .action = ACTION_LOCKS, .is_slow_path = true, .word = READER_COUNT},
};

/* What the code says of a return address. */
struct sections {
	const struct method *method; /* that it is in, or NULL */
	bool is_plumbing;            /* in package sync or the runtime, which hold no lock of the program's */
	bool lets_go;                /* Cond.Wait has unlocked what its callers locked */
	bool is_decoded;
	uint8_t count;
	struct go_operand mutexes[MAX_SECTIONS];
};

/* From Go 1.24 on, most of the mutex is in internal/sync. */
static const char *without_internal(const char *name)
{
	return starts_with(name, "internal/") ? name + strlen("internal/") : name;
}

static const struct method *method_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (streq(methods[i].name, without_internal(name)))
			return &methods[i];
	return NULL;
}

static const struct method *method_at(const struct go_table *table, const struct go_function *function,
				      uint64_t address)
{
	struct go_place places[MAX_INLINED];
	size_t count = go_places_at(table, function, address, places, ARRAY_SIZE(places));
	const struct method *method = NULL;

	for (size_t i = 0; i < count && !method; i++)
		method = method_named(places[i].function);
	return method;
}

static size_t index_at(const go_code *code, uint64_t address)
{
	return COUNT_WHILE(i, code->count, code->items[i].end <= address);
}

static const struct method *method_called(const struct go_table *table, const struct go_instruction *instruction)
{
	struct go_function callee;

	return instruction->is_call && go_function_holding(table, instruction->target, &callee)
		       ? method_named(callee.name)
		       : NULL;
}

/* The next instruction that does more than move values, if it is near; or NULL. */
static const struct go_instruction *next_turn(const go_code *code, size_t from)
{
	for (size_t i = from; i < MIN(code->count, from + MAX_MOVES); i++)
		if (code->items[i].target || code->items[i].is_call || code->items[i].is_atomic ||
		    !code->items[i].goes_on)
			return &code->items[i];
	return NULL;
}

/* The table's own account of what is inlined will not do: it often gives an atomic instruction to the caller. */
static const struct method *method_used(const struct go_table *table, const go_code *code, size_t index)
{
	if (!code->items[index].is_atomic)
		return method_called(table, &code->items[index]);
	const struct go_instruction *branch = next_turn(code, index + 1);

	if (!branch || branch->is_call || !branch->target)
		return NULL;
	const struct go_instruction *sides[] = {next_turn(code, branch - code->items + 1),
						next_turn(code, index_at(code, branch->target))};

	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		const struct method *method = sides[i] ? method_called(table, sides[i]) : NULL;

		if (method && method->is_slow_path)
			return method;
	}
	return NULL;
}

static enum action action_of(const struct go_instruction *instruction, const struct method *used)
{
	return used && used->is_slow_path == instruction->is_atomic ? used->action : ACTION_NONE;
}

/* Whether some path leads from the lock to the goal on which fewer mutexes are unlocked than locked. */
static bool is_held_at(const go_code *code, const struct method *const *used, size_t lock, size_t goal)
{
	struct visit {
		size_t index;
		int held;
	};
	_free_ bool *seen = xcalloc(code->count, sizeof(*seen));
	_free_ struct visit *pending = xcalloc(code->count + 1, sizeof(*pending));
	size_t count = 0;

	pending[count++] = (struct visit){.index = lock + 1, .held = 1};
	seen[lock] = true;
	while (count > 0) {
		for (struct visit at = pending[--count]; at.index < code->count && !seen[at.index]; at.index++) {
			const struct go_instruction *instruction = &code->items[at.index];
			enum action action = action_of(instruction, used[at.index]);

			seen[at.index] = true;
			at.held += (action == ACTION_LOCKS) - (action == ACTION_UNLOCKS);
			if (at.held == 0)
				break;
			if (at.index == goal)
				return !used[goal] || !used[goal]->is_slow_path || at.held > 1;
			if (!instruction->is_call && instruction->target >= code->items[0].address)
				pending[count++] =
					(struct visit){.index = index_at(code, instruction->target), .held = at.held};
			if (!instruction->goes_on)
				break;
		}
	}
	return false;
}

static void find_sections(const struct go_table *table, uint64_t address, struct sections *sections)
{
	struct go_function function;
	size_t locks = 0;

	if (!go_function_holding(table, address, &function))
		return;
	_cleanup_(go_code_free) go_code code = go_code_of(table, &function);
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers */
	_free_ const struct method **used = xcalloc(code.count + 1, sizeof(*used));

	for (size_t i = 0; i < code.count; i++)
		used[i] = method_used(table, &code, i);
	for (size_t i = 0; i < code.count && sections->count < MAX_SECTIONS; i++) {
		if (action_of(&code.items[i], used[i]) != ACTION_LOCKS || ++locks > MAX_LOCKS_IN_FUNCTION ||
		    !is_held_at(&code, used, i, index_at(&code, address)))
			continue;
		struct go_operand mutex = code.items[i].subject;

		*(mutex.is_loaded ? &mutex.field : &mutex.offset) -= used[i]->word;
		sections->mutexes[sections->count++] = mutex;
	}
}

/* The result holds until the next call. */
static struct sections *sections_at(struct runtime *runtime, uint64_t ip)
{
	struct go_runtime *go = runtime->state;
	struct go_function function;
	bool added;

	if (go->sections.count >= MAX_KNOWN_ADDRESSES)
		map_free(&go->sections);
	go->sections.value_size = sizeof(struct sections);
	struct sections *sections = map_put(&go->sections, ip, &added);

	if (!added || !go_function_holding(go->table, ip - 1 - runtime->bias, &function))
		return sections;
	const char *name = without_internal(function.name);

	sections->method = method_at(go->table, &function, ip - 1 - runtime->bias);
	sections->lets_go = streq(name, "sync.(*Cond).Wait");
	sections->is_plumbing =
		starts_with(name, "runtime.") || starts_with(name, "sync.runtime_") || method_named(name);
	return sections;
}

struct go_mutex go_awaited_mutex(struct runtime *runtime, const struct goroutine *goroutine)
{
	/* The runtime is called through one function of package sync. */
	unsigned frame = goroutine->semaphore_frame + 1;

	if (!goroutine->semaphore || frame >= goroutine->depth)
		return (struct go_mutex){};
	const struct method *method = sections_at(runtime, goroutine->frames[frame].ip)->method;

	if (!method || !method->semaphore)
		return (struct go_mutex){};
	while (frame + 1 < goroutine->depth && sections_at(runtime, goroutine->frames[frame].ip)->is_plumbing)
		frame++;
	return (struct go_mutex){.address = goroutine->semaphore - method->semaphore,
				 .taker = goroutine->frames[frame].function};
}

static uint64_t among(const struct go_mutex *mutexes, size_t count, uint64_t address)
{
	for (size_t i = 0; i < count; i++)
		if (mutexes[i].address == address)
			return address;
	return 0;
}

static uint64_t work_out(const struct runtime *runtime, const struct go_operand *operand, uint64_t base)
{
	uint64_t address = base + operand->offset;

	return operand->is_loaded ? runtime_read_word(runtime, address) + operand->field : address;
}

/* Tries each word as the base. Where a running goroutine's frame is now is not known, so its outermost ones are tried.
 */
static uint64_t search_frame(const struct runtime *runtime, const struct goroutine *goroutine,
			     const struct go_frame *frame, const struct go_operand *operand,
			     const struct go_mutex *mutexes, size_t count)
{
	uint64_t words[SEARCHED_WORDS], found = 0;
	uint64_t end = frame->end ? MIN(frame->end + ARGUMENT_BYTES, goroutine->stack_high) : goroutine->stack_high;
	uint64_t start = MAX(frame->sp, goroutine->stack_low);
	size_t size = start < end ? MIN(end - start, sizeof(words)) : 0, followed = 0;

	if (!runtime_read(runtime, end - size, words, size))
		return 0;
	for (size_t i = size / sizeof(*words); i-- > 0 && !found && followed < MAX_POINTERS_FOLLOWED;) {
		if (words[i] < ELF_PAGE_BYTES || words[i] % sizeof(uint32_t) != 0)
			continue;
		followed += operand->is_loaded;
		/* A deferred Unlock keeps the address itself. */
		found = among(mutexes, count, work_out(runtime, operand, words[i])) ?: among(mutexes, count, words[i]);
	}
	return found;
}

static uint64_t held_in(struct runtime *runtime, const struct goroutine *goroutine, const struct go_frame *frame,
			const struct go_operand *operand, const struct go_mutex *mutexes, size_t count)
{
	if (operand->is_fixed)
		return among(mutexes, count, work_out(runtime, operand, runtime->bias));
	uint64_t found = search_frame(runtime, goroutine, frame, operand, mutexes, count);

	/* Running code may have the address only in a register. */
	for (size_t i = 0; i < count && !found && goroutine->is_running; i++)
		if (mutexes[i].taker == frame->function)
			found = mutexes[i].address;
	return found;
}

uint64_t go_held_mutex(struct runtime *runtime, const struct goroutine *goroutine, const struct go_mutex *mutexes,
		       size_t count)
{
	struct go_runtime *go = runtime->state;
	uint64_t found = 0;
	bool is_let_go = false;

	for (unsigned i = 0; i < goroutine->depth && !found; i++) {
		const struct go_frame *frame = &goroutine->frames[i];
		struct sections *sections = sections_at(runtime, frame->ip);

		is_let_go |= sections->lets_go;
		if (!sections->is_decoded && !sections->is_plumbing && go->decodings_left > 0) {
			go->decodings_left--;
			sections->is_decoded = true;
			find_sections(go->table, frame->ip - 1 - runtime->bias, sections);
		}
		for (unsigned k = 0; k < sections->count && !found && !is_let_go; k++)
			found = held_in(runtime, goroutine, frame, &sections->mutexes[k], mutexes, count);
		is_let_go &= sections->count == 0;
	}
	return found;
}
