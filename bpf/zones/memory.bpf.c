/* The memory zone: probes on and after the instructions of chosen functions, and hardware watchpoints. */
#include "bpf/core/place.h"

/* An access that has begun. The probe after it may be reached by a branch too, and its registers may have changed. */
struct pending_access {
	__u64 instruction, address;
};

struct accesses {
	__u64 bias;
	struct pending_access pending[ACCESS_SLOTS];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct accesses);
} open_accesses SEC(".maps");

/* All types of access have the same arguments. */
__noinline int emit_access(struct thread *thread, struct access_step *step, struct pending_access *access, __u32 type)
{
	if (!thread || !step || !access)
		return 0;
	struct scratch *scratch = thread_record(thread, type, EVENT_ARG_COUNT(BEFORE_MEM_READ));
	long size = 0;

	scratch->as.BEFORE_MEM_READ.address = access->address;
	scratch->as.BEFORE_MEM_READ.size = step->size;
	record_instruction(scratch, access->instruction, ZONE_MEMORY);
	if (step->is_atomic) {
		size = bpf_probe_read_kernel_str(data_after_place(scratch), sizeof(step->opcode), step->opcode);
		scratch->head.marks |= RECORD_STRING;
	}
	return emit(scratch, size > 0 ? size : 0, ZONE_MEMORY);
}

/* `after` is 0 or 1, which is what tells the two types of a pair apart. */
static __always_inline void emit_phase(struct thread *thread, struct access_step *step, struct pending_access *access,
				       __u32 after)
{
	if (step->is_atomic) {
		emit_access(thread, step, access, EV_BEFORE_ATOMIC_INST + after);
		return;
	}
	if (step->reads)
		emit_access(thread, step, access, EV_BEFORE_MEM_READ + after);
	if (step->writes)
		emit_access(thread, step, access, EV_BEFORE_MEM_WRITE + after);
}

__noinline int take_step(struct thread *thread, struct accesses *accesses, struct access_step *step)
{
	if (!thread || !accesses || !step)
		return 0;
	struct pending_access *access = &accesses->pending[step->slot % ACCESS_SLOTS];
	__u64 instruction = step->instruction + accesses->bias;

	if (step->before) {
		access->instruction = place_is_recorded(instruction) ? instruction : 0;
		access->address = recipe_address(&step->recipe, accesses->bias);
	}
	if (access->instruction != instruction)
		return 0;
	/* One time for both tells a reader that the access was not between them. */
	if (step->before && step->after)
		thread->scratch.at_ns = bpf_ktime_get_boot_ns();
	if (step->before)
		emit_phase(thread, step, access, 0);
	if (step->after) {
		emit_phase(thread, step, access, 1);
		access->instruction = 0;
	}
	thread->scratch.at_ns = 0;
	return 0;
}

static __always_inline int on_memory_site(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct site_description *site = site_described(cookie);
	struct thread *thread = site ? probed_thread(cookie, ZONE_MEMORY, trap_cost(site->stepped)) : NULL;

	if (!thread || !site)
		return 0;
	struct accesses *accesses =
		bpf_task_storage_get(&open_accesses, bpf_get_current_task_btf(), NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!accesses) {
		count_loss(LOSS_NO_THREAD_STATE, 1);
		return 0;
	}
	accesses->bias = ip_of(regs) - site->address;
	for (int i = 0; i < SITE_MAX_STEPS && i < site->count; i++)
		take_step(thread, accesses, &site->steps[i]);
	return hit_end(thread, ZONE_MEMORY);
}

UPROBE_PROGRAMS(memory_site, on_memory_site)

/* The processor stops after the access. An instruction that has a uprobe runs in a copy elsewhere. */
static __always_inline __u64 instruction_after_access(struct task_struct *task)
{
	__u64 ip = ip_of(user_regs(task)), into_copy = ip - task->utask->xol_vaddr;

	return into_copy < MAX_INSTRUCTION_BYTES + 1 ? task->utask->vaddr + into_copy : ip;
}

__noinline int watch_hit(__u64 address, __u64 size)
{
	/* It is a debug exception, as a single step is. Beside that the program costs little. */
	struct thread *thread = probed_thread(0, ZONE_MEMORY, control.costs.step_ns);
	__u64 ip = instruction_after_access(bpf_get_current_task_btf());

	if (!thread || !place_is_recorded(ip))
		return 0;
	struct scratch *scratch = thread_record(thread, RECORD_WATCH, RECORD_ARG_COUNT(watch));

	scratch->as.watch.address = address;
	scratch->as.watch.size = size;
	record_instruction(scratch, ip, ZONE_MEMORY);
	opaque(size);
	if (control.level < LEVEL_DATA ||
	    bpf_probe_read_user(data_after_place(scratch), size % 16, (void *)address) != 0)
		return emit(scratch, 0, ZONE_MEMORY);
	scratch->head.marks |= RECORD_PAYLOAD;
	return emit(scratch, size, ZONE_MEMORY);
}

/* A program for each length, as the events that new threads inherit have no cookie. */
#define WATCH_PROGRAM(size)                                         \
	SEC("perf_event")                                           \
	int watch_##size##_bytes(struct bpf_perf_event_data *event) \
	{                                                           \
		watch_hit(event->addr, size);                       \
		return 0;                                           \
	}

WATCH_PROGRAM(1)
WATCH_PROGRAM(2)
WATCH_PROGRAM(4)
WATCH_PROGRAM(8)
