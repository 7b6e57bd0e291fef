#include "cli/client/call.h"

#include "cli/term/console.h"

int call_daemon(const struct global_options *global, Control__Request *request, const struct fd_list *fds,
		Control__Reply **reply)
{
	struct error error;
	_close_ int fd = control_connect(global->socket, &error);

	if (fd < 0 || control_call(fd, request, fds, reply, &error) < 0)
		return fail_with(&error);
	if (*(*reply)->message)
		warning("%s", (*reply)->message);
	return EXIT_DONE;
}

int call_for_capture(const struct global_options *global, Control__Request *request, const struct fd_list *fds,
		     Control__Reply **reply)
{
	int status = call_daemon(global, request, fds, reply);

	return status == EXIT_DONE && !(*reply)->n_captures ? fail("tracerd's answer names no capture") : status;
}
