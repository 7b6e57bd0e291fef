/* `make bench`: what tracerd costs, beside the floor and other tracers, as ratios within one run.
 * Each part runs in the frame of a live test, and fails if a contender did not record what it should have. */
#pragma once

#include "tests/bench/programs/load.h"
#include "tests/harness/cgroups.h"
#include "tests/harness/live.h"
#include "tests/harness/puppet.h"

/* Figures and goals (figures.c) */

#define MAX_ROUNDS 1000
#define PROGRAM(name) build_path("tests/bench/" name)

struct samples {
	double value[MAX_ROUNDS];
	unsigned count;
};

void sample_add(struct samples *samples, double value);
double median(const struct samples *samples);
double mean(const struct samples *samples);

struct measurement {
	double value;
	double error; /* half the width of its 95% confidence interval; infinite for a single sample */
};

/* The mean of all but the lowest and the highest fifth. */
struct measurement trimmed_mean(const struct samples *samples);
/* From the lowest to the highest, as a share of the median. */
double spread(const struct samples *samples);

/* BENCH_SCALE below 1 shortens everything, to try the benchmark itself; its figures then mean little. */
unsigned scaled_ms(unsigned ms);
unsigned scaled_rounds(unsigned rounds);
/* The environment variable's value if it is set, which must be a number from 1 to `most`. */
unsigned setting(const char *variable, unsigned otherwise, unsigned most);
/* BENCH_PAIRS, or else the usual number, scaled. */
unsigned pair_count(unsigned usual);
double seconds_since(uint64_t monotonic_ns);

void goal_at_most(const char *what, double value, double limit, const char *unit);
/* Of the trimmed mean. It counts as met only if its error cannot take it past the limit. */
void goal_surely_at_most(const char *what, const struct samples *samples, double limit, const char *unit);
void goal_at_least(const char *what, double value, double limit, const char *unit);
void print_goals(void);

/* Processes (usage.c) */

uint64_t cpu_time_ns(pid_t pid);
/* Resident memory, less the BPF rings and maps that it has mapped. */
double resident_mb(pid_t pid);
/* The worker of a daemon that runs one capture. */
pid_t worker_of(const struct process *daemon);

/* Contests (contest.c): tracers take turns at one job of programs/work.c */

struct probe {
	const char *function; /* in libc */
	bool has_return;
};

struct job {
	const char *name, *operation;
	unsigned threads;
	const char *zones;
	/* The entries that one operation must give, up to a 0. For SWITCH_OUT it is one for each context switch. */
	enum event_type types[5];
	struct probe probes[3]; /* up to an empty one; none for a job of tracepoints */
};

struct turn;

struct contender {
	const char *name;
	/* For those that must start the program themselves. */
	const char *const *(*wrap)(const struct job *job);
	/* Returns once it records. */
	void (*begin)(struct turn *turn);
	/* Ends the recording and returns the share of the expected events that it holds. */
	double (*end)(struct turn *turn);
	const char *skipped; /* why it cannot run here */
	unsigned threads;    /* in place of the job's */
	bool stacks;
	bool without_return_probes; /* as by default; the floor and the peers use them */
	bool may_lose;              /* a peer may drop events, which makes it look cheaper; the share is shown */

	struct samples ns, kept;
};

struct turn {
	const struct job *job;
	const struct contender *contender;
	struct process *work, *tracer;
	uint64_t operations, switches; /* known when `end` is called */
	void *state;
};

/* Alternates the contenders and prints their medians. The first is the untraced one. */
void contest(const struct job *job, struct contender *const *contenders);
#define CONTEST(job, ...) contest(job, (struct contender *const[]){__VA_ARGS__, NULL})
/* The time that it adds to an operation, round by round. */
struct samples added_ns(const struct contender *traced, const struct contender *untraced);
/* The median of the rounds' ratios: turns of one round have met the machine in much the same mood. */
double ratio(struct samples dividends, struct samples divisors);
bool job_is_switches(const struct job *job);
/* Probe hits: one for each entry and each return. */
unsigned job_hits(const struct job *job);

/* Contenders */

struct contender untraced(const char *name);
struct contender with_tracerd(const char *name);
/* The capture is of another, idle process. */
struct contender with_tracerd_elsewhere(const char *name);
struct contender with_floor(const char *name);
struct contender with_perf(const char *name);
struct contender with_perf_at_our_sites(const char *name);
struct contender with_bpftrace(const struct job *job);
struct contender with_strace(void);
struct contender with_uftrace(void);
struct contender with_heaptrack(void);

/* Empty programs on the scheduler's two busiest hooks. */
struct floor *floor_on_scheduler(void);
void floor_remove(void *pointer);

/* This process's libc, which the programs use too, and the file offset at which tracerd probes a function in it. */
const char *libc_path(void);
uint64_t libc_site(const char *function);

/* Gives this process a mount namespace of its own, with the tracefs that perf and bpftrace need. */
void mount_tracefs(void);
/* `perf record -p PIDS -o FILE OPTIONS`; returns once it records. */
struct process *perf_start(const char *pids, const char *file, const char *const *options);
void perf_stop(struct process *perf);
/* The samples of the events whose names begin so. */
uint64_t perf_samples(const char *file, const char *prefix);
#define PERF_SYSCALLS "-e", "raw_syscalls:sys_enter,raw_syscalls:sys_exit"

/* The speed of a CPU (gauge.c) */

enum speed {
	SPEED_OF_ARITHMETIC,
	SPEED_OF_CODE,
	SPEED_COUNT
};

/* Readings so far, in any unit. */
struct speeds {
	double sum[SPEED_COUNT];
	uint64_t count;
};

/* It lasts until the test ends. */
struct gauge *gauge_start(int cpu);
struct speeds gauge_read(struct gauge *gauge);

/* A server under load (loaded.c): it has one CPU, and its client another */

struct loaded {
	const char *name;
	struct server *server;
	struct process *load;
	const struct cgroup *group; /* all of the server's processes */
	const struct load_totals *totals;
	int cpu;
	struct gauge *gauge; /* of that CPU */
	bool is_program;
};

struct loaded loaded_redis(void);
struct loaded loaded_redis_growing(void);
struct loaded loaded_memcached(void);
struct loaded loaded_nginx(void);
struct loaded loaded_postgres(void);
/* A server of ours, which gets two more arguments: a Unix socket and a text. It prints "ready" once it listens, and
 * answers each HTTP request of a kept connection with "200 OK" and a body that ends with the text. */
struct loaded loaded_program(const char *name, const char *const *command);
void loaded_stop(const struct loaded *loaded);

/* What the server has done up to a moment, or between two. */
struct usage {
	uint64_t cpu_ns;
	struct load_totals load;
	struct speeds speeds;
};

struct usage usage_now(const struct loaded *loaded);

/* Tracers that can be started and stopped on a running process (tracers.c) */

struct tracer {
	const char *name;
	void (*start)(struct tracer *tracer, pid_t pid); /* returns once it records */
	void (*stop)(struct tracer *tracer);             /* returns once its hooks are gone */
	void (*read)(struct tracer *tracer);             /* checks and removes what it recorded; may be NULL */
	unsigned settle_ms;                              /* from the return of `start` to the window */
	const char *const *options;
	struct process *process; /* the daemon, or perf */
	struct floor *floor;
	const struct trace_summary *summary; /* of the latest capture */
	uint32_t shed_zones;                 /* ZONE_BIT of each that any capture shed */
};

/* Through that daemon. Without `zones` it is the default capture. */
struct tracer tracer_tracerd(struct process *daemon, const char *zones);
struct tracer tracer_perf(void);
struct tracer tracer_floor(void);
/* Does nothing for as long as tracerd takes, so what it seems to cost is the method's own error. */
struct tracer tracer_none(void);

/* Pairs (pairs.c): windows in which a loaded server is traced, each compared with untraced ones around it */

/* From one window to another, as logarithms of ratios. */
struct changes {
	struct samples cost, speeds[SPEED_COUNT];
};

struct pairs {
	struct samples untraced_ns, added_percent; /* CPU time for a request, at an even speed of the machine */
	struct changes traced;                     /* from the untraced window */
	struct changes drift;                      /* from the first half of that to the second */
	double sensitivities[SPEED_COUNT];         /* how much of a change in each speed shows in the cost */
	struct samples untraced_p99_ms, added_p99_ms, added_p999_ms;
	struct samples starting_ms; /* CPU time added in all, from the call of `start` to the window */
	struct samples shown_percent;
};

/* Prints the result too. It belongs to the test. */
const struct pairs *run_pairs(const struct loaded *loaded, struct tracer *tracer, unsigned count);

/* Measures the default capture against its goals, and stops the server (servers.c). */
void plain_start(struct loaded loaded);

/* The parts */

void bench_locks(void **state);
void bench_heap(void **state);
void bench_syscalls(void **state);
void bench_switches(void **state);
void bench_zones(void **state);
void bench_plain_redis(void **state);
void bench_plain_redis_growing(void **state);
void bench_plain_memcached(void **state);
void bench_plain_nginx(void **state);
void bench_plain_postgres(void **state);
void bench_plain_java(void **state);
void bench_plain_python(void **state);
void bench_plain_go(void **state);
void bench_plain_node(void **state);
void bench_noise(void **state);
void bench_cheap_zones(void **state);
void bench_shown_servers(void **state);
void bench_shown_loops(void **state);
void bench_shown_spawn(void **state);
void bench_children(void **state);
void bench_control(void **state);
void bench_first_sample(void **state);
void bench_many_captures(void **state);
void bench_sustained(void **state);
void bench_page(void **state);
void bench_beside_perf(void **state);
void bench_scaling(void **state);
void bench_answer(void **state);
void bench_answer_dwarf(void **state);
void bench_million_locks(void **state);
void bench_million_locks_held(void **state);
void bench_million_locks_page(void **state);
void bench_million_stacks_heap(void **state);
void bench_million_stacks_exports(void **state);
void bench_million_stacks_cpu(void **state);
void bench_million_stacks_waits(void **state);
void bench_fleet(void **state);
