#include "lib/control/container.h"

#define HEX_DIGITS "0123456789abcdef"
#define STATIC_POD_UID_LENGTH 32

static void cut_suffix(char *name, const char *suffix)
{
	char *dot = strrchr(name, '.');

	if (dot && streq(dot, suffix))
		*dot = '\0';
}

/* "ID" with the cgroupfs driver; "docker-ID", "cri-containerd-ID", "crio-ID" or "libpod-ID" with systemd's.
 * conmon watches a container from outside it. */
static const char *id_in(const char *name)
{
	const char *dash = strrchr(name, '-'), *id = dash ? dash + 1 : name;

	if (strlen(id) != CONTAINER_ID_LENGTH || id[strspn(id, HEX_DIGITS)] || strstr(name, "conmon"))
		return NULL;
	return id;
}

/* "podUID" with the cgroupfs driver; "kubepods-burstable-podUID" with systemd's, which has _ for the UID's dashes. */
static const char *pod_in(const char *name)
{
	const char *start = starts_with(name, "pod") ? name : strstr(name, "kubepods") ? strrchr(name, '-') : NULL;

	if (!start)
		return NULL;
	start += *start == '-';
	if (!starts_with(start, "pod"))
		return NULL;
	const char *uid = start + strlen("pod");
	size_t length = strspn(uid, HEX_DIGITS "-_");

	return !uid[length] && (length == POD_UID_LENGTH || length == STATIC_POD_UID_LENGTH) ? uid : NULL;
}

struct container container_in(const char *cgroups)
{
	_free_ char *copy = xstrdup(cgroups);
	struct container found = {0};

	/* Some runtimes make one directory of "SLICE:RUNTIME:ID". */
	for (char *rest = copy, *name; (name = strsep(&rest, "/:\n"));) {
		cut_suffix(name, ".scope");
		cut_suffix(name, ".slice");
		const char *id = id_in(name), *pod = pod_in(name);

		if (id)
			memcpy(found.id, id, sizeof(found.id));
		/* A container outside the pod is its node, as with kind. */
		if (pod) {
			found = (struct container){0};
			memcpy(found.pod, pod, strlen(pod));
		}
	}
	for (char *c = found.pod; (c = strchr(c, '_'));)
		*c = '-';
	return found;
}
