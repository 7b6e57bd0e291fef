/* Walks user stacks by the rules that the worker has loaded, so that no frame pointer is needed. */
#pragma once

#include "bpf/runtimes/runtimes.h"

/* A shorter stack is wanted for its native frames alone. */
#define LEAST_WORDS_FOR_RUNTIME 16
/* And one shorter than this for its innermost frames. */
#define LEAST_WORDS_FOR_OUTERMOST 128
/* Of a deep stack, or of a runtime, which may take steps that record nothing. */
#define MOST_STEPS 2048

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 15);
	__type(key, __u64); /* PAGE_KEY(pid, page) */
	__type(value, struct space_page);
} spaces SEC(".maps") __weak;

/* Adds up to `limit` frames of the current thread to the record, from the registers in scratch->walk. */
extern int unwind_current(struct scratch *scratch, __u32 limit);

/* Where the thread entered the kernel. Of 32-bit code only that one frame is known. */
static __always_inline __u32 walk_from_kernel_entry(struct scratch *scratch, struct task_struct *task, __u32 limit)
{
	struct pt_regs *regs = user_regs(task);

	walk_from(scratch, ip_of(regs), sp_of(regs), fp_of(regs));
	scratch->head.marks |= RECORD_AT_IP;
	return runs_64_bit_code(regs) ? limit : 1;
}

static __always_inline void record_first_frame(struct scratch *scratch)
{
	__u64 args = scratch->head.args;

	opaque(args);
	scratch->word[args % 16] = scratch->walk.ip;
	scratch->head.frames = 1;
}

/* Adds where the current thread entered the kernel: up to `limit` frames if the zone has stacks, else that place. */
static __always_inline void record_place(struct scratch *scratch, __u32 zone, __u32 limit)
{
	limit = walk_from_kernel_entry(scratch, bpf_get_current_task_btf(), limit);
	if (stacks_on(zone))
		unwind_current(scratch, limit);
	else
		record_first_frame(scratch);
}

static __always_inline bool walk_through_signal(struct walker *walker, struct walk *walk, bool remote)
{
	walk->fp_at = walk->sp + UCONTEXT_FP;
	walk->at_ip = true;
	walk->ip = walk_read(walker, walk->sp + UCONTEXT_IP, remote);
	walk->sp = walk_read(walker, walk->sp + UCONTEXT_SP, remote);
	walk_leave_stack(walk);
	return walk->sp != 0;
}

/* Records one frame. Returns whether the native rules lead no further. */
static __always_inline bool walk_native_step(struct walker *walker, bool remote)
{
	struct scratch *scratch = walker->scratch;
	struct walk *walk = &scratch->walk;

	walk->rule = UNWIND_NONE;
	if (!walk_record(scratch, walk->ip))
		return true;
	__u32 rule = walk_rule(scratch);

	walk->rule = rule;
	if (rule == UNWIND_GUESS || rule == UNWIND_V8_BUILTIN) {
		if (!walk->trusted)
			walk->trusted = scratch->head.frames;
		rule = UNWIND_BY_FRAME_POINTER;
	}
	switch (UNWIND_KIND(rule)) {
	case UNWIND_NONE:
		return true;
	case UNWIND_OUTERMOST:
		scratch->head.marks &= ~RECORD_INCOMPLETE;
		return true;
	case UNWIND_SIGNAL:
		return !walk_through_signal(walker, walk, remote);
	case UNWIND_VFORK:
		walk->ip = vfork_return_address(user_regs(walker->task));
		walk->at_ip = false;
		return scratch->head.frames != 1;
	default:
		return !walk_to_caller(walker, walk, rule, remote);
	}
}

static __always_inline void drop_guessed_frames(struct scratch *scratch)
{
	if (scratch->walk.trusted && (scratch->head.marks & RECORD_INCOMPLETE))
		scratch->head.frames = scratch->walk.trusted;
	scratch->walk.trusted = 0;
}

/* Returns 1 to end the walk, as bpf_loop wants it. */
static __always_inline long walk_step(struct walker *walker, bool remote)
{
	struct walk *walk = &walker->scratch->walk;
	enum runtime_step step = walker->layout ? runtime_step(walker, remote) : STEP_NATIVE;

	if (step == STEP_AGAIN)
		return 0;
	if (step != STEP_NATIVE || walk->is_over)
		return 1;
	if (!walk_native_step(walker, remote))
		return 0;
	if (!walk->has_more)
		return 1;
	walk->is_over = true;
	/* The parts that keep the outermost frames may lie among those that are dropped. */
	if (walk->trusted && walk->cut_at)
		walk->next_turn = ~0U;
	drop_guessed_frames(walker->scratch);
	return 0;
}

static __always_inline void walk_stack(struct walker *walker, __u32 limit, void *step)
{
	struct scratch *scratch = walker->scratch;
	__u64 key = PAGE_KEY(scratch->head.pid, 0);

	scratch->head.marks |= RECORD_STACK | RECORD_INCOMPLETE;
	if (!has_part(PART_STACKS)) {
		record_first_frame(scratch);
		return;
	}
	struct space_page *space = bpf_map_lookup_elem(&spaces, &key);

	scratch->walk.space = space ? space->id : 0;
	scratch->walk.trampoline = trampoline_of(walker->task);
	scratch->walk.window = scratch->walk.window_reach = 0;
	scratch->walk.fp_at = 0;
	scratch->walk.trusted = 0;
	scratch->walk.at_ip = (scratch->head.marks & RECORD_AT_IP) != 0;
	scratch->walk.limit = limit;
	scratch->walk.cut_at = scratch->walk.newer_at = 0;
	scratch->walk.next_turn = ~0U;
	if (limit >= LEAST_WORDS_FOR_OUTERMOST) {
		/* Each of the two parts can run over by a word, and one more marks the cut. */
		scratch->walk.next_turn = limit - 2 * OUTERMOST_WORDS - 6;
		limit = MOST_STEPS;
	}
	scratch->walk.is_over = scratch->walk.has_more = false;
	if (space && space->runtime.kind && limit >= LEAST_WORDS_FOR_RUNTIME) {
		walker->layout = &space->runtime;
		__builtin_memset(scratch->walk.own, 0, sizeof(scratch->walk.own));
		limit = MOST_STEPS;
	}
	bpf_loop(space ? limit : 1, step, walker, 0);
	drop_guessed_frames(scratch);
}

static inline long step_other(__u32 index __attribute__((unused)), struct walker *walker)
{
	return walk_step(walker, true);
}

/* As unwind_current, for a thread that is off its CPU. Only a program that may sleep can do this. */
static __always_inline void unwind_other(struct scratch *scratch, struct task_struct *task, __u32 limit)
{
	struct walker walker = {.scratch = scratch, .task = task};

	walk_stack(&walker, limit, step_other);
}
