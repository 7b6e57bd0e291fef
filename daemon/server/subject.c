#include "daemon/server/subject.h"

#include <stdio.h>

#include "lib/base/pids.h"
#include "lib/text/out.h"

#define MEMBERS_DESCRIBED 3

static const char *last_part(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

static int add_member(struct subject *subject, int pidfd, const char *command, struct error *error)
{
	pid_t pid = pid_of_pidfd(pidfd);
	struct member member = {.pid = pid};
	struct process_facts facts;

	if (pid == -EBADF)
		return error_set(error, EBADF, "a descriptor of the target is not a pidfd");
	if (pid == 0)
		return error_set(
			error, ESRCH,
			"the target is outside tracerd's PID namespace: run tracerd where it can see the process");
	if (pid < 0 || process_facts(pid, &facts) < 0 || facts.dead)
		return error_set(error, ESRCH, "the target has exited: name a running process");
	snprintf(member.comm, sizeof(member.comm), "%s", *command ? last_part(command) : facts.comm);
	member.cgroup = cgroup_of_process(pid);
	vec_push(&subject->members, member);
	return 0;
}

static int read_members(struct subject *subject, const char *command, const struct fd_list *fds, struct error *error)
{
	int pidfds[CONTROL_FD_LIMIT];
	size_t count = fd_list_select(fds, CONTROL__FD_ROLE__FD_PROCESS, pidfds);
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	if (!count || (*command && count > 1))
		return error_set(error, EBADF, "the request has %zu pidfds for its target", count);
	for (size_t i = 0; i < count; i++) {
		int result = add_member(subject, pidfds[i], command, error);

		if (result < 0)
			return result;
		if (i < MEMBERS_DESCRIBED)
			out_printf(&text, "%s%s %u", i ? ", " : "", subject->members.items[i].comm,
				   subject->members.items[i].pid);
	}
	if (count > MEMBERS_DESCRIBED)
		out_printf(&text, " and %zu more", count - MEMBERS_DESCRIBED);
	subject->description = out_take(&text);
	return 0;
}

static char *describe_group(enum target_kind kind, const char *cgroup)
{
	if (kind == TARGET_CONTAINER)
		return xasprintf("container %.*s", CONTAINER_SHORT_ID_LENGTH, container_in(cgroup).id);
	return kind == TARGET_UNIT ? xasprintf("unit %s", last_part(cgroup)) : xasprintf("cgroup %s", cgroup);
}

int subject_read(const struct target *target, const char *command, const struct fd_list *fds, struct subject *subject,
		 struct error *error)
{
	_cleanup_(subject_free) struct subject found = {.kind = target->kind};
	int result;

	switch (target->kind) {
	case TARGET_COMM:
		found.comm = xstrdup(target->text);
		found.description = xasprintf("comm %s", target->text);
		break;
	case TARGET_UNIT:
	case TARGET_CGROUP:
	case TARGET_CONTAINER:
		found.cgroup = cgroup_of_fd(fd_list_find(fds, CONTROL__FD_ROLE__FD_CGROUP));
		if (!found.cgroup)
			return error_set(error, EBADF, "the descriptor of the target is not a cgroup v2 directory");
		found.description = describe_group(target->kind, found.cgroup);
		break;
	case TARGET_SYSTEM:
		found.description = xstrdup("the whole system");
		break;
	default:
		result = read_members(&found, command, fds, error);
		if (result < 0)
			return result;
	}
	found.stem = target_stem(target, found.members.count ? found.members.items[0].comm : NULL);
	*subject = TAKE(found, (struct subject){0});
	return 0;
}

void subject_free(struct subject *subject)
{
	VEC_FOREACH(member, &subject->members)
		free(member->cgroup);
	vec_free(&subject->members);
	free(subject->comm);
	free(subject->cgroup);
	free(subject->description);
	free(subject->stem);
}

bool subject_has_pid(const struct subject *subject, uint32_t pid)
{
	for (size_t i = 0; i < subject->members.count; i++)
		if (subject->members.items[i].pid == pid)
			return true;
	return false;
}

static bool cgroup_contains(const char *outer, const char *inner)
{
	if (!outer || !inner || !starts_with(inner, outer))
		return false;
	return streq(outer, "/") || inner[strlen(outer)] == '/' || inner[strlen(outer)] == '\0';
}

static bool covers_part_of(const struct subject *a, const struct subject *b)
{
	if (a->kind == TARGET_SYSTEM || cgroup_contains(a->cgroup, b->cgroup) ||
	    (a->comm && b->comm && streq(a->comm, b->comm)))
		return true;
	for (size_t i = 0; i < b->members.count; i++) {
		const struct member *member = &b->members.items[i];

		if (subject_has_pid(a, member->pid) || cgroup_contains(a->cgroup, member->cgroup) ||
		    (a->comm && streq(a->comm, member->comm)))
			return true;
	}
	return false;
}

bool subjects_overlap(const struct subject *a, const struct subject *b)
{
	return covers_part_of(a, b) || covers_part_of(b, a);
}
