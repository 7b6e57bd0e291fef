#include "daemon/worker/identity.h"

#include <assert.h>
#include <stdio.h>
#include <systemd/sd-id128.h>

#include "lib/arch/host.h"
#include "lib/base/pids.h"
#include "lib/control/target.h"

/* It must never change, or every machine would seem to be a new one. */
#define APPLICATION_ID SD_ID128_MAKE(49, d8, 4c, 1c, b1, 34, 4e, 51, b0, d2, db, b6, 39, a1, 65, ad)

/* /etc/machine-id is confidential and captures are passed around, so they hold a keyed hash of it. */
static struct trace_id machine_id(void)
{
	struct trace_id id = {0};
	sd_id128_t derived;

	static_assert(sizeof(derived.bytes) == sizeof(id.bytes), "both have 128 bits");
	if (sd_id128_get_machine_app_specific(APPLICATION_ID, &derived) >= 0)
		memcpy(id.bytes, derived.bytes, sizeof(id.bytes));
	return id;
}

/* NULL unless all the processes are in one. */
static char *common_cgroup(const int *pidfds, size_t count)
{
	_free_ char *common = NULL;

	for (size_t i = 0; i < count; i++) {
		pid_t pid = pid_of_pidfd(pidfds[i]);
		_free_ char *cgroup = pid > 0 ? cgroup_of_process(pid) : NULL;

		if (!cgroup || (common && !streq(common, cgroup)))
			return NULL;
		if (!common)
			common = TAKE_PTR(cgroup);
	}
	return TAKE_PTR(common);
}

/* The container and the pod that all the processes are in. */
static struct container common_container(const int *pidfds, size_t count)
{
	struct container common = {0};

	for (size_t i = 0; i < count; i++) {
		pid_t pid = pid_of_pidfd(pidfds[i]);
		struct container own = pid > 0 ? container_of_process(pid) : (struct container){0};

		if (i == 0)
			common = own;
		if (!streq(common.id, own.id))
			common.id[0] = '\0';
		if (!streq(common.pod, own.pod))
			common.pod[0] = '\0';
	}
	return common;
}

void identity_fill(struct trace_info *info, const struct capture_config *config)
{
	_free_ char *cgroup = config->scope == SCOPE_CGROUP ? cgroup_of_fd(config->cgroup_fd)
							    : common_cgroup(config->pidfds, config->pidfd_count);
	_free_ char *unit = cgroup ? cgroup_unit(cgroup) : NULL;
	struct container container = config->scope == SCOPE_CGROUP
					     ? container_in(cgroup ?: "")
					     : common_container(config->pidfds, config->pidfd_count);

	/* A flight recorder is no capture. Each of its snapshots gets an id. */
	if (!config->settings->ring_ns)
		info->id = trace_id_random();
	info->machine_id = machine_id();
	snprintf(info->architecture, sizeof(info->architecture), "%s", host_processor.name);
	/* A path that is cut short would name another cgroup. */
	if (cgroup && strlen(cgroup) < sizeof(info->cgroup))
		snprintf(info->cgroup, sizeof(info->cgroup), "%s", cgroup);
	if (unit)
		snprintf(info->unit, sizeof(info->unit), "%s", unit);
	snprintf(info->container, sizeof(info->container), "%s", container.id);
	snprintf(info->pod, sizeof(info->pod), "%s", container.pod);
}
