/* Stacks that are defined one after the other mostly begin alike. So a stack is, in varints: its depth and whether it
 * is incomplete; how many outer frames it has in common with an earlier one that is stored whole; if any, how far back
 * that one lies; and its other frames, from the outermost in. */
#include "lib/trace/packed_stacks.h"

#include "lib/trace/wire.h"

void packed_stacks_add(struct packed_stacks *stacks, uint32_t id, const struct stack *stack)
{
	size_t place = stacks->bytes.count;
	uint32_t depth = stack->depth, common = 0;

	while (common < MIN(depth, stacks->base_depth) && stack->frames[depth - 1 - common] == stacks->base[common])
		common++;
	if (common <= depth / 3)
		common = 0;
	vec_reserve(&stacks->bytes, (size_t)(depth + 3) * VARINT_MAX_BYTES);
	uint8_t *at = wire_put_varint(stacks->bytes.items + place, depth << 1 | stack->incomplete);

	at = wire_put_varint(at, common);
	if (common > 0)
		at = wire_put_varint(at, place - stacks->base_place);
	for (uint32_t i = common; i < depth; i++)
		at = wire_put_varint(at, stack->frames[depth - 1 - i]);
	stacks->bytes.count = at - stacks->bytes.items;
	id_map_set(&stacks->places, id, place + 1);
	if (common > 0)
		return;
	for (uint32_t i = 0; i < depth; i++)
		stacks->base[i] = stack->frames[depth - 1 - i];
	stacks->base_depth = depth;
	stacks->base_place = place;
}

/* Fills the `count` places before `end`, from the last back. */
static void get_frames(const uint8_t *at, uint32_t *end, uint64_t count)
{
	for (uint64_t frame; count > 0; count--) {
		at = wire_get_varint(at, &frame);
		*--end = frame;
	}
}

const struct stack *packed_stacks_get(const struct packed_stacks *stacks, uint32_t id, struct stack *stack,
				      uint32_t frames[STACK_MAX_FRAMES])
{
	uint32_t place = id_map_get(&stacks->places, id);
	uint64_t head, common, back;

	if (!place)
		return NULL;
	const uint8_t *start = stacks->bytes.items + place - 1, *at = wire_get_varint(start, &head);

	*stack = (struct stack){.frames = frames, .depth = head >> 1, .incomplete = head & 1};
	if (!frames)
		return stack;
	at = wire_get_varint(at, &common);
	if (common > 0) {
		at = wire_get_varint(at, &back);
		const uint8_t *base = wire_get_varint(start - back, &head);

		get_frames(wire_get_varint(base, &head), frames + stack->depth, common);
	}
	get_frames(at, frames + stack->depth - common, stack->depth - common);
	return stack;
}

void packed_stacks_free(struct packed_stacks *stacks)
{
	vec_free(&stacks->bytes);
	id_map_free(&stacks->places);
	stacks->base_depth = 0;
}
