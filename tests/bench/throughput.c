/* How fast captures are written and read, how large they are, and how both grow. */
#include <sys/stat.h>
#include <time.h>

#include "tests/bench/bench.h"
#include "tests/harness/browser.h"

#define EXPORTED_EVENTS 50e6
#define PAGE_EVENTS 10e6
#define PAGE_ZONES ARGV("--zones", "sched,lockwait,syscall,profile,counters")
#define ALL_ZONES ARGV("--zones", "sched,lockwait,syscall,pthread,heap")

struct timing {
	double seconds, peak_mb;
};

struct recording {
	const struct trace_summary *summary;
	double worker_ns_per_event, early_mb, late_mb;
};

/* The median time of a command whose output is thrown away. */
static struct timing time_command(unsigned rounds, const char *const *command)
{
	struct samples seconds = {0};
	double peak_mb = 0;

	for (unsigned round = 0; round < scaled_rounds(rounds); round++) {
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

		/* A child of this process would inherit its peak of memory. */
		run_ok(argv_join(ARGV("sh", "-c", "exec time -f %M -o peak.txt \"$@\" >/dev/null", "sh"), command));
		sample_add(&seconds, seconds_since(began_ns));
		peak_mb = MAX(peak_mb, strtod(file_text("peak.txt"), NULL) * KIB / MIB);
	}
	return (struct timing){median(&seconds), peak_mb};
}

/* Records a job of programs/work.c, which must end in a syscall for each operation. */
static struct recording record_job(const struct process *daemon, const char *dir, const char *const *zones,
				   const char *job, unsigned ms, const char *const *sizes)
{
	struct process *work = workload_start(argv_join(ARGV(PROGRAM("work"), job, fmt("%u", scaled_ms(ms))), sizes));
	struct recording recording;
	uint64_t cpu_ns;
	pid_t worker;

	attach(dir, zones, work->pid);
	worker = worker_of(daemon);
	cpu_ns = cpu_time_ns(worker);
	workload_go(work);
	pass_time(scaled_ms(ms) / 3);
	recording.early_mb = resident_mb(worker);
	process_expect(work, "done\n");
	/* What is still in the rings and queues counts too. */
	pass_time(300);
	recording.late_mb = resident_mb(worker);
	cpu_ns = cpu_time_ns(worker) - cpu_ns;
	detach(dir);
	process_wait_ok(work);

	recording.summary = summary_of(dir);
	assert_true(recording.summary->complete);
	assert_true(recording.summary->counts[EV_SYSCALL_EXIT] + recording.summary->lost >= truth(work, "operations"));
	recording.worker_ns_per_event = (double)cpu_ns / recording.summary->events;
	return recording;
}

static void time_exports(const struct trace_summary *summary)
{
	static const char *const formats[] = {"perfetto", "ctf"};
	uint64_t events = 0, to_ns = 0;

	ENTRY_FOREACH(entry, capture_open("capture")) {
		to_ns = entry->time_ns;
		if (++events >= MIN(summary->events, EXPORTED_EVENTS))
			break;
	}
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct timing timing =
			time_command(1, ARGV(TRACECTL, "export", formats[i], "capture", "--to",
					     fmt("%lluns", (unsigned long long)to_ns), "-o", "exported"));

		check(strtoull(shell_ok("du -sb exported")->out, NULL, 10) > events, "the %s export is nearly empty",
		      formats[i]);
		shell_ok("rm -r exported");
		goal_at_least(fmt("export %s", formats[i]), events / timing.seconds / 1e6, 1, "M/s");
		goal_at_most(fmt("export %s: memory for %.0f million events", formats[i], events / 1e6), timing.peak_mb,
			     200, "MB");
	}
}

void bench_sustained(void **state)
{
	struct recording recording =
		record_job(daemon_start(), "capture", ARGV("--zones", "syscall"), "syscall", 30000, NULL);

	printf("  a thread makes syscalls flat out for %g s: %.1f million events, %.1f bytes each\n",
	       scaled_ms(30000) / 1e3, recording.summary->events / 1e6,
	       (double)recording.summary->bytes / recording.summary->events);
	goal_at_most("the worker: CPU for an event", recording.worker_ns_per_event, 120, "ns");
	goal_at_most("the worker: events lost", recording.summary->lost, 0, "");
	goal_at_most(fmt("the worker: memory less rings (%.1f MB a third of the way)", recording.early_mb),
		     MAX(recording.early_mb, recording.late_mb), 64, "MB");
	time_exports(recording.summary);
}

/* A short recording tells how long the real one must be. */
void bench_page(void **state)
{
	struct process *daemon = daemon_start();
	const char *const *sizes = ARGV("100", "1000", "1000");
	double wanted = PAGE_EVENTS * scaled_ms(1000) / 1000;
	const struct trace_summary *summary = record_job(daemon, "trial", PAGE_ZONES, "mixed", 1000, sizes).summary;
	const char *capture = "trial";
	struct samples seconds = {0};
	struct stat file;

	for (double ms = 1000; (double)summary->events < wanted;) {
		ms *= 1.1 * wanted / (double)summary->events;
		capture = fmt("capture-%.0f", ms);
		summary = record_job(daemon, capture, PAGE_ZONES, "mixed", (unsigned)ms, sizes).summary;
	}
	struct timing export = time_command(1, ARGV(TRACECTL, "export", "html", capture, "-o", "page.html"));

	printf("  100 threads, 1,000 locks and 1,000 stacks: the export takes %.1f s and %.0f MB\n", export.seconds,
	       export.peak_mb);
	/* The first time pays for the browser's start. */
	page_open("page.html");
	for (unsigned round = 0; round < scaled_rounds(5); round++) {
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

		page_open("page.html");
		sample_add(&seconds, seconds_since(began_ns));
	}
	assert_page("probe.all('#timeline .track').length > 10 && probe.all('.flame div').length > 1");
	assert_int_equal(stat("page.html", &file), 0);
	goal_at_most(fmt("the page of %.1f million events: size", summary->events / 1e6), file.st_size / 1e6, 10, "MB");
	goal_at_most(fmt("the page of %.1f million events: until it is drawn", summary->events / 1e6), median(&seconds),
		     2, "s");
}

static void beside_perf(const char *name, const char *const *command, double goal, uint64_t events, const char *peer,
			double peer_rate)
{
	double rate = events / time_command(3, command).seconds / 1e6;

	goal_at_least(fmt("%s, on redis-server's syscalls", name), rate, goal, "M/s");
	goal_at_least(fmt("%s / %s (%.2f M/s)", name, peer, peer_rate), rate / peer_rate, 3, "x");
}

/* Three recorders at once, so that all have the same syscalls. perf reads the file that it need not decompress. */
void bench_beside_perf(void **state)
{
	struct loaded loaded = loaded_redis();
	pid_t pid = loaded.server->process->pid;
	const struct trace_summary *ours;
	struct process *plain, *compressed;
	uint64_t requests, samples;
	double our_bytes, perf_bytes, script_rate, report_rate;
	struct stat file;

	require_program("perf");
	attach("capture", ARGV("--zones", "syscall"), pid);
	plain = perf_start(pid_of(loaded.server->process), "plain.data", ARGV(PERF_SYSCALLS));
	compressed = perf_start(pid_of(loaded.server->process), "compressed.data", ARGV("-z", PERF_SYSCALLS));
	requests = loaded.totals->requests;
	pass_time(scaled_ms(5000));
	requests = loaded.totals->requests - requests;
	process_wait_ok(loaded.load);
	perf_stop(compressed);
	perf_stop(plain);
	detach("capture");

	ours = assert_lossless("capture");
	samples = perf_samples("compressed.data", "raw_syscalls:");
	assert_true(ours->counts[EV_SYSCALL_ENTRY] >= requests && samples >= requests);
	assert_int_equal(stat("compressed.data", &file), 0);
	our_bytes = (double)ours->bytes / ours->events;
	perf_bytes = (double)file.st_size / samples;
	goal_at_most(fmt("bytes an event: tracerd (%.2f) / perf record -z (%.2f)", our_bytes, perf_bytes),
		     our_bytes / perf_bytes, 0.8, "x");

	samples = perf_samples("plain.data", "raw_syscalls:");
	script_rate = samples / time_command(3, ARGV("perf", "script", "-i", "plain.data")).seconds / 1e6;
	report_rate = samples / time_command(3, ARGV("perf", "report", "--stdio", "-i", "plain.data")).seconds / 1e6;
	beside_perf("info", ARGV(TRACECTL, "info", "capture"), 10, ours->events, "perf report", report_rate);
	beside_perf("report syscalls", ARGV(TRACECTL, "report", "syscalls", "capture"), 5, ours->events, "perf report",
		    report_rate);
	beside_perf("dump", ARGV(TRACECTL, "dump", "capture"), 2, ours->events, "perf script", script_rate);
}

struct growth {
	double worker_ns, report_ns, worker_mb, report_mb;
	uint64_t events;
};

static struct growth measure_growth(const struct process *daemon, const char *name, unsigned ms,
				    const char *const *sizes)
{
	struct recording recording = record_job(daemon, name, ALL_ZONES, "mixed", ms, sizes);
	struct timing report = time_command(3, ARGV(TRACECTL, "report", "summary", name));
	uint64_t events = recording.summary->events;
	struct growth growth = {recording.worker_ns_per_event, report.seconds * 1e9 / events, recording.late_mb,
				report.peak_mb, events};

	assert_int_equal(recording.summary->lost, 0);
	printf("  %-10s %10.2f %10.0f %10.1f %10.0f %10.1f\n", name, events / 1e6, growth.worker_ns, growth.worker_mb,
	       growth.report_ns, growth.report_mb);
	return growth;
}

void bench_scaling(void **state)
{
	static const char *const names[] = {"events", "threads", "locks", "stacks"};
	static const char *const reports[] = {"summary", "locks", "heap", "threads", "syscalls"};
	struct process *daemon = daemon_start();
	struct growth base, grown[ARRAY_SIZE(names)];

	puts("  All default zones on 10 threads, 1,000 locks and 100 stacks; then ten times as many of each.");
	printf("  %-10s %10s %10s %10s %10s %10s\n", "", "M events", "worker ns", "worker MB", "summary ns",
	       "summary MB");
	base = measure_growth(daemon, "base", 1000, ARGV("10", "1000", "100"));
	grown[0] = measure_growth(daemon, names[0], 10000, ARGV("10", "1000", "100"));
	grown[1] = measure_growth(daemon, names[1], 1000, ARGV("100", "1000", "100"));
	grown[2] = measure_growth(daemon, names[2], 1000, ARGV("10", "10000", "100"));
	grown[3] = measure_growth(daemon, names[3], 1000, ARGV("10", "1000", "1000"));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		goal_at_most(fmt("ten times the %s: the worker's time for an event", names[i]),
			     grown[i].worker_ns / base.worker_ns, 1.3, "x");
		goal_at_most(fmt("ten times the %s: a report's time for an event", names[i]),
			     grown[i].report_ns / base.report_ns, 1.3, "x");
	}
	goal_at_most("ten times the events: a report's memory", grown[0].report_mb / base.report_mb, 1.3, "x");

	goal_at_least("info, on all default zones",
		      grown[0].events / time_command(1, ARGV(TRACECTL, "info", names[0])).seconds / 1e6, 10, "M/s");
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
		goal_at_least(fmt("report %s, on all default zones", reports[i]),
			      grown[0].events /
				      time_command(1, ARGV(TRACECTL, "report", reports[i], names[0])).seconds / 1e6,
			      5, "M/s");
}
