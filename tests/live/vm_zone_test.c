/* The vm and fault zones. */
#include <sys/mman.h>

#include "tests/harness/live.h"

#define PAGE UINT64_C(4096)

static void assert_change(const struct entry *entry, const struct entry *change)
{
	assert_int_equal(entry->type, change->type);
	for (unsigned i = 0; i < entry->arg_count; i++)
		assert_int_equal(entry->arg[i], change->arg[i]);
}

static void each_change_of_a_mapping_is_recorded_once(void **state)
{
	struct process *workload =
		record_attached("capture", ARGV("--zones", "vm", "--stacks", "vm"), ARGV(WORKLOAD("mappings")));
	uint64_t anonymous = truth(workload, "anonymous"), file = truth(workload, "file");
	const struct entry changes[] = {
		{ENTRY_OF(VM_MAP, .address = anonymous, .size = 3 * PAGE, .protection = PROT_READ | PROT_WRITE,
			  .flags = MAP_PRIVATE | MAP_ANONYMOUS, .offset = 0)},
		{ENTRY_OF(VM_MAP, .address = file, .size = 2 * PAGE, .protection = PROT_READ | PROT_WRITE,
			  .flags = MAP_SHARED, .offset = PAGE)},
		{ENTRY_OF(VM_PROTECT, .address = anonymous, .size = PAGE, .protection = PROT_READ)},
		{ENTRY_OF(VM_PROTECT, .address = anonymous, .size = PAGE, .protection = PROT_READ | PROT_WRITE)},
		{ENTRY_OF(VM_DISCARD, .address = anonymous, .size = 2 * PAGE, .advice = MADV_DONTNEED)},
		{ENTRY_OF(VM_REMAP, .address = truth(workload, "moved"), .size = 900 * PAGE, .old_address = anonymous,
			  .old_size = 3 * PAGE)},
		{ENTRY_OF(VM_SYNC, .address = file, .size = 2 * PAGE, .flags = MS_SYNC)},
		{ENTRY_OF(VM_UNMAP, .address = file, .size = 2 * PAGE)},
		{ENTRY_OF(VM_BREAK, .address = truth(workload, "break") - 5 * PAGE, .size = 5 * PAGE)},
	};
	struct reader *reader = capture_open("capture");
	size_t seen = 0;

	assert_lossless("capture");
	ENTRY_FOREACH(entry, reader) {
		if (entry->type < EV_VM_MAP || entry->type > EV_VM_BREAK)
			continue;
		assert_true(seen < ARRAY_SIZE(changes));
		assert_change(entry, &changes[seen]);
		assert_string_equal(entry_text(entry, 0), seen == 1 ? scratch_path("mapped file") : "");
		assert_contains(entry_stack(reader, entry),
				seen < 2 ? "map_pages < change_mappings < main" : "change_mappings < main");
		seen++;
	}
	assert_int_equal(seen, ARRAY_SIZE(changes));
}

static void faults_have_their_address_access_and_stack(void **state)
{
	struct process *workload = record_attached("capture", ARGV("--zones", "fault", "--stacks", "fault"),
						   ARGV(WORKLOAD("mappings"), "faults"));
	uint64_t area = truth(workload, "area"), pages = truth(workload, "pages"), seen = 0;
	const struct {
		uint64_t area, access, present, in_kernel;
		const char *stack;
	} rounds[] = {
		{0, PAGE_ACCESS_WRITE, false, false, "write_pages < cause_faults < main"},
		{1, PAGE_ACCESS_READ, false, false, "read_pages < cause_faults < main"},
		{1, PAGE_ACCESS_WRITE, true, false, "write_pages < cause_faults < main"},
		{2, PAGE_ACCESS_WRITE, false, true, "getcwd < cause_faults < main"},
	};
	struct reader *reader = capture_open("capture");
	unsigned flushes = 0;

	assert_lossless("capture");
	ENTRY_FOREACH(entry, reader) {
		flushes += entry->type == EV_TLB_FLUSH && entry->as.TLB_FLUSH.pages == 3 && !entry->as.TLB_FLUSH.remote;
		if (entry->type != EV_PAGE_FAULT || entry->as.PAGE_FAULT.address - area >= 3 * pages * PAGE)
			continue;
		assert_true(seen < ARRAY_SIZE(rounds) * pages);
		const __typeof__(*rounds) *round = &rounds[seen / pages];

		assert_int_equal(entry->as.PAGE_FAULT.address, area + (round->area * pages + seen % pages) * PAGE);
		assert_int_equal(entry->as.PAGE_FAULT.access, round->access);
		assert_int_equal(entry->as.PAGE_FAULT.present, round->present);
		assert_int_equal(entry->as.PAGE_FAULT.in_kernel, round->in_kernel);
		assert_contains(entry_stack(reader, entry), round->stack);
		seen++;
	}
	assert_int_equal(seen, ARRAY_SIZE(rounds) * pages);
	assert_int_equal(flushes, 1);
}

static void set_brings_in_zones_that_were_not_loaded(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("mappings"), "faults"));
	unsigned placed = 0;

	attach("capture", ARGV("--zones", "syscall"), workload->pid);
	tracectl_ok("set", "capture", "--zones", "vm,fault");
	workload_go(workload);
	process_wait_ok(workload);
	detach("capture");
	assert_int_equal(count_with_arg("capture", VM_MAP, address, truth(workload, "area")), 1);
	ENTRY_FOREACH(entry, capture_open("capture"))
		placed += entry->type == EV_PAGE_FAULT && entry->as.PAGE_FAULT.address == truth(workload, "area") &&
			  entry->location && !entry->stack;
	assert_int_equal(placed, 1);
}

LIVE_MAIN(LIVE_TEST(each_change_of_a_mapping_is_recorded_once), LIVE_TEST(faults_have_their_address_access_and_stack),
	  LIVE_TEST(set_brings_in_zones_that_were_not_loaded))
