#include "cli/launch/brief_capture.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/client/plan.h"
#include "cli/launch/connect.h"
#include "lib/base/directory.h"

void brief_capture_remove(char *path)
{
	if (path) {
		directory_clear(AT_FDCWD, path);
		rmdir(path);
	}
	free(path);
}

static int plan_brief_capture(struct plan *plan, const id_list *pids, struct error *error)
{
	_cleanup_(out_free) struct out pid_text = OUT_TO_MEMORY;

	VEC_FOREACH(pid, pids)
		out_printf(&pid_text, "%s%u", pid_text.used ? "," : "", *pid);
	int r = setting_list_add(&plan->list, "pid", out_string(&pid_text), error);

	if (r >= 0)
		r = setting_list_add(&plan->list, "zones", "sched,lockwait", error);
	/* CPU samples show that a busy thread is outside the C library, and so holds none of its locks. */
	if (r >= 0)
		r = setting_list_add(&plan->list, "frequency", "99", error);
	/* The threads are not read at one instant. In this time a cycle that only seems to be one comes apart, data
	 * that is on its way arrives, and the other ends of pipes and sockets are looked up. */
	if (r >= 0)
		r = setting_list_add(&plan->list, "for", "300ms", error);
	if (r >= 0)
		r = settings_parse(&plan->list, SETTINGS_FOR_TARGET, &plan->settings, error);
	return r < 0 ? r : plan_open(plan, error);
}

static int start_and_finish(struct plan *plan, int control_fd, struct error *error)
{
	_message_ Control__Reply *started = NULL;
	int r = plan_start(plan, control_fd, &started, error);

	if (r < 0)
		return r;
	for (;;) {
		_message_ Control__Reply *reply = NULL;

		r = control_receive(control_fd, &reply, error);
		if (r < 0 || !reply->more)
			return r;
	}
}

int brief_capture_take(const struct global_options *global, const id_list *pids, char **path, struct error *error)
{
	const char *parent = getenv("TMPDIR") ?: "/tmp";
	_free_ char *name = xasprintf("%s/tracectl-XXXXXX", parent);

	if (!mkdtemp(name))
		return error_set(error, errno, "cannot make a directory in %s: %m; set TMPDIR to another", parent);

	_cleanup_(brief_capture_removep) char *directory = TAKE_PTR(name);
	_cleanup_(plan_close) struct plan plan = {.verb = PLAN_RECORD, .output = directory};
	int r = plan_brief_capture(&plan, pids, error);
	if (r < 0)
		return r;

	_close_ int control_fd = connect_or_spawn(global, error);
	r = control_fd < 0 ? control_fd : start_and_finish(&plan, control_fd, error);
	if (r < 0)
		return r;
	*path = TAKE_PTR(directory);
	return 0;
}
