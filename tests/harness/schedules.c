#include "tests/harness/schedules.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include "tests/harness/help.h"

json_t *schedule(const char *name)
{
	return json_at(tracectl_json("schedule", "list", name), "0");
}

const char *await_outcome(const char *name, size_t index, const char *outcome)
{
	json_t *run;

	WAIT_UNTIL((run = json_array_get(json_at(schedule(name), "runs"), index)) &&
		   !streq(json_text_at(run, "outcome"), "running"));
	const char *why = json_string_value(json_at(run, "why")) ?: "";

	check(streq(json_text_at(run, "outcome"), outcome), "run %zu is %s: %s", index, json_text_at(run, "outcome"),
	      why);
	return why;
}

const char *run_now(const char *name)
{
	return json_text_at(tracectl_json("schedule", "run", name), "name");
}

static bool is_over(const char *name, const char *capture)
{
	json_t *runs = json_at(schedule(name), "runs");

	for (size_t i = 0; i < json_array_size(runs); i++) {
		json_t *run = json_array_get(runs, i);

		if (streq(json_string_value(json_at(run, "capture")) ?: "", capture))
			return !streq(json_text_at(run, "outcome"), "running");
	}
	return false;
}

const char *run_to_end(const char *name)
{
	const char *capture = run_now(name);

	WAIT_UNTIL(is_over(name, capture));
	return capture;
}

void daemon_reload(struct process *daemon)
{
	pass_time(1);
	size_t seen = daemon->err_size;

	kill(daemon->pid, SIGHUP);
	WAIT_UNTIL(strstr(daemon->err + seen, "reloaded"));
}

static void close_descriptor(void *fd)
{
	close((int)(intptr_t)fd);
}

static void close_at_test_end(int fd)
{
	at_test_end(close_descriptor, (void *)(intptr_t)fd); /* NOLINT(performance-no-int-to-ptr) */
}

struct silent_store silent_store_open(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	check(fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, 8) == 0 &&
		      getsockname(fd, (struct sockaddr *)&address, &size) == 0,
	      "cannot listen on loopback: %m");
	close_at_test_end(fd);
	return (struct silent_store){.fd = fd, .url = fmt("http://127.0.0.1:%u", ntohs(address.sin_port))};
}

const char *silent_store_await_login(struct silent_store store)
{
	char head[8192] = "";
	int fd;

	WAIT_UNTIL((fd = accept4(store.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0);
	close_at_test_end(fd);
	WAIT_UNTIL(recv(fd, head, sizeof(head) - 1, MSG_PEEK) > 0 && strstr(head, "\r\n\r\n"));
	const char *login = matches(head, "^Authorization: Basic ([A-Za-z0-9+/=]+)")[0];

	return login ? shell_ok("echo %s | base64 -d", login)->out : "";
}
