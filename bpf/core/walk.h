/* The steps of a stack walk, which the native rules and the runtimes share. With `remote`, the thread is not the
 * current one, and the program must be one that may sleep. It is always a constant. */
#pragma once

#include "bpf/core/common.h"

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
/* Comes with a rule if the process's code has changed during the walk. Others may still have the old id. */
#define RULE_OF_OTHER_SPACE (1ULL << 32)
extern __u64 unwind_find(__u32 pid, __u64 address, __u64 space_id);

/* A walk goes on when the record is nearly full, and keeps at least this many of the outermost words. */
#define OUTERMOST_WORDS 30
extern int unwind_keep_outermost(struct scratch *scratch);

struct walker {
	struct scratch *scratch;
	struct task_struct *task;
	struct runtime_layout *layout; /* NULL unless the process has a runtime */
};

static __always_inline void walk_from(struct scratch *scratch, __u64 ip, __u64 sp, __u64 fp)
{
	scratch->walk.ip = ip;
	scratch->walk.sp = sp;
	scratch->walk.fp = fp;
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

/* For memory that is not the stack. A failure leaves zeros. */
static __always_inline bool walk_copy(struct walker *walker, void *to, __u32 size, __u64 address, bool remote)
{
	if (remote)
		return bpf_copy_from_user_task(to, size, (void *)address, walker->task, 0) == 0;
	return bpf_probe_read_user(to, size, (void *)address) == 0;
}

/* Likewise, of one word. */
static __always_inline __u64 walk_peek(struct walker *walker, __u64 address, bool remote)
{
	__u64 word;

	return walk_copy(walker, &word, sizeof(word), address, remote) ? word : 0;
}

/* A saved frame pointer is read only when it is needed, so most frames cost one read. */
static __always_inline __u64 walk_fp(struct walker *walker, bool remote)
{
	struct walk *walk = &walker->scratch->walk;

	if (walk->fp_at)
		walk->fp = walk_read(walker, walk->fp_at, remote);
	walk->fp_at = 0;
	return walk->fp;
}

/* The thread goes on in another stack, which may lie below this one. */
static __always_inline void walk_leave_stack(struct walk *walk)
{
	walk->window = walk->window_reach = 0;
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
		rule = unwind_find(scratch->head.pid, address, scratch->walk.space);
		if (rule & RULE_OF_OTHER_SPACE)
			return rule;
		cached->rule = rule;
		cached->check = key ^ rule;
	}
	return rule;
}

/* Returns whether there is a caller to move to. */
static __always_inline bool walk_to_caller(struct walker *walker, struct walk *walk, __u32 rule, bool remote)
{
	__u32 kind = UNWIND_KIND(rule);
	__u64 cfa;

	if (kind == UNWIND_SP) {
		cfa = walk->sp + UNWIND_OFFSET(rule);
	} else if (kind == UNWIND_PLT) {
		cfa = walk->sp + ((walk->ip & 15) >= UNWIND_OFFSET(rule) / 8 ? 16 : 8);
	} else {
		cfa = walk_fp(walker, remote) + UNWIND_OFFSET(rule);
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

static __always_inline void walk_make_room(struct scratch *scratch)
{
	if (scratch->head.frames >= scratch->walk.next_turn)
		unwind_keep_outermost(scratch);
}

/* These return whether there was room. */
static __always_inline bool walk_put(struct scratch *scratch, __u64 word)
{
	__u64 index = scratch->head.args + scratch->head.frames;

	opaque(index);
	if (index >= SCRATCH_WORDS || scratch->head.frames >= scratch->walk.limit)
		return false;
	if (index >= WINDOW_AT)
		scratch->walk.window_reach = 0;
	scratch->word[index] = word;
	scratch->head.frames++;
	return true;
}

static __always_inline bool walk_record(struct scratch *scratch, __u64 word)
{
	walk_make_room(scratch);
	return walk_put(scratch, word);
}

static __always_inline bool walk_record_pair(struct scratch *scratch, enum runtime_tag tag, __u64 bits, __u64 second)
{
	walk_make_room(scratch);
	return scratch->head.frames + 2U <= scratch->walk.limit && walk_put(scratch, TAGGED(tag, bits)) &&
	       walk_put(scratch, second);
}

/* Whether the stack is that of a thread that waits. */
static __always_inline bool walk_is_of_wait(const struct scratch *scratch)
{
	return scratch->head.type == EV_SWITCH_OUT || scratch->head.type == EV_SYNC_THREAD;
}

/* What a runtime's step has done. It comes before each native one. */
enum runtime_step {
	STEP_NATIVE, /* nothing more: the native rules take the frame at hand */
	STEP_AGAIN,  /* it has recorded a frame or moved the walk, and is to be asked again */
	STEP_END,    /* the walk is over. The stack is incomplete unless the runtime has cleared that mark. */
};
