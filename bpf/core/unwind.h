/* Walks user stacks by the rules that the worker has loaded, so that no frame pointer is needed. */
#pragma once

#include "bpf/core/common.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 15);
	__type(key, __u64); /* PAGE_KEY(pid, page) */
	__type(value, struct space_page);
} spaces SEC(".maps") __weak;

/* Lock-free: a reader that meets a half-written entry finds that the check fails. */
struct cached_rule {
	__u64 check; /* the key xor the rule */
	__u64 rule;
};

#define RULE_CACHE_BITS 14

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << RULE_CACHE_BITS);
	__type(key, __u32);
	__type(value, struct cached_rule);
} rule_cache SEC(".maps") __weak;

/* A read costs much the same for one word as for several frames, so the stack is read a window at a time. The copy is
 * in words of the record that the frames have not reached, short of a syscall's arguments. */
#define WINDOW_BYTES 512
#define WINDOW_AT (ARGUMENTS_AT - WINDOW_BYTES / sizeof(__u64))

/* A word of the current thread's stack that is outside the window, which may move there. 0 if it cannot be read. */
extern __u64 unwind_read(struct scratch *scratch, __u64 address);
extern __u32 unwind_find(__u32 pid, __u64 address);
/* Adds up to `limit` frames of the current thread to the record, from the registers in scratch->walk. */
extern int unwind_current(struct scratch *scratch, __u32 limit);

struct walker {
	struct scratch *scratch;
	struct task_struct *task;
};

static __always_inline void walk_from(struct scratch *scratch, __u64 ip, __u64 sp, __u64 fp)
{
	scratch->walk.ip = ip;
	scratch->walk.sp = sp;
	scratch->walk.fp = fp;
}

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

static __always_inline __u64 trampoline_of(struct task_struct *task)
{
	return task->mm->uprobes_state.xol_area->vaddr;
}

/* What a return probe, ours or anyone's, has replaced at that place on the stack; 0 if none has. */
static __always_inline __u64 displaced_return_address(struct task_struct *task, __u64 slot)
{
	struct return_instance *instance = task->utask->return_instances;

	for (int i = 0; i < 16 && instance; i++, instance = instance->next)
		if (instance->stack == slot)
			return instance->orig_ret_vaddr;
	return 0;
}

static __always_inline __u64 window_word(struct scratch *scratch, __u64 offset)
{
	opaque(offset);
	return *(__u64 *)((char *)&scratch->word[WINDOW_AT] + offset % WINDOW_BYTES);
}

/* 0 if it cannot be read, which no walk gets past. */
static __always_inline __u64 walk_read(struct walker *walker, __u64 address, bool remote)
{
	struct scratch *scratch = walker->scratch;
	__u64 offset = address - scratch->walk.window;

	if (!remote)
		return offset < scratch->walk.window_reach ? window_word(scratch, offset)
							   : unwind_read(scratch, address);
	__u64 word;

	return bpf_copy_from_user_task(&word, sizeof(word), (void *)address, walker->task, 0) == 0 ? word : 0;
}

static __always_inline __u32 walk_rule(struct scratch *scratch)
{
	__u64 address = scratch->walk.ip - !scratch->walk.at_ip;
	__u64 key = address ^ scratch->walk.space;
	__u32 slot = key * GOLDEN_RATIO_64 >> (64 - RULE_CACHE_BITS);
	struct cached_rule *cached = bpf_map_lookup_elem(&rule_cache, &slot);

	if (!cached)
		return UNWIND_NONE;
	__u64 rule = *(volatile __u64 *)&cached->rule;

	if ((cached->check ^ rule) != key) {
		rule = unwind_find(scratch->head.pid, address);
		cached->rule = rule;
		cached->check = key ^ rule;
	}
	return rule;
}

static __always_inline bool walk_through_signal(struct walker *walker, struct walk *walk, bool remote)
{
	walk->fp_at = walk->sp + UCONTEXT_FP;
	walk->at_ip = true;
	walk->ip = walk_read(walker, walk->sp + UCONTEXT_IP, remote);
	walk->sp = walk_read(walker, walk->sp + UCONTEXT_SP, remote);
	walk->window = walk->window_reach = 0; /* the other stack may lie below */
	return walk->sp != 0;
}

/* Moves to the caller. A saved frame pointer is read only when a rule needs it, so most frames cost one read. */
static __always_inline bool walk_to_caller(struct walker *walker, struct walk *walk, __u32 rule, bool remote)
{
	__u32 kind = UNWIND_KIND(rule);
	__u64 cfa;

	if (kind == UNWIND_SP) {
		cfa = walk->sp + UNWIND_OFFSET(rule);
	} else if (kind == UNWIND_PLT) {
		cfa = walk->sp + ((walk->ip & 15) >= UNWIND_OFFSET(rule) / 8 ? 16 : 8);
	} else {
		if (walk->fp_at)
			walk->fp = walk_read(walker, walk->fp_at, remote);
		walk->fp_at = 0;
		cfa = walk->fp + UNWIND_OFFSET(rule);
		if (kind == UNWIND_REALIGNED) {
			cfa = walk_read(walker, walk->fp - UNWIND_OFFSET(rule), remote);
			walk->fp_at = walk->fp;
		}
	}
	if (cfa <= walk->sp)
		return false;
	walk->ip = walk_read(walker, cfa - 8, remote);
	if (UNWIND_FP_SLOT(rule) == UNWIND_FP_LOST)
		walk->fp = walk->fp_at = 0;
	else if (UNWIND_FP_SLOT(rule) && kind != UNWIND_REALIGNED)
		walk->fp_at = cfa - 8UL * UNWIND_FP_SLOT(rule);
	walk->sp = cfa;
	walk->at_ip = false;
	if (walk->ip == walk->trampoline)
		walk->ip = displaced_return_address(walker->task, cfa - 8);
	return walk->ip != 0;
}

/* Records one frame. Returns 1 to end the walk, as bpf_loop wants it. */
static __always_inline long walk_step(struct walker *walker, bool remote)
{
	struct scratch *scratch = walker->scratch;
	struct walk *walk = &scratch->walk;
	__u64 index = scratch->head.args + scratch->head.frames;

	opaque(index);
	if (index >= SCRATCH_WORDS)
		return 1;
	if (index >= WINDOW_AT)
		walk->window_reach = 0;
	scratch->word[index] = walk->ip;
	scratch->head.frames++;

	__u32 rule = walk_rule(scratch);

	if (rule == UNWIND_GUESS) {
		if (!walk->trusted)
			walk->trusted = scratch->head.frames;
		rule = UNWIND_RULE(UNWIND_FP, 16, 2);
	}
	switch (UNWIND_KIND(rule)) {
	case UNWIND_NONE:
		return 1;
	case UNWIND_OUTERMOST:
		scratch->head.marks &= ~RECORD_INCOMPLETE;
		return 1;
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
	bpf_loop(space ? limit : 1, step, walker, 0);
	if (scratch->walk.trusted && (scratch->head.marks & RECORD_INCOMPLETE))
		scratch->head.frames = scratch->walk.trusted;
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
