/* The syscall zone. */
#include "bpf/core/hits.h"
#include "bpf/core/rings.h"
#include "bpf/core/skips.h"
#include "bpf/core/unwind.h"
#include "bpf/zones/payload.h"

#define SHORT_STRING 512
#define LONG_STRING 4097 /* PATH_MAX, and a byte by which to tell a longer one */
#define MAX_SOCKADDR 128
#define MAX_ARGS EVENT_ARG_COUNT(SYSCALL_ENTRY)
#define UNREADABLE (ENTRY_DATA_UNREADABLE | ENTRY_DATA2_UNREADABLE)

/* A stack and what the syscall was handed share the scratch. */
#define FRAMES_BEFORE_INPUTS 64
#define STRING_AFTER_STACK 256

struct long_record {
	struct record head;
	__u64 word[MAX_ARGS];
	char data[2 * LONG_STRING];
};

_Static_assert(RECORD_STRIDE(sizeof(struct long_record)) <= RING_SLACK, "the longest record fits at a ring's end");

static __always_inline __u64 argument(struct scratch *scratch, __u64 number)
{
	number--;
	opaque(number);
	return number < SYSCALL_ARGUMENTS ? scratch->word[ARGUMENTS_AT + number] : 0;
}

/* Returns the size with the terminator. A null pointer is an empty string, and no fault. */
static __always_inline __u64 copy_string(struct record *head, char *to, __u32 room, __u64 address, __u8 unreadable)
{
	long size = address ? bpf_probe_read_user_str(to, room, (void *)address) : 0;

	if (size < 0)
		head->flags |= unreadable;
	if (size == room)
		head->flags |= ENTRY_DATA_TRUNCATED;
	if (size <= 0) {
		to[0] = '\0';
		size = 1;
	}
	return size;
}

static __always_inline __u64 copy_strings(struct record *head, char *to, __u32 room, __u64 first, __u64 second)
{
	__u64 size = copy_string(head, to, room, first, ENTRY_DATA_UNREADABLE);

	opaque(size);
	if (size > room || (head->marks & RECORD_DATA_MASK) != RECORD_STRINGS)
		return size;
	return size + copy_string(head, to + size, room, second, ENTRY_DATA2_UNREADABLE);
}

/* For the rare path that the scratch has no room for. */
__noinline int emit_long_strings(struct scratch *scratch, __u64 first, __u64 second)
{
	struct cpu_state *cpu = this_cpu();

	if (!scratch || !cpu)
		return 0;
	struct long_record *record = (void *)ring_reserve(cpu, sizeof(*record));
	__u64 args = scratch->head.args;

	if (!record)
		return count_loss(LOSS_RING_FULL, 1);
	scratch->head.flags &= ~(ENTRY_DATA_TRUNCATED | UNREADABLE);
	scratch->head.cpu = bpf_get_smp_processor_id();
	scratch->head.time_ns = bpf_ktime_get_boot_ns();
	record->head = scratch->head;
	__builtin_memcpy(record->word, scratch->word, sizeof(record->word));
	opaque(args);
	if (args <= MAX_ARGS)
		copy_strings(&record->head, (char *)&record->word[args], LONG_STRING, first, second);
	ring_commit(record, sizeof(*record));
	return 0;
}

__noinline int emit_with_strings(struct scratch *scratch, __u32 first_arg, __u32 second_arg)
{
	if (!scratch)
		return 0;
	__u64 first = argument(scratch, first_arg), second = argument(scratch, second_arg);
	__u64 args = scratch->head.args, words = args + scratch->head.frames, size;

	opaque(args);
	opaque(words);
	if (args > MAX_ARGS || words > MAX_ARGS + FRAMES_BEFORE_INPUTS)
		return 0;
	scratch->head.marks |= second_arg ? RECORD_STRINGS : RECORD_STRING;
	if (scratch->head.frames) {
		size = copy_strings(&scratch->head, (char *)&scratch->word[words], STRING_AFTER_STACK, first, second);
		if (!(scratch->head.flags & ENTRY_DATA_TRUNCATED))
			return emit(scratch, size, ZONE_SYSCALL);
		/* A whole path is worth more than the stack. */
		scratch->head.flags &= ~ENTRY_DATA_TRUNCATED;
		scratch->head.marks &= RECORD_DATA_MASK;
		scratch->head.frames = 0;
	}
	size = copy_strings(&scratch->head, (char *)&scratch->word[args], SHORT_STRING, first, second);
	if (scratch->head.flags & ENTRY_DATA_TRUNCATED)
		return emit_long_strings(scratch, first, second);
	return emit(scratch, size, ZONE_SYSCALL);
}

__noinline int emit_with_sockaddr(struct scratch *scratch, __u64 address, __u64 size)
{
	if (!scratch)
		return 0;
	__u64 words = scratch->head.args + scratch->head.frames;

	if (size > MAX_SOCKADDR) {
		size = MAX_SOCKADDR;
		scratch->head.flags |= ENTRY_DATA_TRUNCATED;
	}
	opaque(words);
	opaque(size);
	if (words > MAX_ARGS + FRAMES_BEFORE_INPUTS || size > MAX_SOCKADDR)
		return 0;
	scratch->head.marks |= RECORD_BINARY;
	if (bpf_probe_read_user(&scratch->word[words], size, (void *)address) != 0) {
		scratch->head.flags |= ENTRY_DATA_UNREADABLE;
		size = 0;
	}
	return emit(scratch, size, ZONE_SYSCALL);
}

/* Emits the record with what the syscall was handed in memory. */
static __always_inline void emit_with_inputs(struct scratch *scratch, const struct syscall_copy *copy)
{
	if (copy->string_arg[0])
		emit_with_strings(scratch, copy->string_arg[0], copy->string_arg[1]);
	else if (copy->sockaddr_arg && argument(scratch, copy->sockaddr_arg))
		emit_with_sockaddr(scratch, argument(scratch, copy->sockaddr_arg),
				   (__u32)argument(scratch, copy->sockaddr_arg + 1));
	else
		emit(scratch, 0, ZONE_SYSCALL);
}

static __always_inline bool is_probe_syscall(__u64 number, bool compat)
{
	return !compat && (number == NR_URETPROBE || number == NR_UPROBE);
}

static __always_inline void record_entry(struct thread *thread, struct pt_regs *regs, __u64 number, bool compat)
{
	thread->syscall_epoch = control.syscall_epoch;
	if (!call_is_recorded(EVENT_TYPE_LIMIT + number % SYSCALL_SLOTS)) {
		thread->syscall = UNSAMPLED_SYSCALL;
		return;
	}
	const struct syscall_copy *copy = copy_rules(number, compat);
	struct scratch *scratch = thread_record(thread, EV_SYSCALL_ENTRY, 1 + copy->arg_count);

	scratch->as.SYSCALL_ENTRY.number = number;
	scratch->head.flags = compat ? ENTRY_COMPAT : 0;
	syscall_arguments(regs, compat, (union syscall_args *)&scratch->as.SYSCALL_ENTRY.arg0);
	bool has_inputs = copy->string_arg[0] || copy->sockaddr_arg;

	if (has_inputs)
		__builtin_memcpy(arguments_in(scratch), &scratch->as.SYSCALL_ENTRY.arg0, sizeof(union syscall_args));
	if (stacks_on(ZONE_SYSCALL))
		record_place(scratch, ZONE_SYSCALL, has_inputs ? FRAMES_BEFORE_INPUTS : RECORD_MAX_FRAMES);
	if (has_inputs)
		emit_with_inputs(scratch, copy);
	else
		emit_inline(scratch, 0);
	thread->syscall = number & 0x7fffffff;
	thread->syscall_flags = scratch->head.flags;
}

static __always_inline int on_syscall_enter(__u64 *args)
{
	__u32 tgid = current_tgid();
	__u64 number = args[1];

	if (!is_target(tgid)) {
		if (tgid != control.awaited_tgid || number != NR_EXECVE)
			return count_foreign_syscall();
		adopt_current(ORIGIN_LAUNCH);
	}
	bool compat = in_compat_syscall(bpf_get_current_task_btf());

	charge_syscall_hooks(ZONE_SYSCALL);
	if (!zone_on(ZONE_SYSCALL) || is_probe_syscall(number, compat))
		return 0;
	struct thread *thread = current_thread();

	if (!thread || !hit_begin(thread, ZONE_SYSCALL, control.costs.syscall_hooks_ns))
		return 0;
	record_entry(thread, (struct pt_regs *)args[0], number, compat);
	return hit_end(thread, ZONE_SYSCALL);
}

/* A payload is taken at the exit, when the kernel has brought its pages in and the result says how much of it counts.
 */
static __always_inline void emit_exit(struct scratch *scratch, struct pt_regs *regs, __u8 entry_flags, __s64 result)
{
	bool compat = entry_flags & ENTRY_COMPAT;
	const struct syscall_copy *copy = copy_rules(scratch->as.SYSCALL_EXIT.number, compat);
	bool has_payload = control.level == LEVEL_DATA && copy->data_arg && result > 0;
	bool retries = entry_flags & UNREADABLE;

	if (has_payload || retries)
		syscall_arguments(regs, compat, arguments_in(scratch));
	/* After exec the arguments are gone, but the kernel has put the path on the new stack, after the environment.
	 */
	if (retries && copy->replaces_program && result == 0)
		scratch->word[ARGUMENTS_AT] = scratch->word[ARGUMENTS_AT + 1] = bpf_get_current_task_btf()->mm->env_end;
	if (has_payload)
		emit(scratch,
		     payload_copy(scratch, copy->data_form, argument(scratch, copy->data_arg),
				  argument(scratch, copy->data_arg + 1)),
		     ZONE_SYSCALL);
	else if (retries)
		emit_with_inputs(scratch, copy);
	else
		emit_inline(scratch, 0);
}

static __always_inline void record_exit(struct thread *thread, struct pt_regs *regs, __s64 result)
{
	/* The number is the entry's: rt_sigreturn and exec change the register. */
	__s64 number = thread->syscall;
	__u8 flags = thread->syscall_flags;

	thread->syscall = NO_SYSCALL;
	if (number == NO_SYSCALL || thread->syscall_epoch != control.syscall_epoch) {
		bool compat = in_compat_syscall(bpf_get_current_task_btf());

		number = (__s64)syscall_number(regs);
		flags = compat ? ENTRY_UNPAIRED | ENTRY_COMPAT : ENTRY_UNPAIRED;
		if (number < 0 || is_probe_syscall(number, compat))
			return;
	}
	if (number == UNSAMPLED_SYSCALL)
		return;
	struct scratch *scratch = thread_record(thread, EVENT_OF(SYSCALL_EXIT));

	scratch->as.SYSCALL_EXIT.number = number;
	scratch->as.SYSCALL_EXIT.result = result;
	scratch->head.flags = flags & (ENTRY_COMPAT | ENTRY_UNPAIRED);
	emit_exit(scratch, regs, flags, result);
}

static __always_inline int on_syscall_exit(__u64 *args)
{
	if (!is_target(current_tgid()) || !zone_on(ZONE_SYSCALL))
		return 0;
	struct thread *thread = current_thread();

	if (!thread || !hit_begin(thread, ZONE_SYSCALL, 0))
		return 0;
	record_exit(thread, (struct pt_regs *)args[0], (__s64)args[1]);
	return hit_end(thread, ZONE_SYSCALL);
}

PROGRAM_WITH_SPARE("tp_btf/sys_enter", syscall_enter, SPARED_SYSCALL_ENTER, on_syscall_enter)

PROGRAM_WITH_SPARE("tp_btf/sys_exit", syscall_exit, SPARED_SYSCALL_EXIT, on_syscall_exit)
