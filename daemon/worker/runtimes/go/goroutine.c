/* Reads one goroutine of a process that goes on running. A parked one's stack holds still, and it is believed only if
 * the goroutine is in the same state after it was read. */
#include <ctype.h>

#include "daemon/worker/elf/unwind_go.h"
#include "daemon/worker/runtimes/go/go.h"

#define G_BYTES 320
#define G_STACK_LOW 0
#define G_STACK_HIGH 8
#define ID_AFTER_STATUS 8
#define REASON_AFTER_STATUS 32
#define START_AFTER_CREATOR 16

#define WINDOW_BYTES (4 * KIB)
#define MAX_STACK_BYTES (4096 * MIB)
#define MAX_RETURNS (1 << 16)

enum status {
	STATUS_RUNNABLE = 1,
	STATUS_RUNNING = 2,
	STATUS_SYSCALL = 3,
	STATUS_WAITING = 4,
	STATUS_COPYING_STACK = 8,
	STATUS_PREEMPTED = 9,
	STATUS_LEAKED = 10,
	STATUS_COUNT = 12,
	STATUS_BEING_SCANNED = 0x1000, /* beside another */
};

/* The others are of goroutines that have not begun, or have ended. */
static const char *const status_names[STATUS_COUNT] = {
	[STATUS_RUNNABLE] = "runnable",     [STATUS_RUNNING] = "running",     [STATUS_SYSCALL] = "syscall",
	[STATUS_WAITING] = "waiting",       [STATUS_PREEMPTED] = "preempted", [STATUS_LEAKED] = "waiting",
	[STATUS_COPYING_STACK] = "running",
};

/* The fields of runtime.g. */
struct g {
	uint64_t stack_low, stack_high, thread, sp, ip, id, creator, start;
	uint64_t status, reason;
};

/* What the table says of a return address. */
struct return_place {
	uint64_t function; /* 0 if it is none of Go's */
	int32_t frame_bytes;
	bool is_outermost, is_runtimes, interrupts, parks_on_semaphore;
};

struct window {
	uint64_t address, size;
	uint8_t bytes[WINDOW_BYTES];
};

/* The runtime's array of strings has no symbol, but has always begun in the same way. */
static void find_wait_reasons(struct go_runtime *go)
{
	static const char *const first[] = {"", "GC assist marking", "IO wait"};
	struct go_string {
		uint64_t address, length;
	} strings[GO_MAX_WAIT_REASONS];
	_blob_ struct blob data = go_load_data(go->table->file, ".data");

	for (size_t at = 0; at + sizeof(strings[0]) * ARRAY_SIZE(first) <= data.size; at += sizeof(uint64_t)) {
		size_t count = MIN((data.size - at) / sizeof(strings[0]), GO_MAX_WAIT_REASONS);

		memcpy(strings, data.data + at, sizeof(strings[0]) * ARRAY_SIZE(first));
		if (strings[0].length || strings[1].length != strlen(first[1]) || strings[2].length != strlen(first[2]))
			continue;
		memcpy(strings, data.data + at, count * sizeof(strings[0]));
		for (size_t i = 1; i < count && strings[i].length < GO_MAX_WAIT_REASON_BYTES; i++)
			elf_file_read(go->table->file, strings[i].address, go->wait_reasons[i], strings[i].length);
		if (streq(go->wait_reasons[1], first[1]) && streq(go->wait_reasons[2], first[2]))
			return;
		memset(go->wait_reasons, 0, sizeof(go->wait_reasons));
	}
}

static const char *state_of(struct go_runtime *go, const struct g *g)
{
	if (g->status != STATUS_WAITING && g->status != STATUS_LEAKED)
		return status_names[g->status];
	if (!go->has_looked_for_reasons)
		find_wait_reasons(go);
	go->has_looked_for_reasons = true;
	if (g->reason < GO_MAX_WAIT_REASONS && isalpha((unsigned char)go->wait_reasons[g->reason][0]))
		return go->wait_reasons[g->reason];
	return status_names[g->status];
}

static uint64_t field(const uint8_t *bytes, size_t offset, size_t size)
{
	struct cursor cursor = cursor_at(bytes, G_BYTES, offset);

	return cursor_uint(&cursor, size);
}

static bool read_g(const struct runtime *runtime, uint64_t address, struct g *g)
{
	const struct go_version *at = ((const struct go_runtime *)runtime->state)->version;
	uint8_t bytes[G_BYTES];

	if (!runtime_read(runtime, address, bytes, sizeof(bytes)))
		return false;
	*g = (struct g){.stack_low = field(bytes, G_STACK_LOW, 8),
			.stack_high = field(bytes, G_STACK_HIGH, 8),
			.thread = field(bytes, GO_G_THREAD, 8),
			.sp = field(bytes, GO_G_SAVED_SP, 8),
			.ip = field(bytes, GO_G_SAVED_IP, 8),
			.id = field(bytes, at->g_status + ID_AFTER_STATUS, 8),
			.creator = field(bytes, at->g_creator, 8),
			.start = field(bytes, at->g_creator + START_AFTER_CREATOR, 8),
			.status = field(bytes, at->g_status, 4) & ~(uint64_t)STATUS_BEING_SCANNED,
			.reason = field(bytes, at->g_status + REASON_AFTER_STATUS, 1)};
	if (g->status == STATUS_SYSCALL) {
		g->sp = field(bytes, at->g_syscall_sp, 8);
		g->ip = field(bytes, at->g_syscall_sp + sizeof(uint64_t), 8);
	}
	return true;
}

/* Go looks a frame's size up at the return address itself, which is never past the end of its function. */
static struct return_place return_place_at(struct runtime *runtime, uint64_t ip)
{
	struct go_runtime *go = runtime->state;
	const struct return_place *known = map_get(&go->returns, ip);
	struct go_function function;

	if (known)
		return *known;
	if (!go_function_holding(go->table, ip - runtime->bias, &function))
		return (struct return_place){.frame_bytes = -1};
	struct return_place place = {
		.function = function.start + runtime->bias,
		.frame_bytes = go_value_at(go->table, &function, function.frame_sizes, ip - runtime->bias),
		.is_outermost = function.flags & GO_FLAG_TOP_FRAME,
		.is_runtimes = starts_with(function.name, "runtime.") && !streq(function.name, "runtime.main"),
		.interrupts = go_function_interrupts(function.name),
		.parks_on_semaphore = streq(function.name, "runtime.semacquire1"),
	};

	if ((function.flags & GO_FLAG_WRITES_SP) && !streq(function.name, "runtime.cgocallback"))
		place.frame_bytes = -1;
	if (go->returns.count >= MAX_RETURNS)
		map_free(&go->returns);
	go->returns.value_size = sizeof(place);
	*(struct return_place *)map_put(&go->returns, ip, NULL) = place;
	return place;
}

/* 0 outside the stack. */
static uint64_t stack_word(const struct runtime *runtime, const struct g *g, struct window *window, uint64_t address)
{
	uint64_t word;

	if (address < g->stack_low || address > g->stack_high - sizeof(word))
		return 0;
	if (address < window->address || address - window->address + sizeof(word) > window->size) {
		window->address = address;
		window->size = MIN(g->stack_high - address, WINDOW_BYTES);
		if (!runtime_read(runtime, address, window->bytes, window->size))
			return window->size = 0;
	}
	memcpy(&word, window->bytes + (address - window->address), sizeof(word));
	return word;
}

static void walk(struct runtime *runtime, const struct g *g, struct goroutine *goroutine)
{
	struct window window;
	uint64_t ip = g->ip, sp = g->sp;
	bool was_interrupted = false;

	window.address = window.size = 0;
	while (goroutine->depth < ARRAY_SIZE(goroutine->frames)) {
		struct return_place place = return_place_at(runtime, ip);

		if (!place.function)
			return;
		uint64_t end = sp + MAX(place.frame_bytes, 0) + sizeof(ip);

		/* Names are looked up just before a return address, and these two have no call there. */
		goroutine->frames[goroutine->depth++] =
			(struct go_frame){.ip = ip + (was_interrupted || ip == place.function),
					  .sp = sp,
					  .end = end,
					  .function = place.function};
		goroutine->is_runtimes &= place.is_runtimes;
		goroutine->is_incomplete = !place.is_outermost;
		if (place.is_outermost || place.frame_bytes < 0)
			return;
		ip = stack_word(runtime, g, &window, end - sizeof(ip));
		sp = end;
		was_interrupted = place.interrupts;
		/* It keeps its first argument in its caller's frame while it waits. */
		if (place.parks_on_semaphore && g->status != STATUS_RUNNABLE && !goroutine->semaphore) {
			goroutine->semaphore = stack_word(runtime, g, &window, sp);
			goroutine->semaphore_frame = goroutine->depth;
		}
	}
}

static bool is_plausible(struct runtime *runtime, const struct g *g)
{
	/* One that serves the callbacks of a C thread was started by nobody. */
	bool has_start = !g->start || return_place_at(runtime, g->start).function == g->start;

	return has_start && (!g->creator || return_place_at(runtime, g->creator).function) && g->id &&
	       g->stack_low < g->stack_high && g->stack_low >= KIB && g->stack_high - g->stack_low <= MAX_STACK_BYTES;
}

static void describe(struct runtime *runtime, const struct g *g, struct goroutine *goroutine)
{
	goroutine->state = state_of(runtime->state, g);
	goroutine->is_running = g->status == STATUS_RUNNING || g->status == STATUS_COPYING_STACK;
	goroutine->is_incomplete = goroutine->is_runtimes = true;
	goroutine->thread = g->thread;
	goroutine->creator = g->creator;
	goroutine->stack_low = g->stack_low;
	goroutine->stack_high = g->stack_high;
	goroutine->semaphore = 0;
	goroutine->depth = 0;
	if (!goroutine->is_running)
		walk(runtime, g, goroutine);
	if (goroutine->is_incomplete)
		goroutine->is_runtimes = return_place_at(runtime, g->start).is_runtimes;
	if (goroutine->depth == 0 && g->start)
		goroutine->frames[goroutine->depth++] = (struct go_frame){.ip = g->start + 1, .function = g->start};
}

enum goroutine_reading go_read_goroutine(struct runtime *runtime, uint64_t address, struct goroutine *goroutine)
{
	struct g g, after;

	if (!read_g(runtime, address, &g) || g.status >= STATUS_COUNT)
		return GOROUTINE_UNRECOGNISED;
	if (!status_names[g.status])
		return GOROUTINE_NONE;
	if (!is_plausible(runtime, &g))
		return GOROUTINE_UNRECOGNISED;
	describe(runtime, &g, goroutine);
	if (goroutine->is_running)
		return GOROUTINE_READ;
	if (!read_g(runtime, address, &after) || after.id != g.id)
		return GOROUTINE_NONE;
	if (memcmp(&g, &after, sizeof(g)) != 0) {
		g.status = STATUS_RUNNING;
		g.thread = 0;
		describe(runtime, &g, goroutine);
	}
	return GOROUTINE_READ;
}
