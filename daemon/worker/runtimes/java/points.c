/* Finds the points on both sides of a place in compiled code.
 *
 * The JVM has a point at each call and each poll for a safepoint, so a return address is one. A hot loop may have none
 * in it. But it mostly has checks, of bounds, types or null, and each jumps away to a call if it fails. That call's
 * point describes the check, so such a jump counts as a point too. */
#include "daemon/worker/arch/instructions.h"
#include "daemon/worker/runtimes/java/java.h"

#define BYTES_BEFORE 4096
#define BYTES_AFTER 1536
#define BYTES_TO_CALL 192
#define MOST_JUMPS_FOLLOWED 32

struct search {
	const struct runtime *runtime;
	const struct java_code *code;
	jump_list jumps;
	unsigned followed;
};

/* The index of the first point at or after the offset. */
static size_t index_from(const struct java_code *code, uint64_t offset)
{
	size_t low = 0, high = code->points.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (code->points.items[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct java_point point_at(const struct java_code *code, size_t index)
{
	return index < code->points.count ? code->points.items[index] : (struct java_point){};
}

static uint32_t scope_at(const struct java_code *code, uint64_t offset)
{
	struct java_point point = point_at(code, index_from(code, offset));

	return point.offset == offset ? point.scope : 0;
}

/* `start` is where an instruction begins. */
static void read_jumps(struct search *search, uint64_t start, uint64_t end)
{
	uint8_t bytes[BYTES_BEFORE + BYTES_AFTER];
	size_t size = MIN(end - start, sizeof(bytes));

	if (runtime_read(search->runtime, search->code->address + start, bytes, size))
		instruction_jumps((struct bytes){bytes, size}, start, &search->jumps);
}

static uint32_t scope_of_jump(struct search *search, const struct jump *jump)
{
	uint8_t bytes[BYTES_TO_CALL];

	if (jump->target <= jump->address || search->followed++ >= MOST_JUMPS_FOLLOWED ||
	    !runtime_read(search->runtime, search->code->address + jump->target, bytes, sizeof(bytes)))
		return 0;
	uint64_t call = instruction_first_call((struct bytes){bytes, sizeof(bytes)}, jump->target);

	return call ? scope_at(search->code, call) : 0;
}

/* The first point in the range, with no scope if there is none. */
static struct java_point first_in(struct search *search, struct extent range)
{
	struct java_point point = point_at(search->code, index_from(search->code, range.start));
	uint32_t scope;

	if (!point.scope || point.offset >= range.end)
		point = (struct java_point){.offset = range.end};
	search->followed = 0;
	VEC_FOREACH(jump, &search->jumps)
		if (jump->address >= range.start && jump->address < point.offset &&
		    (scope = scope_of_jump(search, jump)))
			return (struct java_point){.offset = jump->address, .scope = scope};
	return point;
}

/* Likewise the last. */
static struct java_point last_in(struct search *search, struct extent range)
{
	struct java_point point = point_at(search->code, index_from(search->code, range.end) - 1);
	uint32_t scope;

	if (!point.scope || point.offset < range.start)
		point = (struct java_point){.offset = range.start};
	search->followed = 0;
	for (size_t i = search->jumps.count; i-- > 0;) {
		const struct jump *jump = &search->jumps.items[i];

		if (jump->address >= point.offset && jump->address < range.end && (scope = scope_of_jump(search, jump)))
			return (struct java_point){.offset = jump->address, .scope = scope};
	}
	return point;
}

/* In a loop, the first point comes after the last. */
static struct java_sides search_sides(struct search *search, uint32_t offset)
{
	struct java_point before = last_in(search, (struct extent){0, offset});
	struct java_point after = first_in(search, (struct extent){offset, UINT32_MAX});
	bool is_bare = false;

	VEC_FOREACH(jump, &search->jumps) {
		struct extent loop = {jump->target, jump->address};
		bool has_before = before.scope && before.offset >= loop.start;
		bool has_after = after.scope && after.offset < loop.end;

		if (loop.start > offset || loop.end < offset)
			continue;
		is_bare |= !has_before && !has_after;
		if (!has_before && !has_after)
			continue;
		before = has_before ? before : last_in(search, loop);
		after = has_after ? after : first_in(search, loop);
		break;
	}
	return (struct java_sides){.before = before.scope, .after = after.scope, .is_in_bare_loop = is_bare};
}

struct java_sides java_sides_of(const struct runtime *runtime, const struct java_code *code, uint32_t offset,
				bool is_at_ip)
{
	struct search search = {.runtime = runtime, .code = code};
	uint32_t scope = scope_at(code, offset);

	/* With that option there are many more points, and each comes after the instructions that it describes. */
	if (java_of(runtime)->flags.places_everywhere)
		scope = point_at(code, index_from(code, (uint64_t)offset + is_at_ip)).scope;
	if (scope || code->points.count == 0)
		return (struct java_sides){.before = scope, .after = scope};
	uint32_t start = point_at(code, index_from(code, offset) - 1).offset;

	read_jumps(&search, offset - start <= BYTES_BEFORE ? start : offset, (uint64_t)offset + BYTES_AFTER);
	struct java_sides sides = search_sides(&search, offset);

	vec_free(&search.jumps);
	return sides;
}
