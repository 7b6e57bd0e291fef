/* One running capture: its BPF object, probes, rings, threads and files. It lives in a worker process.
 * Unless a comment says otherwise, one thread calls these functions. */
#pragma once

#include <sys/types.h>

#include "daemon/worker/stream/history.h"
#include "lib/settings/settings.h"
#include "lib/trace/info.h"

enum scope_kind {
	SCOPE_PROCESSES, /* the processes of `pidfds`, and their descendants */
	SCOPE_COMMAND,   /* one pidfd, of a process that waits to call execve; recording begins with that call */
	SCOPE_COMM,      /* every process of that name, now or later */
	SCOPE_CGROUP,    /* every process in that cgroup v2 directory or below it, now or later */
	SCOPE_SYSTEM,
};

/* The capture duplicates the descriptors that it needs. */
struct capture_config {
	const struct settings *settings; /* outlives the capture, and never changes */
	const char *target;              /* for people: "memcached 12283" */
	enum scope_kind scope;
	const int *pidfds;
	size_t pidfd_count;
	const char *comm;
	int cgroup_fd;
	pid_t client_pid; /* or 0; it is recorded only if it is named */
	bool has_company; /* the daemon is running other captures */
	bool is_watched;  /* somebody reads its history as it comes, and needs fresh counters */

	int dir_fd; /* an empty directory; -1 with --ring */
	mode_t file_mode;
	/* Called on each thread that will write files, before it does, to take on the client's identity. */
	int (*become_owner)(void *context);
	void *owner_context;
	uint64_t free_space_floor_bytes;
};

struct zone_status {
	enum zone_state state;
	uint32_t cost_ppm; /* for a shed zone, what it cost before */
	char reason[512];  /* why it is shed or unavailable, and the way out */
};

struct capture_status {
	struct trace_progress progress;
	uint32_t processes, threads;
	uint32_t others_cost_ppm; /* the share of the machine that other processes' syscalls pay */
	uint64_t long_wait_ns;    /* while waits are sampled, the threshold; otherwise 0 */
	struct error oom_kill;    /* the latest, in words; empty if there was none */
	struct zone_status zones[ZONE_COUNT];
};

enum capture_notification {
	CAPTURE_NOTIFY_ENDED =
		1 << 0, /* the target is gone, a limit was reached or a write failed: call capture_stop */
	CAPTURE_NOTIFY_ZONES = 1 << 1, /* a zone has changed its state */
	CAPTURE_NOTIFY_TRIGGER =
		1 << 2, /* a --dump-on condition has fired and --after has passed: call capture_snapshot */
	CAPTURE_NOTIFY_PEER = 1 << 3, /* capture_take_notifications sees to this one itself */
};

struct capture;

/* Returns once the probes are live. On failure nothing has been written. */
int capture_start(const struct capture_config *config, struct capture **result, struct error *error);

/* The CLOCK_BOOTTIME of the capture's time 0. */
uint64_t capture_began_ns(const struct capture *capture);
/* Becomes readable when a notification is pending. capture_take_notifications returns the bits and clears them. */
int capture_notify_fd(const struct capture *capture);
unsigned capture_take_notifications(struct capture *capture);
void capture_status(struct capture *capture, struct capture_status *status);

enum hold_point {
	HOLD_FORK,   /* a new process that has not run yet */
	HOLD_EXEC,   /* exec has succeeded */
	HOLD_MAPPED, /* the loader has mapped executable code */
};

/* The launcher holds this process stopped: puts in whatever probes and unwind rules it lacks, and then returns.
 * Any thread may call it, until capture_stop. */
int capture_hold(struct capture *capture, int pidfd, enum hold_point point);

/* What other captures of the same processes cost them, which counts against --max-overhead. */
void capture_set_shared_cost(struct capture *capture, uint32_t cost_ppm);
/* Applies the zones, level, rate, count, log frequency and overhead limit of `settings`; `changes` is what the user
 * gave. On failure nothing has changed. */
int capture_set(struct capture *capture, const struct settings *settings, const setting_list *changes,
		struct error *error);
/* For SCOPE_CGROUP: this one has replaced the one that was removed. */
int capture_set_cgroup(struct capture *capture, int cgroup_fd, struct error *error);
/* Begins a new slice, and so lists all that is alive. */
void capture_resync(struct capture *capture);
void capture_mark(struct capture *capture, const char *text, bool baseline);
/* With --ring: writes the history in memory, up to now, as a capture of that name in an empty directory. */
int capture_snapshot(struct capture *capture, int dir_fd, const char *name, struct error *error);
/* With --ring: gives that history to `each`, as history_read does. */
int capture_read_history(struct capture *capture, history_reader *each, void *context);

/* Before the end: returns when a condition that has been met by now has been notified, whatever --after says. */
void capture_settle(struct capture *capture);

/* Returns once the capture is complete on disk, or with the fault that ended it. `reason` is recorded unless the
 * capture has ended by itself. capture_status still works. */
int capture_stop(struct capture *capture, const char *reason, struct error *error);
/* Removes the probes, which can take seconds on old kernels: answer the client first. */
void capture_free(struct capture *capture);
