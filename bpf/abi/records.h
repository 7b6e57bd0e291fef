/* What the BPF programs and the worker share: ring records, the control block, and the layout of maps. */
#pragma once

#include <linux/types.h>

#include "bpf/abi/burst.h"
#include "bpf/abi/growth.h"
#include "bpf/abi/resources.h"
#include "bpf/abi/runtime.h"
#include "bpf/abi/unwind_rule.h"
#include "proto/event_args.h"

/* A record is this header, `args` words, `frames` addresses, and data up to its end. Most are an entry as it will be
 * stored; union record_args says which the worker completes. */
struct record {
	__u64 time_ns; /* CLOCK_BOOTTIME */
	__u32 tid;     /* ids are those of the tracer's PID namespace */
	__u32 pid;     /* the process that the addresses belong to */
	__u16 type;    /* enum event_type or enum record_type */
	__u16 cpu;
	__u8 args;
	__u8 frames;
	__u8 marks; /* enum record_mark */
	__u8 flags; /* enum entry_flag */
};

/* Among a record's flags, this stands for ENTRY_DEFERRED. Only the worker can tell that a record is late. */
#define RECORD_DEFERRED ENTRY_LATE

#define RECORD_NO_CPU 0xffff
#define RECORD_MAX_ARGS 12
/* Among the frames: the middle of a deep stack is left out here. No code has this address. */
#define RECORD_FRAMES_LEFT_OUT (~1ULL)
#define RECORD_MAX_FRAMES 255 /* words: a runtime's frame takes two */
#define RECORD_MAX_PAYLOAD 256

enum record_mark {
	RECORD_STACK = 1 << 0,      /* the frames are a stack; otherwise a single frame is the call site */
	RECORD_INCOMPLETE = 1 << 1, /* of the stack */
	RECORD_AT_IP = 1 << 2,      /* the first frame is an instruction, not a return address */
	RECORD_HELD = 1 << 3,       /* the launcher stops the process here, so no call can be missed */
	/* What the data is, in the high bits. */
	RECORD_STRING = 1 << 4,  /* one string with its terminator */
	RECORD_STRINGS = 2 << 4, /* two */
	RECORD_BINARY = 3 << 4,  /* one string of any bytes */
	RECORD_PAYLOAD = 4 << 4,
	RECORD_PATH = 5 << 4,          /* the names of a path, leaf first, each with its terminator */
	RECORD_KERNEL_FRAMES = 6 << 4, /* addresses in the kernel, innermost first, which come before the frames */
	RECORD_DATA_MASK = 7 << 4,
	RECORD_ABOUT_IP = 1 << 7, /* with RECORD_AT_IP: the first frame of the stack is the entry's location too */
};

/* Records that become no entry, or several. union record_args has their arguments. */
enum record_type {
	RECORD_MAP = EVENT_TYPE_LIMIT, /* with the path */
	RECORD_UNMAP,
	RECORD_THREAD, /* with the name */
	RECORD_THREAD_EXIT,
	RECORD_WATCH, /* the first frame is the instruction after the access */
	RECORD_CALIBRATION,
	RECORD_ADVICE, /* for the prober alone */
	RECORD_WAIT_FOR,
	RECORD_LIMIT,
	RECORD_CONNECTION,
	RECORD_LOOK_END,
	/* The worker sends these to itself. */
	RECORD_CUT,    /* end the slice here */
	RECORD_SETTLE, /* a --dump-on condition that has been met waits no longer */
	RECORD_TARGET_GONE,
	RECORD_RARE_CALLS,   /* follows a BURST that, by chance, has probed rare calls too */
	RECORD_BURST_WEIGHT, /* follows a BURST: the weight of one thread, or with no thread of all others */
};

enum advice {
	ADVICE_SIGNAL_STACK, /* control.signal_stack_pid has been set */
	ADVICE_STRAY_CHILD,  /* a child that is not followed has a copy of the process's breakpoints */
	ADVICE_LOOK_AGAIN,   /* from the worker: what the threads are doing is no longer known */
	ADVICE_NEW_CODE,     /* mprotect has made something executable, perhaps a file */
	ADVICE_MISSED_CODE,  /* the process has mapped or unmapped code, and no record says what */
	ADVICE_MISSED_NAME,  /* one of its threads may have been renamed without a record */
};

enum thread_origin {
	ORIGIN_CLONE,  /* a new thread of a traced process */
	ORIGIN_FORK,   /* the first thread of a traced process's child */
	ORIGIN_LAUNCH, /* the launched command */
	ORIGIN_FOUND,  /* it was there before it came into scope */
	ORIGIN_JOINED, /* likewise, and it is the first that we hear of its process */
};

struct map_args {
	event_word start; /* 0 if the kernel chose the address: then only /proc has it */
	event_word end, offset, inode;
};

struct unmap_args {
	event_word start, end;
	event_word empty_ns; /* when /proc showed no code in the range; all ones if this is the call itself */
};

struct thread_args {
	event_word origin; /* enum thread_origin */
	event_word parent; /* the creating thread */
	event_word parent_pid, ns_tid, ns_pid;
	event_word start_time, process_start_time;
	event_word stack_size;
	event_word handle, parent_handle; /* their pthread_t */
	event_word peer_of;               /* the worker fills it in */
};

struct exit_args {
	event_word is_last;  /* of its process */
	event_word status;   /* as wait gives it */
	event_word ends_all; /* the program ends with it: the process exits, or another thread is in exec */
};

/* The part of PROCESS_COUNTERS that the kernel keeps for a process. */
struct usage_args {
	event_word cpu_ns;
	event_word user_ticked_ns, system_ticked_ns; /* the ticks that fell on each mode, times their length */
	event_word minor_faults, major_faults;
};

/* The part of PROCESS_RESOURCES that the iterator reads. The process's PROCESS_COUNTERS follows it. */
struct resource_args {
	event_word mapped, mappings, descriptors, descriptor_limit, threads;
	event_word cgroups; /* changes when the process is moved; an address in the kernel, so never to be stored */
};

/* The arguments of LOCK_WAIT_BEGIN and SYNC_WAIT on the ring. The worker turns them into a kind and a holder. */
struct futex_wait {
	__u64 address;
	__u32 op, value;
	__u32 word, word_8, word_12, word_16; /* at the address and so many bytes after it */
};

/* The arguments of each record by name. Those of an event are as the event table has them, unless a member below is for
 * that event: then the worker completes it. */
union record_args {
#define EVENT(type, ...) struct args_of_##type type;
#include "proto/events.def"
#undef EVENT
	struct map_args map;
	struct unmap_args unmap;
	struct thread_args thread;
	struct exit_args exit;
	struct usage_args usage;
	struct resource_args resources;
	struct futex_wait futex;
	struct wait_args wait;
	struct connection_args connection;
	struct look_args look;
	struct descriptor_args descriptor;
	struct {
		event_word first, second, third, fourth;
	} call; /* any library call's, for the program that they share */
	struct {
		event_word address, size;
	} watch;
	struct {
		event_word kind;     /* enum advice */
		event_word since_ns; /* if that is earlier than the record */
	} advice;
	struct {
		event_word number; /* for whoever waits for a RECORD_CUT or RECORD_SETTLE */
	} sync;
	struct {
		event_word state, syscall;
	} snapshot; /* SYNC_THREAD */
	struct {
		event_word only_if_new;
	} name; /* THREAD_NAME, if it has an argument */
	struct {
		event_word pid, old_tid, stack_size;
	} exec; /* PROCESS_EXEC */
	struct {
		event_word level, rate, log_frequency;
	} settings; /* SETTINGS */
	struct {
		event_word futex, owner, wait_began_ns;
	} owner; /* LOCK_HOLDER */
	struct {
		event_word millionths;
	} weight;
	struct {
		event_word factor;      /* of their weights */
		struct call_set common; /* all others are rare */
	} rare;
};

_Static_assert(sizeof(union record_args) <= RECORD_MAX_ARGS * sizeof(event_word), "every record's arguments fit");

#define RECORD_ARG_COUNT(member) (sizeof(((union record_args *)0)->member) / sizeof(event_word))

struct kernel_name {
	char text[256];
};

/* As calibrated on this machine. Programs time themselves, so all but the first are what a hit costs beside that. */
struct costs {
	__u32 record_ns; /* of making a record, with warm caches */
	__u32 syscall_hooks_ns, trap_ns, step_ns, return_ns, tick_ns;
	__u32 crowd_ns; /* at each hit of a probe, of passing over the links that other processes have for it */
};

#define CALIBRATION_ROUNDS 8

enum scope {
	SCOPE_IS_LIST, /* adopted processes and their children */
	SCOPE_IS_COMM,
	SCOPE_IS_CGROUP,
	SCOPE_IS_SYSTEM,
};

/* A peer is in scope but no target: see daemon/worker/peers.h. */
#define MAX_PEERS 4

/* What the task iterator `adopt_task` does with each task. */
enum adoption {
	ADOPT_ALL,
	ADOPT_MATCHING,
	ADOPT_AT_EXEC,
	ADOPT_AS_PEER, /* unless it is a target, or there are MAX_PEERS already */
};

/* What to do when the kernel has skipped a program for a thread: see skips.bpf.c. */
enum skip_remedy {
	SKIP_COUNT_LOSS = 1 << 0,
	SKIP_REDO_EXEC = 1 << 1,
	SKIP_REDO_RENAME = 1 << 2,
	SKIP_REDO_IMAGES = 1 << 3,
	SKIP_REDO_EXIT = 1 << 4,
};

/* The programs that have a spare, which does their work when they are skipped. */
enum spared_program {
	SPARED_NONE,
	SPARED_SYSCALL_ENTER,
	SPARED_SYSCALL_EXIT,
	SPARED_VM,
	SPARED_MAPPING,
	SPARED_GAP,
	SPARED_DESCRIPTOR,
	SPARED_COUNT,
};

#define MAX_SKIP_COUNTERS 32
#define PINS_UNKNOWN 0xffff

/* See bpf/core/switch_handlers.h. */
enum switch_handler {
	HANDLER_NONE,
	HANDLER_OF_SKIPS,
	HANDLER_OF_WAITS,
	SWITCH_HANDLER_LIMIT,
};

struct skip_counter {
	__u64 distance; /* on every CPU, from the memory of skips.bpf.c to the kernel's count of skips */
	__u32 remedy, zone;
};

#define SYSCALL_SLOTS 512
/* Sampling counts calls by event type, by syscall, or by a hash of their place in the code. */
#define FIRST_PLACE_KIND (EVENT_TYPE_LIMIT + SYSCALL_SLOTS)
#define PLACE_KINDS 4096
#define CALL_KINDS (FIRST_PLACE_KIND + PLACE_KINDS)

enum payload_form {
	PAYLOAD_BUFFER,
	PAYLOAD_VECTOR,
	PAYLOAD_MESSAGE,
	PAYLOAD_MESSAGES,
};

struct syscall_copy {
	__u8 arg_count;
	__u8 string_arg[2], sockaddr_arg, data_arg; /* counted from 1; 0 for none */
	__u8 data_form;                             /* enum payload_form */
	__u8 replaces_program;
	__u8 wait_form;       /* enum wait_form */
	__u8 descriptor_form; /* enum descriptor_form */
};

/* Code that a program can do without, if the verifier refuses it. PART_OF_RUNTIME gives the others. */
enum program_part {
	PART_STACKS = 1 << 0,
	PART_SIGNAL_GUARD = 1 << 1, /* see signal_stack.h; no return probe is used without it */
	PART_REASONS = 1 << 2,      /* what threads wait for: bpf/waits/ */
};

/* Set before loading, so that the verifier skips the code that this capture has no use for. */
struct fixed {
	__u64 ring_bytes;
	__u32 scope;                 /* enum scope */
	__u32 is_nested;             /* the tracer's PID namespace may not be the first */
	__u32 parts;                 /* enum program_part */
	__u32 stacks;                /* the zones that have them */
	__u32 follows_void_pointers; /* see struct kernel_traits */
	__u32 has_short_tick;        /* 1 if the kernel's is at most SHORT_TICK_NS, and else 0 */
};

#define MOST_LONG_WAIT_NS 10000000ULL
#define SHORT_TICK_NS 5000000

struct control {
	/* Set by the worker. */
	__u32 zones; /* 0 until the capture begins */
	__u32 level, rate;
	__u32 counting;      /* calls_left is in force */
	__u32 all_frees;     /* some recorded blocks are missing from the map of sampled ones */
	__u32 epoch;         /* goes up before each look at all threads */
	__u32 syscall_epoch; /* goes up before the syscall zone comes on */
	__u32 follow_children, adoption;
	__u32 wait_rate;    /* above 1, sched and lockwait are sampled: one in so many short waits is recorded */
	__u32 long_wait_ns; /* and every wait of this length or more */
	/* Set by the BPF programs. These are here because every switch reads them. */
	__u32 user_regs_offset; /* in any kernel stack; it is known once a wait has been lent */
	__u32 hook_pins;        /* a task's least migration_disabled inside a hook: 0 if hooks cannot be preempted */
	__u32 has_hidden_waits; /* the worker clears it before it looks for long ones */
	/* Set by the worker. */
	__u64 cgroup_id;
	char comm[16];
	struct costs costs;
	/* Set by the BPF programs; ids here are the kernel's own. */
	__u32 awaited_tgid, launcher_tgid;
	__u32 peer_tgids[MAX_PEERS]; /* or 0; each is set before its process is in scope, and cleared after */
	__u32 pid_level;
	__u32 skip_counter_count;
	struct skip_counter skip_counters[MAX_SKIP_COUNTERS];
	__u32 counter_of[SPARED_COUNT];    /* an index of skip_counters */
	__u32 signal_stack_pid;            /* a process that return probes could kill, by the tracer's id */
	__u32 lacks_self_interrupt;        /* on some CPU; the worker clears it */
	__u64 pid_namespace, tracer_inode; /* addresses in the kernel */
	struct syscall_copy syscalls[2 * SYSCALL_SLOTS]; /* the 32-bit ABI's come second */
	struct open_burst burst;
	struct growth_control growth;
	struct burst_log burst_log;
	__s64 calls_left;
	__u32 call_counts[CALL_KINDS];
};

#define KERNEL_PID_LIMIT (1 << 22)
#define MAX_SHARDS 32

/* In a ring, each record comes after a word with its size, and is padded to a word. */
#define RECORD_PREFIX sizeof(__u64)
#define RECORD_STRIDE(size) (RECORD_PREFIX + (((size) + 7) & ~7UL))

/* Events go through a ring for each shard of the CPUs, in an array that the worker maps: the kernel's own ring buffer
 * takes a lock and several calls for each record, a fifth of what a traced syscall costs.
 *
 * A writer claims its bytes by moving `producer` with a compare-and-swap, fills them, and stores the size last. The
 * worker reads up to the first size of 0, clears what it has read, and then moves `consumer`. Both only ever grow.
 * The bytes follow this head. A record that begins near their end does not wrap, but runs on into RING_SLACK. */
struct ring_head {
	__u64 producer;
	__u64 apart[15]; /* CPUs fetch cache lines in pairs */
	__u64 consumer;
	__u64 unused[15];
};

#define RING_SLACK (3 * 4096 - sizeof(struct ring_head))
#define RING_STRIDE(bytes) (sizeof(struct ring_head) + (bytes) + RING_SLACK)

#define LOSS_CAUSE_LIMIT 8
_Static_assert(LOSS_CAUSE_COUNT <= LOSS_CAUSE_LIMIT, "every cause has a counter");

/* Mapped into the worker. `lost` is updated atomically, and `skipped` with interrupts off; the rest need not be exact.
 */
struct cpu_state {
	__u32 shard;
	__u32 runs;           /* of programs that time themselves now and then */
	__u64 interrupts;     /* the contexts that have been entered, two bits each, innermost lowest */
	__u64 fault_address;  /* of the last page fault of the target's thread that has this CPU, or 0 */
	__u32 settled_halves; /* of the switch in progress, by its gate */
	__u32 watches_skips;  /* the counts of skips are from when the current task got the CPU */
	__u64 random;         /* the state of the generator that chooses waits */
	__u64 clock_offset_ns, offset_until_ns; /* see switch_clock.h */
	/* The times that a target's thread has left this CPU, and those of them that were recorded while waits were
	 * sampled: by chance, or for their length. The usual switch needs nothing past the first of these. */
	__u64 waits, chosen_waits, long_waits;
	__u64 offset_taken_ns;
	__u64 foreign_syscalls;       /* made by processes out of scope */
	__u64 cost_ns[ZONE_LIMIT];    /* by zone */
	__u64 lost[LOSS_CAUSE_LIMIT]; /* events, by cause */
	__u64 skipped[ZONE_LIMIT];    /* events that the kernel skipped our programs for, by zone */
	__u64 lost_since_ns;          /* the first loss that the worker has not seen yet */
	__u64 changed_ns;             /* when it began to go offline or online, until the worker has seen that */
	__u64 sampled_ns;             /* the targets' CPU time, by the samples of the profile zone */
	__u64 held_ns, ran_ns;        /* of a launched command's threads: stopped by the launcher, and on this CPU */
	__u64 stopping_ns, stop_ns;   /* the part of ran_ns that the stops have cost, and what one costs */
	__u64 run_delay_ns;           /* their waits for this CPU, other than after a stop */
	struct growth_cost growth[GROWTH_KIND_COUNT];
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct cpu_state) % 64 == 0, "no two CPUs share a cache line");

/* A process's code, by address, for the stack walker. Unused ranges and rows have every bit set. */
#define SPACE_PAGES 8
#define SPACE_PAGE_RANGES 128
#define RULE_PAGE_ROWS 240 /* with a hash table's own bytes, 256 would take twice the memory */
#define RULE_MAX_PAGES (1 << 15)
#define PAGE_KEY(owner, page) ((__u64)(owner) << 32 | (page))

struct code_range {
	__u64 start;
	__u32 length;
	__u32 address; /* of `start`, in the file's own terms */
	__u32 table, pages;
};

struct space_page {
	__u64 id; /* changes with the ranges, which makes cached rules stale */
	struct runtime_layout runtime;
	struct code_range ranges[SPACE_PAGE_RANGES];
};

struct rule_page {
	struct unwind_row rows[RULE_PAGE_ROWS];
};

/* A uprobe's cookie: the process that it was attached for (0 for all) or a burst's tag, and 40 bits for its program. */
#define COOKIE_PID_SHIFT 40
#define COOKIE_NO_PID 0xffffffULL /* matches no process */

enum call_operand {
	OPERAND_NONE,
	OPERAND_1,
	OPERAND_2,
	OPERAND_3,
	OPERAND_4,
	OPERAND_2_UINT,
	OPERAND_3_UINT,
	OPERAND_PRODUCT,      /* of the first two; only at a POINT_CALL */
	OPERAND_CONSTANT = 8, /* plus the constant */
};

enum call_result {
	RESULT_NONE,
	RESULT_INT,
	RESULT_POINTER,
	RESULT_THROUGH_1, /* a pointer stored through the first argument */
	RESULT_THREAD,
};

/* What a probe inside a call is on. */
enum call_point {
	POINT_RET,
	POINT_JUMP_TO_MEMSET, /* the call ends, and the first argument is its result */
	POINT_BEFORE_RET,     /* the call is as good as ended, and the cookie says how */
	POINT_BRANCH_TO_RET,  /* the same, if the condition holds */
	POINT_JUMP_TO_ENTRY,
	POINT_BRANCH_TO_ENTRY,
	POINT_BRANCH_BETWEEN_ENTRIES, /* the same, on an entry site, whose own probe counts the cost of the trap */
	/* These two are in a caller of the allocator, and `site` goes into the burst's log. */
	POINT_CALL,  /* `second` is the operand that has the size */
	POINT_BLOCK, /* `second` is the register that has the block */
};

#define END_MAX_ADDEND 255
#define END_MAX_SLOT_WORDS 31
/* How far into a callee its probe may be. */
#define CALLEE_SITE_REACH 48

/* The cookie of a probe on a library call. */
union call_cookie {
	__u64 bits;
	struct {
		__u64 type : 9; /* the BEFORE type; 0 on a probe inside the call */
		/* Inside the call, `first` is an enum call_point and `second` is a branch's condition. */
		__u64 first : 4, second : 4;
		__u64 heap : 1;
		__u64 stepped : 1;
		__u64 result : 3;
		__u64 wrapper : 1;    /* not a reviewed library: it may call the real function */
		__u64 pushed : 1;     /* the probe comes after a push */
		__u64 in_callee : 1;  /* it is in a function that the entry jumps to, and that others call */
		__u64 ends_early : 1; /* the function has exits that are not single-stepped */
		__u64 site : 14;      /* tells functions apart */
		__u64 pid : 24;
	};
	/* Before a `ret`. The result is a register, if any, plus `addend`. The return address is `slot_words` above the
	 * stack pointer or the frame pointer. */
	struct {
		__u64 : 19;
		__u64 base : 5, is_32bit : 1;
		__s64 addend : 9;
		__u64 slot_by_fp : 1, slot_words : 5;
	} end;
};
