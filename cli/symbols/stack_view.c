#include "cli/symbols/stack_view.h"

#include "lib/base/map.h"
#include "lib/base/vec.h"

/* With more library frames than this on top, the library is the program, as with an interpreter behind a small main. */
#define MOST_LIBRARY_FRAMES 12
/* A script of at most this many frames that calls a package and is not called back only starts the real program. */
#define MOST_LAUNCHER_FRAMES 2
#define LONGEST_CYCLE 4
#define FEWEST_REPEATS 3

static bool is_generated(const struct frame_name *frame)
{
	return frame->kind == FRAME_KIND_INTERPRETED || frame->kind == FRAME_KIND_JIT;
}

static uint32_t find_role(struct stack_names stack, uint32_t from, uint32_t end, enum frame_role role)
{
	while (from < end && stack.details[from]->role != role)
		from++;
	return from;
}

/* Of those that are not inlined. */
static uint32_t count_role(struct stack_names stack, uint32_t from, uint32_t end, enum frame_role role)
{
	uint32_t count = 0;

	for (uint32_t i = from; i < end; i++)
		count += stack.details[i]->role == role && stack.details[i]->inline_depth == 0;
	return count;
}

static bool only_launches(struct stack_names stack, uint32_t own)
{
	if (!is_generated(stack.details[own]))
		return count_role(stack, 0, own, ROLE_LIBRARY) + count_role(stack, 0, own, ROLE_RUNTIME) >
		       MOST_LIBRARY_FRAMES;
	return count_role(stack, 0, own, ROLE_PACKAGE) > MOST_LIBRARY_FRAMES &&
	       count_role(stack, own, stack.count, ROLE_OWN) <= MOST_LAUNCHER_FRAMES &&
	       count_role(stack, own, stack.count, ROLE_PACKAGE) == 0;
}

uint32_t stack_lead(struct stack_names stack)
{
	uint32_t first = stack_names_in_kernel(stack), end = find_role(stack, first, stack.count, ROLE_OWN);

	if (end < stack.count && !only_launches(stack, end))
		return end;
	for (enum frame_role role = ROLE_PACKAGE; role <= ROLE_STANDARD; role++)
		for (uint32_t i = first; i < end; i++)
			if (stack.details[i]->role == role && is_generated(stack.details[i]))
				return i;
	uint32_t at = find_role(stack, first, end, ROLE_PACKAGE);

	if (at < end)
		return at;
	for (at = first; at < stack.count && stack.details[at]->role == ROLE_LIBC;)
		at++;
	if (at < stack.count && stack.details[at]->location)
		return at;
	return first < stack.count ? first : 0;
}

bool frame_is_folded(const struct frame_name *frame, const struct frame_name *lead)
{
	if (lead->role == ROLE_STANDARD && !is_generated(lead))
		return false;
	return lead->role >= ROLE_OWN && frame->role > lead->role;
}

uint32_t stack_self(struct stack_names stack)
{
	uint32_t at = stack_names_in_kernel(stack), lead = stack_lead(stack);

	for (; at < lead; at++) {
		const struct frame_name *frame = stack.details[at];
		bool is_machinery = frame->role == ROLE_RUNTIME && is_generated(stack.details[lead]);

		if (!is_machinery && !(frame->role == ROLE_STANDARD && frame->inline_depth > 0 && !is_generated(frame)))
			break;
	}
	return at;
}

uint32_t stack_end_before_start(struct stack_names stack, uint32_t first, uint32_t end)
{
	for (uint32_t i = first + 1; i < end; i++)
		if (strstr(stack.details[i]->function, "__rust_begin_short_backtrace"))
			return i;
	return end;
}

const struct frame_name *stack_difference(struct stack_names stack, struct stack_names other)
{
	_cleanup_(map_free) struct map theirs = MAP_OF(bool);
	uint32_t lead = stack_lead(stack);

	for (uint32_t i = 0; i < other.count; i++)
		map_put(&theirs, hash_text(0, other.frames[i]), NULL);
	for (uint32_t i = lead; i < stack.count; i++)
		if (stack.details[i]->role != ROLE_NONE && !frame_is_folded(stack.details[i], stack.details[lead]) &&
		    !map_get(&theirs, hash_text(0, stack.frames[i])))
			return stack.details[i];
	return NULL;
}

uint64_t stack_reading_hash(struct stack_names stack)
{
	uint64_t seen[STACK_MAX_NAMES + 1];
	size_t seen_count = 0;
	uint32_t lead = stack_lead(stack);
	uint64_t hash = 0;

	for (uint32_t i = 0; i < stack.count; i++) {
		const struct frame_name *frame = stack.details[i];

		if (streq(frame->function, FRAME_LEFT_OUT))
			continue;
		/* Of a package's frames, text shows the one that the program called. */
		if (frame_is_folded(frame, stack.details[lead]) && !(frame->role == ROLE_PACKAGE && i + 1 == lead))
			continue;
		uint64_t own = hash_text(0, frame->text);
		size_t at = 0;

		while (at < seen_count && seen[at] != own)
			at++;
		if (at < seen_count)
			continue;
		if (seen_count < ARRAY_SIZE(seen))
			seen[seen_count++] = own;
		hash = hash_mix(hash, own);
	}
	return hash;
}

/* A frame that is shown, and how many folded ones lie between it and the one before. */
struct item {
	const struct frame_name *frame;
	uint32_t folded;
	bool follows_gap; /* the recorder left frames out there */
};

typedef VEC(struct item) item_list;

/* An interpreter has frames of its own between any two of the program's, which are not worth counting. */
static item_list items_of(struct stack_names stack, struct stack_view view)
{
	const struct frame_name *lead = stack.details[stack_lead(stack)];
	item_list items = {0};
	struct item next = {0};
	bool is_interpreted = false;

	for (uint32_t i = 0; i < stack.count; i++)
		is_interpreted |= is_generated(stack.details[i]);
	for (uint32_t i = view.first; i < view.end; i++) {
		next.frame = stack.details[i];
		if (i > view.first && i + 1 < view.end && streq(next.frame->function, FRAME_LEFT_OUT)) {
			next.follows_gap = true;
		} else if (i > view.first && frame_is_folded(next.frame, lead)) {
			next.folded += next.frame->role != ROLE_RUNTIME || !is_interpreted;
		} else {
			vec_push(&items, next);
			next = (struct item){0};
		}
	}
	return items;
}

static bool is_same_function(const struct item *a, const struct item *b)
{
	return streq(a->frame->function, b->frame->function);
}

/* `length` frames that come `repeats` times in a row. */
struct cycle {
	size_t length, repeats;
	bool has_gap;
};

static struct cycle cycle_at(const item_list *items, size_t first)
{
	for (size_t length = 1; length <= LONGEST_CYCLE; length++) {
		struct cycle cycle = {.length = length};
		size_t end = first + length;

		while (end < items->count && is_same_function(&items->items[end], &items->items[end - length]))
			cycle.has_gap |= items->items[end++].follows_gap;
		cycle.repeats = (end - first) / length;
		if (cycle.repeats >= FEWEST_REPEATS)
			return cycle;
	}
	return (struct cycle){.length = 1, .repeats = 1};
}

static void print_place(struct out *out, const struct frame_name *frame)
{
	out_text(out, frame->text + strlen(frame->function));
}

char *frame_text(const struct frame_name *frame)
{
	return xasprintf("%s%s", frame->brief, frame->text + strlen(frame->function));
}

static void print_cycle(struct out *out, const struct item *items, struct cycle cycle)
{
	out_text(out, cycle.length > 1 ? "{" : "");
	for (size_t i = 0; i < cycle.length; i++) {
		out_printf(out, "%s%s", i ? " < " : "", items[i].frame->brief);
		if (cycle.length > 1)
			print_place(out, items[i].frame);
	}
	out_text(out, cycle.length > 1 ? "}" : "");
	if (cycle.repeats > 1)
		out_printf(out, " x%zu%s", cycle.repeats, cycle.has_gap ? "+" : "");
	if (cycle.length == 1)
		print_place(out, items[0].frame);
}

/* The index of the first item from this one on that has a name, or this one if none has. */
static size_t next_named(const item_list *items, size_t from)
{
	for (size_t i = from; i < items->count; i++)
		if (items->items[i].frame->has_symbol)
			return i;
	return from;
}

/* Where to go on after `shown` names. The insides of a stripped file must not crowd out the first caller with a name.
 */
static size_t next_to_show(const item_list *items, size_t at, uint32_t shown, struct stack_view view)
{
	size_t named = next_named(items, at);

	if (shown == 0 || view.prefers_names)
		return shown ? named : at;
	return !items->items[at - 1].frame->has_symbol && named - at >= 2 && shown + named - at >= view.limit ? named
													      : at;
}

char *stack_view_text(struct stack_names stack, struct stack_view view)
{
	item_list items = stack.count ? items_of(stack, view) : (item_list){0};
	struct out text = OUT_TO_MEMORY;
	uint32_t shown = 0;

	for (size_t at = 0; at < items.count;) {
		size_t next = next_to_show(&items, at, shown, view), more = next - at;
		bool has_gap = false;

		if (shown >= view.limit && (next == at || view.prefers_names)) {
			out_text(&text, " < ...");
			break;
		}
		shown += view.prefers_names && next > at;
		for (; at <= next; at++) {
			more += items.items[at].folded;
			has_gap |= items.items[at].follows_gap;
		}
		if (has_gap)
			out_text(&text, " < " FRAME_LEFT_OUT);
		else if (more > 0)
			out_printf(&text, " < (%zu more)", more);
		struct cycle cycle = cycle_at(&items, next);

		out_text(&text, text.used ? " < " : "");
		print_cycle(&text, &items.items[next], cycle);
		shown++;
		at = next + cycle.length * cycle.repeats;
	}
	vec_free(&items);
	return out_take(&text);
}

char *stack_whole_text(struct stack_names stack)
{
	struct out text = OUT_TO_MEMORY;

	for (uint32_t i = 0; i < stack.count; i++)
		out_printf(&text, "%s%s", i ? " < " : "", stack.frames[i]);
	return out_take(&text);
}
