/* Keeps each process in scope supplied with its uprobes and unwind rules, as it forks, execs and loads libraries.
 * It has a thread of its own, which carries out what policy.h decides.
 * Any thread may call it. */
#pragma once

#include "daemon/worker/attach/plan.h"
#include "daemon/worker/capture_state.h"
#include "daemon/worker/load/kernel.h"
#include "daemon/worker/stream/inbox.h"
#include "daemon/worker/symbols/mapped_files.h"
#include "lib/settings/settings.h"

/* What these point at outlives the prober. */
struct prober_config {
	struct kernel *kernel;
	struct capture_state *state;
	struct files *files;
	struct inbox *inbox;
	const struct settings *settings;
	bool whole_system; /* each file is probed once, for every process */
};

struct file_probes {
	const struct mapped_file *file;
	const struct mapping *mapping; /* in the burst's process */
	struct plan plan;
};

typedef VEC(struct file_probes) file_probes_list;

struct burst_request {
	enum zone zone;
	pid_t pid; /* 0 for all */
	uint32_t tag;
	const struct call_set *calls;   /* the library calls to probe; NULL for all */
	const file_probes_list *probes; /* in place of the zone's own, or NULL */
	link_list links;                /* that have been made for it */
};

struct prober;

int prober_new(const struct prober_config *config, struct prober **result);
/* Serves the notices that it has, and takes no more. */
void prober_stop(struct prober *prober);
/* Begins to remove the probes. */
void prober_free(struct prober *prober);

/* Brings a running process into scope, or with a negative `pidfd` all that match the scope, and probes it. */
int prober_adopt(struct prober *prober, int pidfd, struct error *error);
/* Brings a process into scope as a peer, with no probes. -ENOSPC if there are MAX_PEERS, -EEXIST if it is in scope. */
int prober_adopt_peer(struct prober *prober, int pidfd, pid_t waiter_pid);
/* The process comes into scope when it calls execve. */
int prober_await(struct prober *prober, int pidfd);
/* Returns when the programs can walk the stacks of every runtime that has been found so far. */
void prober_await_walkers(struct prober *prober);
/* The capture has begun at `start_ns`: records what the adopted threads were doing then, and from now on every delay
 * in probing is a gap. */
void prober_begin(struct prober *prober, uint64_t start_ns);

/* Takes note of a lifecycle record, and never waits. */
void prober_notify(struct prober *prober, const struct record *record);
/* Soon records what each thread is doing: a thread that is stuck would never say so again. It never waits. */
void prober_look_again(struct prober *prober);
/* Probes a process that the launcher holds still. */
int prober_hold(struct prober *prober, int pidfd, bool has_execed);

/* Before any uprobe zone is on: return probes have been found harmless under seccomp on this kernel. */
void prober_allow_return_probes(struct prober *prober);
/* Attaches and detaches the uprobes of zones in every process. Those of `zones` that are `dormant` are only made ready
 * for bursts. `why` is for the debug log. */
void prober_set_zones(struct prober *prober, uint32_t zones, uint32_t dormant, const char *why);
/* Whether uprobes can go in and out quickly. Perf events cannot, and a multi link needs the process's first thread. */
bool prober_can_burst(const struct prober *prober);
/* Makes the links of a burst, which the caller closes in any case. It never waits: false means try again later. */
bool prober_try_burst(struct prober *prober, struct burst_request *request);
/* Fails if a --function, --memory, --watch or --usdt has matched nothing, or too much.
 * The capture gets a warning of that, at the latest from prober_stop. */
int prober_check_choices(struct prober *prober, struct error *error);
/* Appends the processes in scope to two lists, which may be one. It never waits: false means that the prober is busy.
 */
bool prober_try_list_processes(struct prober *prober, pid_list *targets, pid_list *peers);
