#include "tests/unit/report_fixture.h"

struct synthetic *populate(struct synthetic *capture, uint32_t zones)
{
	synthetic_zones(capture, zones);
	synthetic_process(capture, 0, PID, "app");
	for (uint32_t tid = PID + 1; tid < PID + 4; tid++)
		synthetic_thread(capture, 0, PID, tid, "worker");
	ADD(0, PID, EV_OBJECT_NAME, ARGS(A), TEXT("lock_a"));
	ADD(0, PID, EV_OBJECT_NAME, ARGS(B), TEXT("lock_b"));
	return capture;
}

void run_on(struct report_run *run, struct synthetic *capture, const struct report_kind *kind,
	    const struct report_options *options)
{
	assert_int_equal(source_open(&run->source, NULL, synthetic_finish(capture), NULL, NULL), 0);
	report_run(run, kind, options);
}

struct answer ask(struct synthetic *capture, const struct report_kind *kind, struct report_options options)
{
	_cleanup_(report_run_free) struct report_run run = {0};
	_cleanup_(out_free) struct out json = OUT_TO_MEMORY, text = OUT_TO_MEMORY;

	run_on(&run, capture, kind, &options);
	report_write(run.report, &JSON_TO(&json), NULL);
	report_print(run.report, &text);
	struct answer answer = {json_loads(out_string(&json), JSON_REJECT_DUPLICATES, NULL), out_take(&text),
				run.report->deadlocked};

	assert_non_null(answer.json);
	return answer;
}

void answer_free(struct answer *answer)
{
	json_decref(answer->json);
	free(answer->text);
}

json_t *at(const struct answer *answer, const char *path)
{
	_free_ char *copy = xstrdup(path);
	json_t *value = answer->json;

	for (char *rest = copy, *key; value && (key = strsep(&rest, "."));)
		value = json_is_array(value) ? json_array_get(value, strtoul(key, NULL, 10))
					     : json_object_get(value, key);
	if (!value)
		fail_msg("no %s in the report:\n%s", path, answer->text);
	return value;
}

void assert_says(const struct answer *answer, const char *words)
{
	if (!strstr(answer->text, words))
		fail_msg("\"%s\" is not in:\n%s", words, answer->text);
}

void block(struct synthetic *capture, uint64_t ns, uint32_t tid, uint64_t lock, enum lock_kind kind, uint32_t holder)
{
	ADD(ns, tid, EV_SWITCH_OUT, ARGS(THREAD_SLEEPING), STACK("take<main"));
	ADD(ns, tid, NAMED(LOCK_WAIT_BEGIN, .object = lock, .kind = kind, .holder = holder), STACK("take<main"));
}

void unblock(struct synthetic *capture, uint64_t ns, uint32_t tid, uint64_t lock, uint32_t releaser)
{
	ADD(ns, tid, NAMED(WAKEUP, .context = releaser ? WAKE_TASK : WAKE_TIMER, .waker = releaser, .waker_pid = PID));
	if (releaser)
		ADD(ns, tid, NAMED(LOCK_WAKE, .object = lock, .releaser = releaser), STACK("give<main"));
	ADD(ns, tid, EV_SWITCH_IN);
	ADD(ns, tid, EV_LOCK_WAIT_END, ARGS(lock));
}

void nap(struct synthetic *capture, uint64_t from_ns, uint64_t to_ns, uint32_t tid)
{
	ADD(from_ns, tid, EV_SYSCALL_ENTRY, ARGS(NANOSLEEP));
	ADD(from_ns, tid, EV_SWITCH_OUT, ARGS(THREAD_SLEEPING), STACK("nap<main"));
	ADD(to_ns, tid, EV_WAKEUP, ARGS(WAKE_TIMER));
	ADD(to_ns, tid, EV_SWITCH_IN);
	ADD(to_ns, tid, NAMED(SYSCALL_EXIT, .number = NANOSLEEP, .result = 0));
}
