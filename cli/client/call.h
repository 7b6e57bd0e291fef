/* One request to the daemon, for the verbs that need no more. */
#pragma once

#include "cli/verbs/verb.h"
#include "lib/control/client.h"

/* Connects, asks and hangs up. `fds` may be NULL. Prints any failure, and returns an enum exit_status. */
int call_daemon(const struct global_options *global, Control__Request *request, const struct fd_list *fds,
		Control__Reply **reply);
/* The same for a request whose answer is about one capture: captures[0] of the reply. */
int call_for_capture(const struct global_options *global, Control__Request *request, const struct fd_list *fds,
		     Control__Reply **reply);
