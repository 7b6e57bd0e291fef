/* Runs one job under each contender in turn, round after round, so that a change in the machine's mood hits all. */
#include "tests/bench/bench.h"

#define ROUNDS 15
#define TURN_MS 200

bool job_is_switches(const struct job *job)
{
	return job->types[0] == EV_SWITCH_OUT;
}

unsigned job_hits(const struct job *job)
{
	unsigned hits = 0;

	for (const struct probe *probe = job->probes; probe->function; probe++)
		hits += 1 + probe->has_return;
	return hits ? hits : 2;
}

struct contender untraced(const char *name)
{
	return (struct contender){.name = name};
}

static void take_turn(const struct job *job, struct contender *contender)
{
	const char *threads = fmt("%u", contender->threads ? contender->threads : job->threads);
	const char *const *command = ARGV(PROGRAM("work"), job->name, fmt("%u", scaled_ms(TURN_MS)), threads);
	struct turn turn = {.job = job, .contender = contender};

	turn.work = workload_start(argv_join(contender->wrap ? contender->wrap(job) : NULL, command));
	if (contender->begin)
		contender->begin(&turn);
	workload_go(turn.work);
	process_expect(turn.work, "done\n");
	turn.operations = truth(turn.work, "operations");
	turn.switches = truth(turn.work, "switches");
	check(turn.operations > 0, "no operation was done under %s", contender->name);
	sample_add(&contender->ns, (double)truth(turn.work, "elapsed_ns") / turn.operations);

	if (contender->end) {
		double kept = contender->end(&turn);

		check(kept >= (contender->may_lose ? 0.01 : 1), "%s recorded %.4f%% of the events", contender->name,
		      100 * kept);
		sample_add(&contender->kept, MIN(kept, 1));
	}
	process_wait_ok(turn.work);
	shell_ok("rm -rf turn*");
}

struct samples added_ns(const struct contender *traced, const struct contender *untraced)
{
	struct samples added = traced->ns;

	for (unsigned round = 0; round < added.count; round++)
		added.value[round] -= untraced->ns.value[round];
	return added;
}

double ratio(struct samples dividends, struct samples divisors)
{
	for (unsigned round = 0; round < dividends.count; round++)
		dividends.value[round] /= divisors.value[round];
	return median(&dividends);
}

static void print_row(const struct contender *contender, const struct contender *untraced)
{
	printf("  %-40s", contender->name);
	if (contender->skipped) {
		printf(" not run: %s\n", contender->skipped);
		return;
	}
	printf(" %10.0f %6.0f%%", median(&contender->ns), 100 * spread(&contender->ns));
	struct samples added = added_ns(contender, untraced);

	if (contender->end)
		printf(" %10.0f %8.1f%%", median(&added), 100 * median(&contender->kept));
	putchar('\n');
}

void contest(const struct job *job, struct contender *const *contenders)
{
	for (unsigned round = 0; round < scaled_rounds(ROUNDS); round++)
		for (struct contender *const *each = contenders; *each; each++)
			if (!(*each)->skipped)
				take_turn(job, *each);
	printf("  %-40s %10s %7s %10s %9s\n", job->operation, "median ns", "spread", "added ns", "recorded");
	for (struct contender *const *each = contenders; *each; each++)
		print_row(*each, contenders[0]);
}
