/* The pthread and heap zones: library calls, each probe described by its cookie. */
#include "bpf/abi/libc.h"
#include "bpf/core/place.h"
#include "bpf/core/signal_stack.h"

/* How far from its entry a function may call another that is probed. */
#define OUTER_CALL_REACH 2048

struct block {
	__u64 pid, address;
};

/* Under --rate: the blocks whose allocation was recorded, so that their release is too. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 17);
	__type(key, struct block);
	__type(value, __u8);
} sampled_blocks SEC(".maps");

static __always_inline __u32 zone_of(union call_cookie cookie)
{
	return cookie.heap ? ZONE_HEAP : ZONE_PTHREAD;
}

static __always_inline struct open_call *call_at(struct thread *thread, __u64 depth)
{
	opaque(depth);
	return &thread->calls[depth % MAX_OPEN_CALLS];
}

__noinline int note_sampled_block(__u32 pid, __u64 address)
{
	struct block block = {pid, address};
	__u8 present = 1;

	if (bpf_map_update_elem(&sampled_blocks, &block, &present, BPF_ANY) != 0)
		control.all_frees = true;
	return 0;
}

/* A call that releases a block follows that block's fate, so that each recorded block stands for `rate` of them. */
__noinline int release_is_recorded(__u32 pid, __u64 address, __u32 type)
{
	struct block block = {pid, address};

	if (control.rate <= 1 || !address)
		return call_is_recorded(type);
	return bpf_map_delete_elem(&sampled_blocks, &block) == 0 || control.all_frees;
}

/* Whether an open call still encloses the one that begins now. Exceptions and longjmp end calls without a return. */
__noinline int call_encloses(struct open_call *outer, struct open_call *inner)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!outer || !inner)
		return false;
	/* A tail call, unless it is the same function being called again. */
	if (outer->sp == inner->sp)
		return outer->return_address == inner->return_address && outer->cookie.site != inner->cookie.site;
	if (outer->sp < inner->sp && !(on_signal_stack(task, inner->sp) && !on_signal_stack(task, outer->sp)))
		return false;
	return return_address_at(outer->sp) == outer->return_address;
}

/* One call of the user's is one pair of events, whatever it calls in turn. */
static __always_inline bool is_part_of(const struct open_call *outer, const struct open_call *call)
{
	if (outer->cookie.heap)
		return call->cookie.heap;
	/* The same wrapper again is another fibre's call. */
	return (outer->cookie.wrapper || call->cookie.wrapper) && outer->cookie.site != call->cookie.site &&
	       outer->cookie.type == call->cookie.type && outer->first == call->first;
}

/* Whether the call is a part of one that is open already. */
__noinline int call_is_inner(struct thread *thread)
{
	if (!thread)
		return false;
	for (int i = 0; i < MAX_OPEN_CALLS && thread->depth; i++) {
		struct open_call *outer = call_at(thread, thread->depth - 1U);

		if (call_encloses(outer, &thread->call))
			return is_part_of(outer, &thread->call);
		thread->depth--;
	}
	return false;
}

/* In a burst no exit is probed, so the call before may have ended long ago, and left its return address on the stack.
 * It encloses this one only if it has jumped here, or if this one was made from its code. */
__noinline int burst_call_is_inner(struct thread *thread)
{
	if (!thread)
		return false;
	struct open_call *outer = &thread->burst_call, *call = &thread->call;

	if (outer->cookie.pid != call->cookie.pid ||
	    (outer->sp != call->sp && call->return_address - outer->ip > OUTER_CALL_REACH))
		return false;
	return call_encloses(outer, call) && is_part_of(outer, call);
}

/* free has no return probe, so an operator delete or a wrapper that ends in it is known by its pointer. */
static __always_inline bool free_is_inner(struct thread *thread, struct open_call *call)
{
	bool inner = thread->last_free_sp >= call->sp && thread->last_free == call->first &&
		     thread->last_free_site != call->cookie.site;

	thread->last_free = call->first;
	thread->last_free_sp = inner ? 0 : call->sp;
	thread->last_free_site = call->cookie.site;
	return inner;
}

/* Ends the record with the call site or the whole stack. */
static __always_inline int emit_call(struct scratch *scratch, struct open_call *call, bool with_stack)
{
	__u64 args = scratch->head.args;

	if (with_stack) {
		walk_from(scratch, call->return_address, call->sp + RETURN_ADDRESS_BYTES, call->fp);
		unwind_current(scratch, RECORD_MAX_FRAMES);
	} else {
		opaque(args);
		scratch->word[args % 8] = call->return_address;
		scratch->head.frames = call->return_address != 0;
	}
	return emit(scratch, 0, zone_of(call->cookie));
}

/* Every library call's events begin with its inputs, of which there are two at most. */
static __always_inline void set_inputs(struct scratch *scratch, const struct open_call *call)
{
	scratch->as.call.first = call->first;
	scratch->as.call.second = call->second;
}

static __always_inline __u8 input_count(union call_cookie cookie)
{
	return (cookie.first != OPERAND_NONE) + (cookie.second != OPERAND_NONE);
}

/* The frames are those of the record in the thread's scratch, which has no arguments. */
__noinline int log_call(struct thread *thread, __u64 address, __u64 size, __u32 site)
{
	__u64 index = __sync_fetch_and_add(&control.burst_log.count, 1);

	if (!thread)
		return 0;
	if (index == BURST_LOG_CALLS - 1)
		control.burst.until_ns = bpf_ktime_get_boot_ns();
	opaque(index);
	if (index >= BURST_LOG_CALLS)
		return 0;
	struct logged_call *logged = &control.burst_log.calls[index];

	logged->address = address;
	logged->size = size;
	logged->tid = thread->tid;
	logged->site = site;
	logged->frame_count = thread->scratch.head.frames;
	logged->marks = thread->scratch.head.marks;
	bpf_probe_read_kernel(logged->frames, sizeof(logged->frames), thread->scratch.word);
	return 0;
}

__noinline int log_block(struct thread *thread, __u32 holder, __u32 site)
{
	if (!thread)
		return 0;
	__u64 block = register_value(holder);

	record_place(thread_record(thread, 0, 0), ZONE_HEAP, LOGGED_FRAMES);
	return log_call(thread, block, 0, site);
}

__noinline int log_size(struct thread *thread, __u64 size, __u32 site)
{
	if (!thread)
		return 0;
	record_place(&thread->scratch, ZONE_HEAP, PATH_FRAMES);
	return log_call(thread, 0, size, site);
}

static __always_inline __u32 size_operand(union call_cookie cookie)
{
	if (cookie.type == EV_BEFORE_CALLOC)
		return OPERAND_PRODUCT;
	return cookie.second == OPERAND_NONE ? cookie.first : cookie.second;
}

static __always_inline __u64 requested_bytes(const struct open_call *call)
{
	if (call->cookie.type == EV_BEFORE_CALLOC)
		return call->first * call->second;
	return call->cookie.second == OPERAND_NONE ? call->first : call->second;
}

__noinline int log_entry(struct thread *thread)
{
	if (!thread || thread->call.cookie.result != RESULT_POINTER)
		return 0;
	struct open_call *call = &thread->call;
	struct scratch *scratch = thread_record(thread, 0, 0);

	walk_from(scratch, call->return_address, call->sp + RETURN_ADDRESS_BYTES, call->fp);
	unwind_current(scratch, stacks_on(ZONE_HEAP) ? PATH_FRAMES : 1);
	return log_call(thread, call->ip, requested_bytes(call),
			call->cookie.type << ENTRY_TYPE_SHIFT | size_operand(call->cookie));
}

/* Only the entries of calls are probed, so an allocation has its stack here. */
__noinline int burst_call_begin(struct thread *thread)
{
	if (!thread || burst_call_is_inner(thread))
		return 0;
	struct open_call *call = &thread->call;
	struct burst_thread *account = burst_thread_of(thread);
	__u32 type = call->cookie.type;

	if (!(CALL_SET_WORD(&control.burst.calls, type) & CALL_SET_BIT(type)))
		__sync_fetch_and_or(&CALL_SET_WORD(&control.burst.calls, type), CALL_SET_BIT(type));
	if (type == EV_BEFORE_FREE && free_is_inner(thread, call))
		return 0;
	if (call->cookie.result != RESULT_NONE) {
		thread->last_free_sp = 0;
		thread->burst_call = *call;
		if (account) {
			account->unprobed_exits++;
			account->early_exits += call->cookie.ends_early;
		}
	}
	if (control.burst_log.is_wanted)
		return log_entry(thread);
	if (!call_is_recorded(type))
		return 0;
	struct scratch *scratch = thread_record(thread, type, input_count(call->cookie));

	set_inputs(scratch, call);
	return emit_call(scratch, call, type != EV_BEFORE_FREE && stacks_on(zone_of(call->cookie)));
}

__noinline int call_begin(struct thread *thread)
{
	if (!thread || (thread->depth && call_is_inner(thread)))
		return 0;
	struct open_call *call = &thread->call;
	__u32 type = call->cookie.type;

	if (type == EV_BEFORE_FREE && free_is_inner(thread, call))
		return 0;
	if (type == EV_BEFORE_FREE || type == EV_BEFORE_REALLOC)
		call->sampled = release_is_recorded(thread->pid, call->first, type);
	else
		call->sampled = type == EV_MAIN || call_is_recorded(type);
	if (call->cookie.result != RESULT_NONE) {
		if (thread->depth >= MAX_OPEN_CALLS)
			return count_loss(LOSS_CALLS_TOO_DEEP, 2);
		thread->last_free_sp = 0;
		*call_at(thread, thread->depth++) = *call;
	}
	if (!call->sampled)
		return 0;
	struct scratch *scratch = thread_record(thread, type, input_count(call->cookie));

	set_inputs(scratch, call);
	return emit_call(scratch, call, !call->cookie.heap && stacks_on(ZONE_PTHREAD));
}

static __always_inline __u64 call_result(struct open_call *call, __u64 returned)
{
	__u64 stored = 0;

	if (call->cookie.result == RESULT_POINTER)
		return returned;
	if (call->cookie.result != RESULT_THROUGH_1)
		return (__s64)(int)returned;
	if ((int)returned == 0)
		bpf_probe_read_user(&stored, sizeof(stored), (void *)call->out);
	return stored;
}

/* Pairs by the stack pointer that the call began with. A return that matches nothing is an inner call's. */
__noinline int call_end(struct thread *thread, __u64 sp, __u64 returned)
{
	struct open_call *call = NULL;

	if (!thread)
		return 0;
#pragma nounroll
	for (__u32 below = 1; below <= MAX_OPEN_CALLS && below <= thread->depth && !call; below++) {
		if (call_at(thread, thread->depth - below)->sp == sp) {
			thread->depth -= below;
			call = call_at(thread, thread->depth);
		}
	}
	if (!call || !call->sampled || !zone_on(zone_of(call->cookie)))
		return 0;
	__u64 result = call_result(call, returned), inputs = input_count(call->cookie);
	struct scratch *scratch = thread_record(thread, call->cookie.type + 1, inputs + 1);

	set_inputs(scratch, call);
	if (call->cookie.result == RESULT_THREAD) {
		scratch->as.AFTER_PTHREAD_CREATE.child = result == 0 ? thread->last_child : 0;
		scratch->as.AFTER_PTHREAD_CREATE.routine = call->first;
		scratch->head.args = ++inputs + 1;
	}
	opaque(inputs);
	scratch->word[inputs % 4] = result;
	if (call->cookie.heap && control.rate > 1 && result)
		note_sampled_block(thread->pid, result);
	return emit_call(scratch, call, call->cookie.heap && stacks_on(ZONE_HEAP));
}

/* A function that has jumped to another probed one ends with it. musl's pthread_mutex_lock makes a chain of three. */
static __always_inline void calls_end(struct thread *thread, __u64 sp, __u64 returned)
{
#pragma nounroll
	for (int i = 0; i < MAX_OPEN_CALLS; i++) {
		call_end(thread, sp, returned);
		if (!thread->depth || call_at(thread, thread->depth - 1U)->sp != sp)
			break;
	}
}

/* The first four arguments are in the scratch. */
static __always_inline __u64 operand(struct scratch *scratch, __u64 which)
{
	if (which >= OPERAND_CONSTANT)
		return which - OPERAND_CONSTANT;
	__u64 index = (which >= OPERAND_2_UINT ? which - OPERAND_2_UINT + OPERAND_2 : which) - OPERAND_1;

	opaque(index);
	return which >= OPERAND_2_UINT ? (__u32)scratch->word[index % 4] : scratch->word[index % 4];
}

static __always_inline void call_describe(struct thread *thread)
{
	struct open_call *call = &thread->call;
	__u64 address; /* on the stack, where the kernel has less to check; 0 after a failure */

	bpf_probe_read_user(&address, sizeof(address), (void *)call->sp);
	call->return_address = address;
	if (address == trampoline_of(bpf_get_current_task_btf()))
		call->return_address = return_address_at(call->sp);
	call->first = operand(&thread->scratch, call->cookie.first);
	call->second = operand(&thread->scratch, call->cookie.second);
	call->out = thread->scratch.as.call.first;
}

/* As glibc's pthread_cond_wait calls what pthread_mutex_unlock jumps to. */
__noinline int calls_callee_directly(struct thread *thread)
{
	return thread && thread->call.ip - direct_call_target(thread->call.return_address) < CALLEE_SITE_REACH;
}

__noinline int check_signal_stack(struct thread *thread)
{
	if (!thread || control.signal_stack_pid || !handles_signals_above(bpf_get_current_task_btf(), thread->call.sp))
		return 0;
	control.signal_stack_pid = thread->pid;
	return advise(thread, ADVICE_SIGNAL_STACK);
}

static __always_inline void pass_exit(struct thread *thread, union call_cookie cookie, struct pt_regs *regs)
{
	__u64 returned = call_result_of(regs), sp = sp_of(regs);

	/* Or the compiler makes one load at a computed offset, which older verifiers refuse. */
	opaque(returned);
	opaque(sp);
	if (cookie.first == POINT_JUMP_TO_MEMSET) {
		returned = first_argument(regs);
	} else if (cookie.first != POINT_RET) {
		sp = (cookie.end.slot_by_fp ? fp_of(regs) : sp) + cookie.end.slot_words * sizeof(__u64);
		returned = cookie.end.base == CPU_NO_REGISTER ? 0 : register_value(cookie.end.base);
		returned += cookie.end.addend;
		if (cookie.end.is_32bit)
			returned = (__u32)returned;
	}
	calls_end(thread, sp, returned);
}

static __always_inline void pass_point(struct thread *thread, union call_cookie cookie, struct pt_regs *regs)
{
	bool is_branch = cookie.first == POINT_BRANCH_TO_RET || cookie.first >= POINT_BRANCH_TO_ENTRY;

	if (is_branch && !branch_is_taken(cookie.second, flags_of(regs)))
		return;
	if (cookie.first < POINT_JUMP_TO_ENTRY)
		pass_exit(thread, cookie, regs);
	else
		thread->reentry_sp = sp_of(regs);
}

static __always_inline void pass_call(struct thread *thread, union call_cookie cookie, struct pt_regs *regs)
{
	struct scratch *scratch = thread_record(thread, 0, 0);

	scratch->as.call.first = first_argument(regs);
	scratch->as.call.second = second_argument(regs);
	scratch->as.call.third = third_argument(regs);
	scratch->as.call.fourth = fourth_argument(regs);
	log_size(thread,
		 cookie.second == OPERAND_PRODUCT ? scratch->as.call.first * scratch->as.call.second
						  : operand(scratch, cookie.second),
		 cookie.site);
}

static __always_inline void pass_entry(struct thread *thread, union call_cookie cookie, struct pt_regs *regs)
{
	thread->call.cookie = cookie;
	thread->call.ip = ip_of(regs);
	thread->call.sp = sp_of(regs) + 8 * cookie.pushed;
	thread->call.fp = fp_of(regs);
	/* The function has begun its own frame. No caller's frame is down here. */
	if (cookie.pushed && thread->call.fp == sp_of(regs))
		bpf_probe_read_user(&thread->call.fp, sizeof(thread->call.fp), (void *)thread->call.fp);
	if (thread->call.sp == thread->reentry_sp) {
		thread->reentry_sp = 0;
		return;
	}
	thread->scratch.as.call.first = first_argument(regs);
	thread->scratch.as.call.second = second_argument(regs);
	thread->scratch.as.call.third = third_argument(regs);
	thread->scratch.as.call.fourth = fourth_argument(regs);
	call_describe(thread);
	if (cookie.type == EV_BEFORE_FREE && !cookie.wrapper &&
	    thread->call.return_address - thread->call.ip < LIBC_OWN_FREE_REACH)
		return;
	if (cookie.in_callee && calls_callee_directly(thread))
		return;
	if (thread->hit.in_burst)
		burst_call_begin(thread);
	else
		call_begin(thread);
	if (bpf_get_current_task_btf()->sas_ss_size)
		check_signal_stack(thread);
}

/* At a function's entry site, at one of its exits, or at a jump back to its entry. */
static __always_inline int on_call_site(struct pt_regs *regs)
{
	union call_cookie cookie = {bpf_get_attach_cookie(regs)};
	bool shares_trap = !cookie.type && cookie.first == POINT_BRANCH_BETWEEN_ENTRIES;
	struct thread *thread =
		probed_thread(cookie.bits, zone_of(cookie), shares_trap ? 0 : trap_cost(cookie.stepped));

	if (!thread)
		return 0;
	/* Or clang 19 keeps what it has derived from the cookie on the stack, which is then too large. */
	opaque(cookie.bits);
	if (cookie.type)
		pass_entry(thread, cookie, regs);
	else if (cookie.first == POINT_CALL)
		pass_call(thread, cookie, regs);
	else if (cookie.first == POINT_BLOCK)
		log_block(thread, cookie.second, cookie.site);
	else
		pass_point(thread, cookie, regs);
	return hit_end(thread, zone_of(cookie));
}

static __always_inline int on_call_return(struct pt_regs *regs)
{
	union call_cookie cookie = {bpf_get_attach_cookie(regs)};
	struct thread *thread = probed_thread(cookie.bits, zone_of(cookie), control.costs.return_ns);

	if (!thread)
		return 0;
	calls_end(thread, sp_of(regs) - RETURN_ADDRESS_BYTES, call_result_of(regs));
	return hit_end(thread, zone_of(cookie));
}

UPROBE_PROGRAMS(call_site, on_call_site)
UPROBE_PROGRAMS(call_return, on_call_return)
