/* `make bench`: what tracerd costs, beside the floor and other tracers, as ratios within one run.
 * Each part runs in the frame of a live test, and fails if a contender did not record what it should have. */
#pragma once

#include "tests/harness/live.h"

/* Figures and goals (figures.c) */

#define MAX_ROUNDS 64
#define PROGRAM(name) build_path("tests/bench/" name)

struct samples {
	double value[MAX_ROUNDS];
	unsigned count;
};

void sample_add(struct samples *samples, double value);
double median(const struct samples *samples);
/* Half the width of the interval that holds the true median 19 times in 20. */
double median_error(const struct samples *samples);
/* From the lowest to the highest, as a share of the median. */
double spread(const struct samples *samples);

/* BENCH_SCALE below 1 shortens everything, to try the benchmark itself; its figures then mean little. */
unsigned scaled_ms(unsigned ms);
unsigned scaled_rounds(unsigned rounds);
double seconds_since(uint64_t monotonic_ns);

void goal_at_most(const char *what, double value, double limit, const char *unit);
/* Of the median. It counts as met only if its error cannot take it past the limit. */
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
/* `perf record -p PID -o FILE OPTIONS`; returns once it records. */
struct process *perf_start(pid_t pid, const char *file, const char *const *options);
void perf_stop(struct process *perf);
/* The samples of the events whose names begin so. */
uint64_t perf_samples(const char *file, const char *prefix);
#define PERF_SYSCALLS "-e", "raw_syscalls:sys_enter,raw_syscalls:sys_exit"

/* A server under load (servers.c) */

struct loaded {
	struct server *server;
	struct process *load;
	unsigned reports;
};

struct loaded loaded_redis(void);
uint64_t requests_so_far(struct loaded *loaded);

/* The parts */

void bench_locks(void **state);
void bench_heap(void **state);
void bench_syscalls(void **state);
void bench_switches(void **state);
void bench_zones(void **state);
void bench_memcached(void **state);
void bench_shown_cost(void **state);
void bench_plain_start(void **state);
void bench_control(void **state);
void bench_sustained(void **state);
void bench_beside_perf(void **state);
void bench_scaling(void **state);
