/* The profile and irq zones, which both interrupt a running thread. */
#include "tests/harness/live.h"

static void samples_find_the_hot_function(void **state)
{
	struct process *bystander = workload_start(ARGV(WORKLOAD("burn"), "400"));
	struct process *workload = workload_start(ARGV(WORKLOAD("burn"), "400"));

	attach("capture", ARGV("--zones", "profile", "--frequency", "500"), workload->pid);
	workload_go(bystander);
	workload_go(workload);
	process_wait_ok(workload);
	detach("capture");

	uint64_t samples = assert_lossless("capture")->counts[EV_CPU_SAMPLE], cpu_ns = truth(workload, "cpu_ns");
	json_t *report = tracectl_json("report", "cpu", "capture");
	struct reader *reader = capture_open("capture");
	const char *elsewhere = "";

	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_CPU_SAMPLE)
			continue;
		assert_int_equal(entry->tid, workload->pid);
		assert_int_equal(entry->as.CPU_SAMPLE.period, 2 * NS_PER_MS);
		const char *stack = entry_stack(reader, entry);

		if (!strstr(stack, " < work < main"))
			elsewhere = fmt("%s%s\n", elsewhere, stack);
	}
	check(count_lines(elsewhere) <= samples / 10, "of %d samples, these are not in the work:\n%s", (int)samples,
	      elsewhere);
	assert_in_range(json_int_at(report, "total_ns"), truth(workload, "ran_ns") / 2, cpu_ns * 3 / 2);
	assert_string_equal(json_text_at(report, "rows.0.name"), "hot");
	assert_string_equal(json_text_at(report, "rows.1.name"), "warm");
}

static void without_stacks_a_sample_has_its_place(void **state)
{
	record_launched("capture", ARGV("--zones", "profile", "--stacks", "none"), ARGV(WORKLOAD("burn"), "200"));
	assert_string_equal(json_text_at(tracectl_json("report", "cpu", "capture"), "rows.0.name"), "hot");
	assert_int_equal(summary_of("capture")->stacks, 0);
}

static void kernel_frames_are_names_above_the_users(void **state)
{
	record_launched("capture", NULL, ARGV("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=8000"));
	struct reader *reader = capture_open("capture");
	unsigned in_read = 0;

	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_CPU_SAMPLE)
			continue;
		const struct stack *stack = dictionary_stack(reader_dictionary(reader), entry->stack);
		const char *text = entry_stack(reader, entry);
		bool in_kernel = entry->as.CPU_SAMPLE.in_kernel;

		assert_int_equal(entry->as.CPU_SAMPLE.period, NS_PER_SEC / 99);
		for (uint32_t i = 0; stack && i < stack->depth; i++) {
			const struct location *frame = dictionary_location(reader_dictionary(reader), stack->frames[i]);

			if (frame->kind != FRAME_KIND_KERNEL) {
				in_kernel = false;
				continue;
			}
			check(in_kernel, "a kernel frame is out of place in %s", text);
			assert_true(frame->symbol && !frame->offset && !frame->symbol_offset && !frame->image);
		}
		assert_lacks(text, "bpf_trace_run");
		assert_lacks(text, "0xffff");
		in_read += strstr(text, "vfs_read < ") && strstr(text, " < read < ");
	}
	assert_true(in_read > 0);

	json_t *report = tracectl_json("report", "cpu", "capture");

	assert_string_equal(json_text_at(report, "rows.0.name"), "read");
	assert_string_equal(json_text_at(report, "rows.0.stack.0"), "read");
	assert_true(2 * json_int_at(report, "rows.0.kernel_ns") > json_int_at(report, "rows.0.self_ns"));
	assert_string_equal(json_text_at(report, "kernel_rows.0.stack.0"), "read");
	assert_contains(tracectl_ok("export", "folded", "capture", "--profile", "cpu", "-o", "-")->out,
			";vfs_read_[k];");
}

static void a_default_capture_goes_on_without_perf_events(void **state)
{
	require_bpf();
	require_program("strace");
	struct process *workload = workload_start(ARGV(WORKLOAD("burn")));
	struct process *record =
		run_ok(ARGV("strace", "-f", "--seccomp-bpf", "-e", "trace=perf_event_open", "-e",
			    "inject=perf_event_open:error=EACCES", "-o", "/dev/null", TRACECTL, "record", "-o",
			    "capture", "--for", "100ms", "-p", fmt("%d", workload->pid)));
	const struct trace_summary *summary = summary_of("capture");

	assert_contains(record->err, "unavailable  profile: cannot sample the CPUs");
	assert_contains(warnings_of(summary), "profile");
	assert_true(summary->counts[EV_PROCESS_COUNTERS] >= 2);
}

static void interrupts_nest_and_pair(void **state)
{
	struct process *workload = record_attached("capture", ARGV("--zones", "irq"), ARGV(WORKLOAD("burn"), "300"));
	struct entry open[2] = {};
	unsigned depth = 0, timers = 0, soft = 0;

	assert_lossless("capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type < EV_IRQ_ENTRY || entry->type > EV_SOFTIRQ_EXIT)
			continue;
		assert_int_equal(entry->tid, workload->pid);
		if (entry->type == EV_IRQ_ENTRY || entry->type == EV_SOFTIRQ_ENTRY) {
			assert_in_range(depth, 0, entry->type == EV_IRQ_ENTRY);
			assert_true(entry_text(entry, 0)[0]);
			timers += streq(entry_text(entry, 0), "local_timer");
			soft += entry->type == EV_SOFTIRQ_ENTRY;
			open[depth++] = *entry;
			continue;
		}
		assert_true(depth-- > 0);
		assert_int_equal(entry->type, open[depth].type + 1);
		assert_int_equal(entry->as.IRQ_EXIT.irq, open[depth].as.IRQ_ENTRY.irq);
		assert_int_equal(entry->cpu, open[depth].cpu);
	}
	assert_int_equal(depth, 0);
	assert_true(timers >= 10 && soft > 0);
}

static void the_whole_system_has_device_interrupts(void **state)
{
	unsigned of_disk = 0;

	require_guest();
	daemon_start();
	tracectl_ok("start", "-a", "-o", "capture", "--name", "capture", "--zones", "irq");
	shell_ok("dd if=/dev/nvme0n1 of=/dev/null iflag=direct bs=4k count=20");
	detach("capture");
	ENTRY_FOREACH(entry, capture_open("capture"))
		of_disk += entry->type == EV_IRQ_ENTRY && starts_with(entry_text(entry, 0), "nvme0q");
	assert_true(of_disk >= 10);
}

LIVE_MAIN(LIVE_TEST(samples_find_the_hot_function), LIVE_TEST(without_stacks_a_sample_has_its_place),
	  LIVE_TEST(kernel_frames_are_names_above_the_users), LIVE_TEST(a_default_capture_goes_on_without_perf_events),
	  LIVE_TEST(interrupts_nest_and_pair), LIVE_TEST(the_whole_system_has_device_interrupts))
