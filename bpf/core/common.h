/* What every zone's programs use: the scope, the accounts of cost, and the way into the rings. */
#pragma once

#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/core/thread.h"

#define TIMED_ONE_IN 16
#define WARM_RUN_IN_RECORDS 2
#define WARM_WALK_IN_RECORDS 16
#define LONGEST_RUN_IN_RECORDS 400ULL
#define GOLDEN_RATIO_64 0x9e3779b97f4a7c15ULL /* for hashing by multiplication */

/* Keeps the compiler from undoing a bound that the verifier needs to see. */
#define opaque(value) asm volatile("" : "+r"(value))

extern const volatile struct fixed fixed;
extern struct control control;
extern __u64 scope_bits[KERNEL_PID_LIMIT / 64];

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps") __weak;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* the worker sets it */
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpus SEC(".maps") __weak;

/* Defines a scratch on each CPU, for programs that may interrupt a thread's use of its own. Programs that share one
 * must not be able to interrupt or preempt each other. */
#define CPU_SCRATCH(name)                                \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); \
		__uint(max_entries, 1);                  \
		__type(key, __u32);                      \
		__type(value, struct scratch);           \
	} name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */

/* Stamps the record with the time and CPU, and puts it and `data_size` bytes of data into this CPU's ring. */
extern int emit(struct scratch *scratch, __u32 data_size, __u32 zone);
/* Likewise, into the ring that floods of other events cannot fill. */
extern int emit_lifecycle(struct scratch *scratch, __u32 data_size, __u32 urgent);
extern int count_loss(__u32 cause, __u32 events);
/* Whether this call is recorded under --rate and --count. Each `kind` is counted apart, and so gets its share. */
extern int sample_call(__u32 kind);
/* The id of that struct pid in the tracer's PID namespace, where that is a nested one; 0 if it has none there. */
extern __u32 translate_id(__u64 address);
/* Gives the current thread its state and announces it. */
extern int adopt_current(__u32 origin);

/* 1 or 0, without the branch that a comparison is in BPF. */
static __always_inline __u64 is_nonzero(__u64 value)
{
	__u64 negated = -value;

	opaque(negated);
	return (value | negated) >> 63;
}

/* A pointer as a number, which the verifier lets a global function take. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

static __always_inline bool zone_on(__u32 zone)
{
	return control.zones & ZONE_BIT(zone);
}

static __always_inline bool has_part(enum program_part part)
{
	return fixed.parts & part;
}

static __always_inline bool stacks_on(__u32 zone)
{
	return fixed.stacks & ZONE_BIT(zone);
}

static __always_inline bool call_is_recorded(__u32 kind)
{
	return (control.rate <= 1 && !control.counting) || sample_call(kind);
}

static __always_inline __u64 *scope_word(__u32 tgid)
{
	__u64 index = tgid / 64;

	opaque(index);
	return &scope_bits[index % (KERNEL_PID_LIMIT / 64)];
}

/* The kernel's own id. Recent kernels make this two loads, where the helper for ids is a call. */
static __always_inline __u32 current_tgid(void)
{
	return bpf_get_current_task_btf()->tgid;
}

static __always_inline __u64 scope_bit(__u32 tgid)
{
	return *scope_word(tgid) >> (tgid % 64) & 1;
}

/* Takes the kernel's own id. It is all that a process out of scope pays for. */
static __always_inline bool in_scope(__u32 tgid)
{
	return scope_bit(tgid);
}

/* For a process in scope. It has no branch, so the verifier has no more paths to follow than for a target alone. */
static __always_inline bool is_peer(__u32 tgid)
{
	__u64 matches = 0;

	for (int i = 0; i < MAX_PEERS; i++)
		matches |= (__u64)(control.peer_tgids[i] ^ tgid) - 1;
	opaque(matches);
	return matches >> 63;
}

/* The zones of calls record only these. */
static __always_inline bool is_target(__u32 tgid)
{
	return in_scope(tgid) && !is_peer(tgid);
}

static __always_inline __u32 task_tid(struct task_struct *task)
{
	return fixed.is_nested ? translate_id((__u64)BPF_CORE_READ(task, thread_pid)) : (__u32)task->pid;
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return fixed.is_nested ? translate_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid)) : (__u32)task->tgid;
}

static __always_inline struct pt_regs *user_regs(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

/* Not so a kernel thread, nor one of io_uring's workers, whose saved registers are a stale copy of its creator's. */
static __always_inline bool runs_user_code(struct task_struct *task)
{
	return task->mm && ip_of(user_regs(task));
}

static __always_inline struct cpu_state *this_cpu(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&cpus, &cpu);
}

static __always_inline void charge(__u32 zone, __u32 cost_ns)
{
	struct cpu_state *cpu = this_cpu();

	if (cpu)
		cpu->cost_ns[zone % ZONE_LIMIT] += cost_ns;
}

/* The way into a program is calibrated in a loop. Between a real program's own work it costs more, on colder caches.
 * Most of a trap is the processor's own work, which that does not change. */
static __always_inline void charge_syscall_hooks(__u32 zone)
{
	charge(zone, control.costs.syscall_hooks_ns * 6 / 5);
}

static __always_inline void charge_trap(__u32 zone, __u32 calibrated_ns)
{
	charge(zone, calibrated_ns + calibrated_ns / 10);
}

/* For a program that is too short to time itself. */
static __always_inline void charge_short_run(__u32 zone)
{
	charge(zone, control.costs.record_ns);
}

/* A program costs up to twice as much in a real service as in a loop, where its memory is in the cache. So it is timed
 * where it runs. To read the clock costs too, so only one run in TIMED_ONE_IN is. Returns 0 for the others. */
static __always_inline __u64 timing_begin_on(struct cpu_state *cpu)
{
	return ++cpu->runs * GOLDEN_RATIO_64 > ~0ULL / TIMED_ONE_IN ? 0 : bpf_ktime_get_boot_ns();
}

static __always_inline __u64 timing_begin(void)
{
	struct cpu_state *cpu = this_cpu();

	return cpu ? timing_begin_on(cpu) : 0;
}

/* Bounded, because the task may have been preempted meanwhile. */
static __always_inline __u32 time_since(__u64 began_ns)
{
	__u64 took_ns = bpf_ktime_get_boot_ns() - began_ns, most_ns = LONGEST_RUN_IN_RECORDS * control.costs.record_ns;

	return took_ns < most_ns ? took_ns : most_ns;
}

/* What a run takes with warm caches, at most, in units of costs.record_ns. */
static __always_inline __u32 warm_records(__u32 zone)
{
	return stacks_on(zone) ? WARM_WALK_IN_RECORDS : WARM_RUN_IN_RECORDS;
}

/* Time beyond that has gone on cache misses. Each has evicted a line of the target's, which then pays as much again. */
static __always_inline __u32 with_evictions(__u32 took_ns, __u32 records)
{
	__u32 warm_ns = records * control.costs.record_ns;

	return took_ns > warm_ns ? 2 * took_ns - warm_ns : took_ns;
}

static __always_inline void timing_end(__u32 zone, __u64 began_ns)
{
	if (began_ns)
		charge(zone, TIMED_ONE_IN * with_evictions(time_since(began_ns), warm_records(zone)));
}

/* For a run that is rare and long, of which one in TIMED_ONE_IN would say little. */
static __always_inline void charge_since(__u32 zone, __u64 began_ns)
{
	charge(zone, with_evictions(time_since(began_ns), warm_records(zone)));
}

static __always_inline int count_foreign_syscall(void)
{
	struct cpu_state *cpu = this_cpu();

	if (cpu)
		cpu->foreign_syscalls++;
	return 0;
}

/* `map` is from CPU_SCRATCH. */
static __always_inline struct scratch *scratch_of_cpu(void *map)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(map, &zero);
}

/* Room for a syscall's arguments, where a record reaches only with a long path. */
static __always_inline union syscall_args *arguments_in(struct scratch *scratch)
{
	return (union syscall_args *)&scratch->word[ARGUMENTS_AT];
}

static __always_inline const struct syscall_copy *copy_rules(__u32 number, bool compat)
{
	/* The last slot is that of no syscall: six arguments and nothing to copy. */
	__u64 slot = (number < SYSCALL_SLOTS ? number : SYSCALL_SLOTS - 1) + (compat ? SYSCALL_SLOTS : 0);

	opaque(slot);
	return &control.syscalls[slot % (2UL * SYSCALL_SLOTS)];
}

/* The state of the current thread, which is in scope. It may allocate, so scheduler hooks must not call it. */
static __always_inline struct thread *current_thread(void)
{
	struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);

	if (thread)
		return thread;
	adopt_current(ORIGIN_FOUND);
	return bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
}

/* The type and the count of arguments of an event, for the functions that begin a record. */
#define EVENT_OF(name) EV_##name, EVENT_ARG_COUNT(name)

static __always_inline void record_begin(struct scratch *scratch, __u32 tid, __u32 pid, __u16 type, __u8 args)
{
	scratch->head.tid = tid;
	scratch->head.pid = pid;
	scratch->head.type = type;
	scratch->head.args = args;
	scratch->head.frames = 0;
	scratch->head.marks = 0;
	scratch->head.flags = 0;
}

static __always_inline struct scratch *thread_record(struct thread *thread, __u16 type, __u8 args)
{
	record_begin(&thread->scratch, thread->tid, thread->pid, type, args);
	return &thread->scratch;
}

static __always_inline int advise_in(struct scratch *scratch, __u32 tid, __u32 pid, enum advice advice)
{
	record_begin(scratch, tid, pid, RECORD_ADVICE, 1);
	scratch->as.advice.kind = advice;
	return emit_lifecycle(scratch, 0, advice == ADVICE_SIGNAL_STACK || advice == ADVICE_MISSED_CODE);
}

static __always_inline int advise(struct thread *thread, enum advice advice)
{
	return advise_in(&thread->scratch, thread->tid, thread->pid, advice);
}

/* Begins a record of the current thread in a CPU_SCRATCH. NULL unless the zone is on and the thread is in scope
 * and has not begun to exit. It uses no task storage, which older kernels deny to a program that interrupts another. */
static __always_inline struct scratch *interrupted_record(__u32 zone, void *cpu_scratch, __u16 type, __u8 args)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!zone_on(zone) || !in_scope(task->tgid) || (task->flags & PF_EXITING))
		return NULL;
	struct scratch *scratch = scratch_of_cpu(cpu_scratch);

	if (!scratch)
		return NULL;
	scratch->timed_ns = timing_begin();
	record_begin(scratch, task_tid(task), task_pid(task), type, args);
	return scratch;
}

static __always_inline struct schedule schedule_of(struct task_struct *task)
{
	struct schedule schedule = {task->normal_prio, task->policy};

	if (schedule.policy == SCHED_DEADLINE)
		schedule.quantum_ns = task->dl.dl_runtime;
	else if (bpf_core_field_exists(task->se.custom_slice) && task->se.custom_slice)
		schedule.quantum_ns = task->se.slice;
	return schedule;
}

/* Copies a task's name to after the record's `args` arguments, and returns its size. */
static __always_inline __u32 record_name(struct scratch *scratch, __u32 args, const char *name)
{
	long size = bpf_probe_read_kernel_str(&scratch->word[args], TASK_COMM_LEN, name);

	if (size <= 0)
		return 0;
	scratch->head.marks |= RECORD_STRING;
	return size;
}
