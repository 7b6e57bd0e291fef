/* The function zone. No return address is ever replaced: functions end at probes on their own instructions. Those may
 * be shared with other functions, or be skipped by an exception, so each thread has a list of its open functions, and
 * the events that come out of it always nest. */
#include "bpf/core/place.h"

#define NEAR_FRAMES 40
#define MAX_FAR_FRAMES (1 << 16)
/* An abandoned frame can look intact, where nothing has been written over it. One of its callers will not. */
#define FRAMES_EXAMINED 6

struct frame {
	__u64 slot, return_address, function;
	__u64 site;  /* the probe that it began at */
	__u64 label; /* the slot, made lower than the caller's label: inlined functions and tail calls share slots */
	bool may_jump, sampled;
};

struct frames {
	__u64 exec_id;
	__u32 tid, depth;
	/* Of the hit that is being handled. */
	union function_cookie cookie;
	__u32 cost_ns, kept;
	bool is_loop;
	struct frame now;
	struct frame near[NEAR_FRAMES];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct frames);
} open_frames SEC(".maps");

/* Those past NEAR_FRAMES, of all threads. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_FAR_FRAMES);
	__type(key, __u64); /* PAGE_KEY(tid, index) */
	__type(value, struct frame);
} far_frames SEC(".maps");

static struct frame blank_frame;

struct hit {
	struct thread *thread;
	struct frames *frames;
};

static __always_inline struct frame *frame_at(struct frames *frames, __u64 index)
{
	opaque(index);
	if (index < NEAR_FRAMES)
		return &frames->near[index];
	__u64 key = PAGE_KEY(frames->tid, index);

	return bpf_map_lookup_elem(&far_frames, &key);
}

static __always_inline __u32 take_cost(struct frames *frames)
{
	__u32 cost_ns = frames->cost_ns;

	frames->cost_ns = 0;
	return cost_ns + control.costs.record_ns;
}

__noinline int frame_pop(struct thread *thread, struct frames *frames, __u32 end)
{
	if (!thread || !frames)
		return 0;
	struct frame *frame = frame_at(frames, --frames->depth);

	if (frame && frame->sampled) {
		struct scratch *scratch = thread_record(thread, EVENT_OF(FUNCTION_EXIT));

		scratch->as.FUNCTION_EXIT.frame = frame->label;
		scratch->as.FUNCTION_EXIT.cost = end == FUNCTION_ABANDONED ? 0 : take_cost(frames);
		scratch->as.FUNCTION_EXIT.end = end;
		scratch->word[EVENT_ARG_COUNT(FUNCTION_EXIT)] = frame->function;
		scratch->head.frames = 1;
		scratch->head.marks = RECORD_AT_IP;
		emit(scratch, 0, ZONE_FUNCTION);
	}
	if (frames->depth >= NEAR_FRAMES)
		bpf_map_delete_elem(&far_frames, &(__u64){PAGE_KEY(frames->tid, frames->depth)});
	return 0;
}

/* Whether the stack has shrunk past the frame, or been written over. */
__noinline int frame_is_gone(struct frame *frame, __u64 slot)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!frame)
		return true;
	if (on_signal_stack(task, frame->slot) != on_signal_stack(task, slot))
		return on_signal_stack(task, frame->slot);
	return frame->slot < slot || return_address_at(frame->slot) != frame->return_address;
}

/* Whether the function that begins now shows that an open one has ended. */
static __always_inline bool entry_displaces(struct frames *frames, struct frame *frame)
{
	struct frame *now = &frames->now;

	if (frame_is_gone(frame, now->slot))
		return true;
	if (frame->slot != now->slot)
		return false;
	if (frame->site == now->site) {
		frames->is_loop = frames->cookie.loops && frame == frame_at(frames, frames->depth - 1);
		return !frames->is_loop;
	}
	if (frames->cookie.hook) /* unless it is inlined */
		return now->function == now->site - frames->cookie.distance;
	return !frame->may_jump;
}

static long examine_frame(__u32 below, struct hit *hit)
{
	struct frames *frames = hit->frames;
	__u32 index = frames->depth - 1 - below;
	struct frame *frame = frame_at(frames, index);

	if (!frame || entry_displaces(frames, frame))
		frames->kept = index;
	return frames->is_loop || index + FRAMES_EXAMINED <= frames->kept;
}

/* Tail calls that go round in a circle would nest without end, so a round ends where the next begins. */
static long pop_displaced(__u32 index __attribute__((unused)), struct hit *hit)
{
	struct frames *frames = hit->frames;
	struct frame *top = frame_at(frames, frames->depth - 1);
	bool jumped = top && top->may_jump && top->slot == frames->now.slot &&
		      top->return_address == frames->now.return_address;

	frame_pop(hit->thread, frames, jumped ? FUNCTION_JUMPED : FUNCTION_ABANDONED);
	return 0;
}

/* All that share a slot by tail calls return at once. At a hook only the one that it names does. */
static long pop_ended(__u32 index __attribute__((unused)), struct hit *hit)
{
	struct frames *frames = hit->frames;
	struct frame *top = frame_at(frames, frames->depth - 1);
	__u32 end = FUNCTION_ABANDONED;

	if (top && !frame_is_gone(top, frames->now.slot)) {
		if (frames->cookie.hook ? top->function == frames->now.function : top->slot == frames->now.slot)
			end = frames->cookie.jumps ? FUNCTION_JUMPED : FUNCTION_RETURNED;
		else if (top->slot != frames->now.slot)
			return 1;
	}
	frame_pop(hit->thread, frames, end);
	return frames->cookie.hook && end == FUNCTION_RETURNED;
}

/* Returns whether there was room. */
__noinline int frame_push(struct frames *frames)
{
	if (!frames)
		return false;
	struct frame *caller = frames->depth ? frame_at(frames, frames->depth - 1) : NULL, *now = &frames->now;
	__u64 index = frames->depth;

	now->label = caller && caller->label <= now->slot ? caller->label - 1 : now->slot;
	now->may_jump = frames->cookie.may_jump;
	now->sampled = place_is_recorded(now->function);
	/* Linux 6.1 takes no value from a function's argument, so the frame is added blank. */
	if (index >= NEAR_FRAMES)
		bpf_map_update_elem(&far_frames, &(__u64){PAGE_KEY(frames->tid, index)}, &blank_frame, BPF_ANY);
	struct frame *top = frame_at(frames, index);

	if (!top)
		return false;
	*top = *now;
	frames->depth++;
	return true;
}

__noinline int frames_enter(struct thread *thread, struct frames *frames)
{
	if (!thread || !frames)
		return 0;
	struct hit hit = {thread, frames};

	frames->kept = frames->depth;
	frames->is_loop = false;
	bpf_loop(frames->depth, examine_frame, &hit, 0);
	if (frames->is_loop)
		return 0;
	bpf_loop(frames->depth - frames->kept, pop_displaced, &hit, 0);
	if (!frame_push(frames))
		return count_loss(LOSS_CALLS_TOO_DEEP, 2);
	if (!frames->now.sampled)
		return 0;
	struct scratch *scratch = thread_record(thread, EVENT_OF(FUNCTION_ENTRY));

	scratch->as.FUNCTION_ENTRY.frame = frames->now.label;
	scratch->as.FUNCTION_ENTRY.cost = take_cost(frames);
	record_instruction(scratch, frames->now.function, ZONE_FUNCTION);
	return emit(scratch, 0, ZONE_FUNCTION);
}

__noinline int frames_exit(struct thread *thread, struct frames *frames)
{
	if (!thread || !frames)
		return 0;
	struct hit hit = {thread, frames};

	bpf_loop(frames->depth, pop_ended, &hit, 0);
	return 0;
}

static __always_inline __u64 slot_at_hook(struct pt_regs *regs, union function_cookie cookie)
{
	__u64 bytes = cookie.slot_words * 8UL, top = 0;

	if (cookie.slot_base == SLOT_REALIGNED)
		bpf_probe_read_user(&top, sizeof(top), (void *)(fp_of(regs) - bytes));
	else
		top = register_value(cookie.slot_base == SLOT_BY_FP ? CPU_FRAME_POINTER : CPU_STACK_POINTER) + bytes;
	return top - RETURN_ADDRESS_BYTES;
}

__noinline int frames_describe_hit(struct frames *frames)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = user_regs(task);

	if (!frames)
		return 0;
	if (frames->exec_id != task->self_exec_id)
		frames->depth = 0;
	frames->exec_id = task->self_exec_id;
	frames->cost_ns = trap_cost(frames->cookie.stepped) + control.costs.record_ns;
	frames->now.site = ip_of(regs);
	frames->now.function = frames->cookie.hook ? first_argument(regs) : frames->now.site - frames->cookie.distance;
	frames->now.slot = frames->cookie.hook ? slot_at_hook(regs, frames->cookie) : sp_of(regs);
	frames->now.return_address = return_address_at(frames->now.slot);
	return 0;
}

static __always_inline int on_function_site(struct pt_regs *regs)
{
	union function_cookie cookie = {bpf_get_attach_cookie(regs)};
	struct thread *thread = probed_thread(cookie.bits, ZONE_FUNCTION, trap_cost(cookie.stepped));

	if (!thread)
		return 0;
	struct frames *frames =
		bpf_task_storage_get(&open_frames, bpf_get_current_task_btf(), NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!frames) {
		count_loss(LOSS_NO_THREAD_STATE, 1);
		return 0;
	}
	/* What was open in another burst, or before the zone was sampled, may have ended unseen. */
	if (frames->cookie.pid != cookie.pid)
		frames->depth = 0;
	frames->tid = thread->tid;
	frames->cookie = cookie;
	frames_describe_hit(frames);
	if (cookie.enters)
		frames_enter(thread, frames);
	if (cookie.exits)
		frames_exit(thread, frames);
	return hit_end(thread, ZONE_FUNCTION);
}

UPROBE_PROGRAMS(function_site, on_function_site)
