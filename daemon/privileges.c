#include "daemon/privileges.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/worker/attach/links.h"

static bool is_wanted(cap_value_t capability, unsigned privileges)
{
	switch (capability) {
	case CAP_BPF:
	case CAP_PERFMON:
	case CAP_SYS_PTRACE:         /* /proc/PID/maps and /proc/PID/root */
	case CAP_DAC_READ_SEARCH:    /* the target's files */
	case CAP_CHECKPOINT_RESTORE: /* /proc/PID/map_files */
		return true;
	case CAP_SYS_ADMIN:
		return privileges & PRIVILEGE_ADMIN;
	case CAP_SETUID:
	case CAP_SETGID:
		return privileges & PRIVILEGE_SET_ID;
	default:
		return false;
	}
}

static bool is_held(cap_t held, cap_value_t capability)
{
	cap_flag_value_t value = CAP_CLEAR;

	cap_get_flag(held, capability, CAP_PERMITTED, &value);
	return value == CAP_SET;
}

int privileges_limit(unsigned privileges, struct error *error)
{
	cap_t held = cap_get_proc();
	int result;

	if (!held)
		return error_set(error, errno, "cannot read this process's capabilities: %m");
	/* Some containers grant only CAP_SYS_ADMIN, which then stands in for the narrower ones. */
	if (!is_held(held, CAP_BPF) || !is_held(held, CAP_PERFMON) || !is_held(held, CAP_CHECKPOINT_RESTORE))
		privileges |= PRIVILEGE_ADMIN;
	for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
		if (is_wanted(capability, privileges))
			continue;
		/* Root would have it back at its next exec. This takes CAP_SETPCAP; without that, no_new_privs does it.
		 */
		cap_drop_bound(capability);
		cap_set_flag(held, CAP_PERMITTED, 1, &capability, CAP_CLEAR);
		cap_set_flag(held, CAP_INHERITABLE, 1, &capability, CAP_CLEAR);
	}
	cap_fill(held, CAP_EFFECTIVE, CAP_PERMITTED);
	result = cap_set_proc(held) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : 0;
	cap_free(held);
	return result < 0 ? error_set(error, result, "cannot give up capabilities: %m") : 0;
}

/* Debian's kernels have a level above 2, at which CAP_PERFMON is not enough for any perf event. */
static bool perf_events_need_admin(void)
{
	_free_ char *level = NULL;

	return read_file_at(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", 64, &level, NULL) < 0 ||
	       strtol(level, NULL, 10) > 2;
}

uint32_t zones_needing_admin(const struct settings *settings, uint32_t zones)
{
	uint32_t needy = settings->watches.count ? ZONE_BIT(ZONE_MEMORY) : 0;

	if (perf_events_need_admin())
		needy |= ZONE_BIT(ZONE_PROFILE);
	if (zones & ZONES_UPROBE && links_multi_works() < 0)
		needy |= ZONES_UPROBE;
	return zones & needy;
}

bool sampled_waits_need_admin(const struct settings *settings)
{
	return settings->max_overhead_ppm && (settings->zones & (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT))) &&
	       perf_events_need_admin();
}

/* A daemon without privileges serves its own user, and has nothing to change. */
static bool is_already(const Control__Identity *identity)
{
	return identity->uid == geteuid() && (identity->uid != 0 || identity->gid == getegid());
}

/* glibc's setgroups would change every thread. */
static int set_thread_groups(const Control__Identity *identity)
{
	return syscall(SYS_setgroups, identity->n_groups, identity->groups) < 0 ? -errno : 0;
}

int identity_reserve(const Control__Identity *identity)
{
	if (is_already(identity))
		return 0;
	/* setfsuid accepts the saved id from anybody. */
	if (set_thread_groups(identity) < 0 || setresgid(-1, -1, identity->gid) < 0 ||
	    setresuid(-1, -1, identity->uid) < 0)
		return -errno;
	return 0;
}

static bool has_groups(const Control__Identity *identity)
{
	_free_ gid_t *groups = xcalloc(identity->n_groups + 1, sizeof(*groups));

	/* Both lists are in the kernel's order. */
	return getgroups((int)identity->n_groups + 1, groups) == (int)identity->n_groups &&
	       (!identity->n_groups || memcmp(groups, identity->groups, identity->n_groups * sizeof(*groups)) == 0);
}

int identity_assume(const Control__Identity *identity)
{
	if (is_already(identity))
		return 0;
	if (!has_groups(identity) && set_thread_groups(identity) < 0)
		return -EPERM;
	/* These report no failure, but an invalid id reads the present one back. Leaving id 0 also takes away the
	 * capabilities that override file permissions. */
	setfsgid(identity->gid);
	setfsuid(identity->uid);
	return (gid_t)setfsgid(-1) == identity->gid && (uid_t)setfsuid(-1) == identity->uid ? 0 : -EPERM;
}

struct identity_call {
	const Control__Identity *identity;
	int (*work)(void *context);
	void *context;
	int result;
};

static void *run_identity_call(void *argument)
{
	struct identity_call *call = argument;

	call->result = identity_assume(call->identity);
	if (call->result == 0)
		call->result = call->work(call->context);
	return NULL;
}

int identity_run(const Control__Identity *identity, int (*work)(void *context), void *context)
{
	struct identity_call call = {.identity = identity, .work = work, .context = context};
	pthread_t thread;
	int failure = pthread_create(&thread, NULL, run_identity_call, &call);

	if (failure)
		return -failure;
	pthread_join(thread, NULL);
	return call.result;
}
