/* For tests of the daemon: a workload that acts on orders, and the daemon's listings. */
#pragma once

#include "tests/harness/live.h"

/* Starts tests/workloads/puppet.c. `wrapper` may be NULL. */
struct process *puppet_start(const char *const *wrapper);
/* Another, whose process name is puppet_name(). No process of another test has that name. */
struct process *named_puppet_start(void);
const char *puppet_name(void);
/* Returns once it has done one of these:
 *   malloc N SIZE, free        N blocks; free all
 *   resident MIB               grow or shrink to that much more than it began with
 *   getppid N, noise N         N syscalls; N with random arguments
 *   pipe TEXT, socket TEXT     write and read it; send and receive it
 *   nap MS, catch SIGNAL, name NAME
 *   contend, release           hold truth "lock" while a thread waits for it; let it go
 *   idle, deadlock             a thread that waits for a condition; two that wait for each other
 *   spin-locks, spin-syscalls  a thread that does nothing else, until: rest
 *   spin-faults                likewise */
void order(struct process *puppet, const char *format, ...) _printf_(2, 3);
const char *pid_of(const struct process *process);

/* `tracectl start`, which must succeed. Returns the capture as `status --json` shows it. */
#define start_capture(...) tracectl_json("start", __VA_ARGS__)
/* Its row of `list --json`, or NULL. */
json_t *listed(const char *name);
bool is_in_state(const char *name, const char *state);
/* Waits until it is not running, checks that it is in that state, and returns its row. */
json_t *await_end(const char *name, const char *state);
/* The finished captures whose names begin with NAME-: a schedule's runs, or a flight recorder's snapshots. */
json_t *series_of(const char *name);
/* The path of number `index` of them, counted from 0, once it is there. */
const char *await_member(const char *name, size_t index);

uint64_t count_syscalls(const char *path, unsigned number);
uint64_t count_mallocs(const char *path, uint64_t size);

/* Writes a file in the configuration directory of daemon_start. */
void configure(const char *file, const char *text);
/* mount(2) until the test ends, in a mount namespace of the test program's own. */
void mount_privately(const char *source, const char *target, const char *type, const char *options);
