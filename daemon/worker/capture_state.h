/* The one owner of what a worker's threads share: which zones are wanted, attached, sampled, shed and failed, whether
 * return probes are in use, and the switches of the BPF control block. Other modules ask it or tell it. It attaches
 * nothing and waits for nothing, so any thread may call it at any time. No event passes through it.
 *
 * The threads of a worker:
 * - The main thread serves the daemon. It starts and stops the others, and changes zones through the zone switcher.
 * - The governor measures the cost every 25 ms, samples zones through the zone switcher, and runs their bursts.
 * - The prober's thread attaches uprobes as processes fork, exec and load libraries. The hold thread does the same for
 *   a process that the launcher has stopped, and the rewrites thread when a probed file changes on disk. These three,
 *   like the two above, touch processes, plans and links only under the prober's lock.
 * - The poller reads the kernel's counters, and touches only the inbox.
 * - The drain alone reads the kernel's rings. It queues records for the stream, and lifecycle notices for the prober.
 * - The stream alone uses the translator. It learns of zones from records, and hands compressed frames to the spooler.
 * - The spooler's thread alone writes the capture's files; each snapshot gets a thread of its own for that.
 * - Up to 32 short-lived threads close links, and touch nothing else.
 *
 * Locks are taken in this order: the zone switcher's, the prober's, this module's, and then that of the inbox or of a
 * queue. The first two are held across slow system calls, so the drain and the stream never take them.
 *
 * Two parts of the control block are not switches. Calibration writes the costs of records and traps by itself,
 * and `adoption` is an argument of kernel_visit. */
#pragma once

#include "daemon/worker/budget/budget.h"
#include "daemon/worker/notifier.h"
#include "daemon/worker/stream/inbox.h"

/* Masks of ZONE_BIT. */
struct zone_sets {
	uint32_t wanted;         /* by the settings */
	uint32_t attached;       /* their hooks and probes are to be in, or ready for bursts */
	uint32_t dormant;        /* those of them that are only ready */
	uint32_t active;         /* wanted, and not paused or without their hooks */
	uint32_t sampled, shed;  /* for their cost */
	uint32_t hooks_failed;   /* a program of theirs could not be loaded or attached */
	uint32_t probes_failed;  /* not probed in some process */
	uint32_t probes_working; /* probed in some process */
};

struct overhead_limit {
	uint32_t ppm;     /* 0 if there is none, or none in force just now */
	uint32_t version; /* goes up when the settings name the zones or the limit */
};

struct capture_state;

/* The arguments outlive it. */
struct capture_state *capture_state_new(volatile struct control *control, struct inbox *inbox,
					struct notifier *notifier);
void capture_state_free(struct capture_state *state);

/* Questions */

struct zone_sets capture_state_zones(struct capture_state *state);
/* Whether the zone's programs record at this moment. */
bool capture_state_is_recording(struct capture_state *state, enum zone zone);
/* The threshold of a long wait, or 0 unless waits are sampled. */
uint32_t capture_state_long_wait_ns(struct capture_state *state);
/* Those of `zones` that have their hooks. What is left of the process zone always runs, as the others depend on it. */
uint32_t capture_state_available(struct capture_state *state, uint32_t zones);
/* The zones that would record under the settings. Shed ones come back when `changes` names the zones or the limit. */
uint32_t capture_state_needed(struct capture_state *state, const struct settings *settings,
			      const setting_list *changes);
/* Whether the zone can record in no process at all, and why. */
bool capture_state_has_failed(struct capture_state *state, enum zone zone, struct error *why);
void capture_state_status(struct capture_state *state, struct zone_status status[ZONE_COUNT]);
/* Whether all the calls that --count asked for have begun. */
bool capture_state_count_is_reached(struct capture_state *state);
struct costs capture_state_costs(struct capture_state *state);
struct overhead_limit capture_state_limit(struct capture_state *state);
bool capture_state_uses_return_probes(struct capture_state *state);

/* From the main thread */

/* `comm` may be NULL. */
void capture_state_set_scope(struct capture_state *state, const struct settings *settings, const char *comm);
void capture_state_set_cgroup(struct capture_state *state, uint64_t cgroup_id);

/* From the zone switcher, under its lock */

/* These two are differences of timings, which a change in the machine's speed can make 0. So each is raised to what it
 * is at least, by the cost of a record. */
void capture_state_set_tick_ns(struct capture_state *state, uint32_t cost_ns);
void capture_state_set_syscall_hooks_ns(struct capture_state *state, uint32_t cost_ns);
void capture_state_set_crowd_ns(struct capture_state *state, uint32_t cost_ns);
void capture_state_hooks_failed(struct capture_state *state, enum zone zone, const struct error *why);
/* Until capture_state_apply no limit is in force, as it could detach what is about to be recorded. */
void capture_state_begin_change(struct capture_state *state);
/* Records under the settings from now on, and says so in the capture at `time_ns`, or now if that is 0. Returns the
 * zones that have come on in a capture that was recording already. */
uint32_t capture_state_apply(struct capture_state *state, const struct settings *settings, const setting_list *changes,
			     uint64_t time_ns);
/* Records as the sampling says from now on. The caller has attached what comes back, and detaches what goes. */
void capture_state_sample(struct capture_state *state, const struct sampling *sampling);
/* The zone records for so long, from the time that is returned, which is `lead_ns` from now. `tag` is that of its
 * uprobes. */
uint64_t capture_state_open_burst(struct capture_state *state, enum zone zone, uint32_t tag, uint64_t lead_ns,
				  uint64_t length_ns);
void capture_state_close_burst(struct capture_state *state, struct open_burst *accounts);
/* Records the zones that have failed or recovered, and the shed ones whose probes have gone. */
void capture_state_tick(struct capture_state *state, bool uprobes_are_closing);
/* Nothing is recorded after this. */
void capture_state_stop(struct capture_state *state);

/* From the prober, under its lock. So the attached zones and the use of return probes never change during an attach. */

void capture_state_set_attached(struct capture_state *state, uint32_t zones, uint32_t dormant);
/* The first reason is kept. */
void capture_state_probes_failed(struct capture_state *state, enum zone zone, const struct error *why);
void capture_state_probes_work(struct capture_state *state, enum zone zone);
/* They have been found harmless on this kernel. They stay off if a process has a signal stack already. */
void capture_state_allow_return_probes(struct capture_state *state);
/* If return probes are in use and could kill a process, ends their use and returns that process. Otherwise 0. */
uint32_t capture_state_withdraw_return_probes(struct capture_state *state);
/* Before each look at all threads. */
void capture_state_next_epoch(struct capture_state *state);
/* Stops waiting for the launched command's execve. Returns whether no hook had seen it yet. */
bool capture_state_take_awaited(struct capture_state *state);
