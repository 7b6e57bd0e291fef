/* Language runtimes, which move stacks, generate code and handle their own signals, survive every zone. */
#include "tests/harness/marked.h"

static const struct trace_summary *record_everything(const char *functions, const char *accessors,
						     const char *const *command)
{
	const char *const *settings =
		argv_join(ARGV("--zones", "sched,lockwait,syscall,pthread,heap,vm,fault,irq,profile,memory,user",
			       "--memory", accessors),
			  functions ? ARGV("--function", functions) : NULL);

	if (strstr(command[0], "python"))
		settings = argv_join(settings, ARGV("--usdt", "*gc*"));
	/* The JVM is a library that is loaded late, and a short run could end before its probes were in. */
	struct process *traced =
		(streq(command[0], "java") ? record_attached : record_launched)("capture", settings, command);
	const struct trace_summary *summary = summary_of("capture");

	assert_string_equal(traced->out, run_ok(command)->out);
	assert_contains(traced->out, "total=402000\n");
	assert_true(summary->complete);
	assert_true(summary->counts[EV_SWITCH_OUT] > 0);
	check(!functions || summary->counts[EV_FUNCTION_ENTRY] > 0, "no function was recorded:\n%s",
	      warnings_of(summary));
	tracectl_ok("report", "summary", "capture");
	return summary;
}

static void go_alone(void **state)
{
	assert_contains(warnings_of(record_everything(NULL, "main.main", ARGV(WORKLOAD("go-pure")))), "Go program");
	ENTRY_FOREACH(entry, capture_open("capture"))
		check(entry->type != EV_THREAD_START || entry->tid == entry->pid || !entry->as.THREAD_START.stack_size,
		      "Go's heap is taken for a stack");
}

static void go_with_cgo(void **state)
{
	record_everything(NULL, "main.main", ARGV(WORKLOAD("go-cgo")));
	assert_marked_blocks("capture", MARKED_ROUNDS);
}

static void go_functions_are_refused(void **state)
{
	require_bpf();
	struct process *record = tracectl("record", "-o", "capture", "--function", "main.*", "--", WORKLOAD("go-pure"));

	assert_int_equal(record->status, 125);
	assert_contains(record->err, "Go program");
	assert_string_equal(record->out, "total=402000\n");
}

static void python(void **state)
{
	require_program("/usr/bin/python3");
	file_write("sum.py", "from concurrent.futures import ThreadPoolExecutor\n"
			     "def recurse(n): return n and n + recurse(n - 1)\n"
			     "print('total=%d' % sum(ThreadPoolExecutor(4).map(recurse, [200] * 20)))\n");
	record_everything("PyThread_*", "PyThread_start_new_thread", ARGV("/usr/bin/python3", "sum.py"));
}

static void node(void **state)
{
	require_program("node");
	/* Parsing a bundle of certificates at the start would make millions of calls. */
	unsetenv("NODE_EXTRA_CA_CERTS");
	file_write("sum.js", "const recurse = n => n && n + recurse(n - 1);\n"
			     "for (let i = 0; i < 5000; i++) try { if (recurse(50)) throw [i]; } catch {}\n"
			     "Promise.all(Array.from({length: 20}, () => require('fs').promises.stat('.').then(() => "
			     "recurse(200))))\n"
			     "  .then(sums => console.log('total=' + sums.reduce((a, b) => a + b)));\n");
	record_everything("uv_fs_*", "uv_run", ARGV("node", "sum.js"));
}

static void java(void **state)
{
	require_program("javac");
	file_write("Sum.java",
		   "public class Sum {\n"
		   "  static int recurse(int n) { return n == 0 ? 0 : n + recurse(n - 1); }\n"
		   "  public static void main(String[] arguments) throws Exception {\n"
		   "    System.out.println(\"ready\"); System.in.read();\n"
		   "    try { recurse(-1); } catch (StackOverflowError e) { System.gc(); }\n"
		   "    System.out.println(\"total=\" +\n"
		   "      java.util.stream.IntStream.range(0, 20).parallel().map(i -> recurse(200)).sum());\n"
		   "  }\n"
		   "}\n");
	run_ok(ARGV("javac", "Sum.java"));
	record_everything("JVM_*", "JVM_GC", ARGV("java", "-XX:-UsePerfData", "-cp", ".", "Sum"));
}

LIVE_MAIN(LIVE_TEST(go_alone), LIVE_TEST(go_with_cgo), LIVE_TEST(go_functions_are_refused), LIVE_TEST(python),
	  LIVE_TEST(node), LIVE_TEST(java))
