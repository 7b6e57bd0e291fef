/* The way from a record to the worker: rings, losses, sampling and calibration. */
#include "bpf/core/rings.h"

char LICENSE[] SEC("license") = "GPL";

const volatile struct fixed fixed;
struct control control;
__u64 scope_bits[KERNEL_PID_LIMIT / 64];

/* A try fails only because another writer's has succeeded. */
#define CLAIM_TRIES 1024

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* the worker sets it */
} lifecycle SEC(".maps");

/* Holds nothing of use: it is how a program wakes the worker. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} doorbell SEC(".maps");

struct claim {
	struct ring_head *ring;
	__u64 stride;
	__s64 start;
};

static long try_claim(__u32 index __attribute__((unused)), struct claim *claim)
{
	struct ring_head *ring = claim->ring;
	__u64 start = *(volatile __u64 *)&ring->producer, end = start + claim->stride;

	if (!ring_has_room(ring, end))
		return 1;
	if (__sync_val_compare_and_swap(&ring->producer, start, end) != start)
		return 0;
	claim->start = start;
	if (passes_fill_mark(start, end))
		bpf_ringbuf_output(&doorbell, &claim->start, sizeof(claim->start), BPF_RB_FORCE_WAKEUP);
	return 1;
}

__noinline __s64 ring_claim(__u32 shard, __u32 stride)
{
	struct claim claim = {bpf_map_lookup_elem(&rings, &shard), stride, RING_FULL};

	if (claim.ring)
		bpf_loop(CLAIM_TRIES, try_claim, &claim, 0);
	return claim.start;
}

__noinline int count_loss(__u32 cause, __u32 events)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	if (!cpu->lost_since_ns)
		cpu->lost_since_ns = bpf_ktime_get_boot_ns();
	__sync_fetch_and_add(&cpu->lost[cause % LOSS_CAUSE_LIMIT], events);
	return 0;
}

__noinline int emit(struct scratch *scratch, __u32 data_size, __u32 zone)
{
	if (!scratch)
		return 0;
	emit_inline(scratch, data_size);
	timing_end(zone, scratch->timed_ns);
	scratch->timed_ns = 0;
	return 0;
}

__noinline int emit_lifecycle(struct scratch *scratch, __u32 data_size, __u32 urgent)
{
	if (!scratch)
		return 0;
	if (bpf_ringbuf_query(&lifecycle, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(&lifecycle, BPF_RB_RING_SIZE) / 4)
		urgent = true;
	scratch->head.cpu = bpf_get_smp_processor_id();
	scratch->head.time_ns = bpf_ktime_get_boot_ns();

	__u64 size = record_size(scratch, data_size);

	opaque(size);
	if (size > RECORD_ROOM ||
	    bpf_ringbuf_output(&lifecycle, scratch, size, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0)
		count_loss(LOSS_RING_FULL, 1);
	return 0;
}

/* One of each `rate` calls in a row, at a place that varies: a fixed one would never meet what a program does in
 * every tenth request. */
static __always_inline bool is_sampled(__u32 kind, __u32 call, __u32 rate)
{
	__u64 place = ((__u64)kind << 32 | call / rate) * GOLDEN_RATIO_64;

	place = (place ^ place >> 32) * GOLDEN_RATIO_64;
	return call % rate == (place >> 32) % rate;
}

__noinline int sample_call(__u32 kind)
{
	__u32 rate = control.rate;
	__u64 index = kind;

	opaque(index);
	if (rate > 1 && index < CALL_KINDS &&
	    !is_sampled(kind, __sync_fetch_and_add(&control.call_counts[index], 1), rate))
		return false;
	return !control.counting || __sync_fetch_and_add(&control.calls_left, -1) > 0;
}

CPU_SCRATCH(calibration_scratch);

/* The worker runs this by hand. It returns the time that its records have taken. */
SEC("raw_tp")
int calibrate(__u64 *args __attribute__((unused)))
{
	struct scratch *scratch = scratch_of_cpu(&calibration_scratch);

	if (!scratch)
		return 0;
	record_begin(scratch, 0, 0, RECORD_CALIBRATION, 3);
	__u64 began_ns = bpf_ktime_get_boot_ns();

	for (int i = 0; i < CALIBRATION_ROUNDS; i++)
		emit(scratch, 0, ZONE_PROCESS);
	return (int)(bpf_ktime_get_boot_ns() - began_ns);
}
