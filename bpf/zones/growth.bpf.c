/* The growth zone: its sampling, the signs that a kind is rising, and threads. The process zone tells when those end.
 */
#include "bpf/zones/growth.h"
#include "bpf/zones/counters.h"

#define PLACE_BITS 9
/* One place may have this part of its kind's quota. */
#define PLACES_IN_QUOTA 4
#define LEAST_RISE_PAGES 64
/* A server that opens a file for each request has one or two more at some readings than at others. */
#define LEAST_RISE_DESCRIPTORS 3

struct tally {
	__u32 epoch, count, earlier_count;
};

/* One for each kind, and then those of places, by hash. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, GROWTH_KIND_COUNT + (1 << PLACE_BITS));
	__type(key, __u32);
	__type(value, struct tally);
} growth_tallies SEC(".maps");

/* The chance depends only on what came before, so the weights add up to the truth on average. */
static __always_inline __u32 draw(__u32 index, __u32 quota)
{
	struct tally *tally = bpf_map_lookup_elem(&growth_tallies, &index);
	__u32 epoch = control.growth.epoch;

	if (!tally)
		return 1;
	if (tally->epoch != epoch) {
		tally->earlier_count = tally->epoch + 1 == epoch ? tally->count : 0;
		tally->count = 0;
		tally->epoch = epoch;
	}
	__u32 busiest = tally->count > tally->earlier_count ? tally->count : tally->earlier_count;
	__u32 weight = 1 + busiest / quota;

	tally->count++;
	return weight == 1 || bpf_get_prandom_u32() % weight == 0 ? weight : 0;
}

/* A place is an instruction and a depth of stack, which cost nothing to read. So a rare caller stays exact beside a
 * busy one, unless both call the same function from the same depth. */
__noinline __u32 growth_sample(__u32 kind)
{
	struct pt_regs *regs = user_regs(bpf_get_current_task_btf());
	__u64 index = kind;

	opaque(index);
	index %= GROWTH_KIND_COUNT;
	__u32 quota = control.growth.quotas[index], weight = control.growth.weights[index] ?: 1;

	if (index < PACED_KINDS && !(control.growth.watched & GROWTH_BIT(index)))
		return 0;
	if (!quota)
		return weight;
	__u64 place = ((ip_of(regs) << PAGE_BITS) + sp_of(regs) % PAGE_BYTES + index) * GOLDEN_RATIO_64;

	weight *= draw(GROWTH_KIND_COUNT + (place >> (64 - PLACE_BITS)), 1 + quota / PLACES_IN_QUOTA);
	return weight ? weight * draw(index, quota) : 0;
}

/* `highest` is 0 before the first reading. */
static __always_inline void note_level(enum growth_kind kind, __u64 *highest, __u64 level, __u64 least_rise)
{
	if (*highest && level < *highest + least_rise)
		return;
	control.growth.rises[kind] += *highest != 0;
	*highest = level;
}

__noinline int growth_note_levels(__u32 pid, __u64 descriptors)
{
	struct code_size *known = sizes_of(pid);

	if (!known)
		return 0;
	struct mm_struct *mm = (struct mm_struct *)known->mm;
	__s64 resident = resident_pages(mm, RESIDENT_FILE) + resident_pages(mm, RESIDENT_ANONYMOUS) +
			 resident_pages(mm, RESIDENT_SHARED);

	note_level(GROWTH_MAPPINGS, &known->growth.highest[GROWTH_MAPPINGS], BPF_CORE_READ(mm, total_vm), 1);
	note_level(GROWTH_DESCRIPTORS, &known->growth.highest[GROWTH_DESCRIPTORS], descriptors + 1,
		   LEAST_RISE_DESCRIPTORS);
	note_level(GROWTH_PAGES, &known->growth.highest[GROWTH_PAGES], resident > 0 ? resident : 1, LEAST_RISE_PAGES);
	return 0;
}

static long read_levels(void *map __attribute__((unused)), const __u32 *pid __attribute__((unused)),
			struct code_size *known, const __u64 *kinds)
{
	if (*kinds & GROWTH_BIT(GROWTH_MAPPINGS))
		read_space_levels(&known->growth, (struct mm_struct *)known->mm);
	else
		forget_resident(&known->growth);
	return 0;
}

/* The worker runs this by hand. The argument is the kinds whose hooks it has just attached: until then, the sizes of
 * processes have changed unseen. */
SEC("raw_tp")
int growth_catch_up(__u64 *args)
{
	__u64 kinds = args[0];

	if (kinds & (GROWTH_BIT(GROWTH_MAPPINGS) | GROWTH_BIT(GROWTH_PAGES)))
		bpf_for_each_map_elem(&code_sizes, read_levels, &kinds, 0);
	return 0;
}

/* Every thread gets a record, because the reader must see which stacks are used again. */
SEC("tp_btf/task_newtask")
int growth_thread(__u64 *args)
{
	struct task_struct *child = (void *)args[0];

	if (!zone_on(ZONE_GROWTH) || !is_target(current_tgid()) || child->pid == child->tgid || !runs_user_code(child))
		return 0;
	__u64 began_ns = bpf_ktime_get_boot_ns();
	struct thread *thread = current_thread();

	if (!thread)
		return 0;
	struct scratch *scratch = thread_record(thread, EVENT_OF(THREAD_MADE));

	scratch->as.THREAD_MADE.child = task_tid(child);
	scratch->as.THREAD_MADE.stack_pointer = sp_of(user_regs(child));
	scratch->as.THREAD_MADE.weight = growth_sample(GROWTH_THREADS);
	if (scratch->as.THREAD_MADE.weight)
		record_place(scratch, ZONE_GROWTH, RECORD_MAX_FRAMES);
	growth_emit(scratch, 0, GROWTH_THREADS, began_ns);
	return 0;
}
