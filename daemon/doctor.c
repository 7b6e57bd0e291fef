#include "daemon/doctor.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/probe/features.h"
#include "daemon/probe/proc.h"
#include "lib/control/client.h"
#include "lib/control/target.h"
#include "lib/text/escape.h"
#include "lib/text/json.h"

#define DAEMON_TIMEOUT_SECONDS 10

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, /* recording works, with less or more slowly */
	VERDICT_FAILED,
};

static const char *const verdict_names[] = {"ok", "limited", "failed"};

struct finding {
	const char *name;
	enum verdict verdict;
	struct error detail;
};

#define SAY(finding, result, ...) (error_format(&(finding)->detail, errno, __VA_ARGS__), (finding)->verdict = (result))

static bool file_contains(const char *path, const char *word)
{
	_free_ char *text = NULL;

	return read_file_at(AT_FDCWD, path, 64 * KIB, &text, NULL) == 0 && strstr(text, word);
}

static void check_capabilities(struct finding *finding)
{
	static const cap_value_t wanted[] = {CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH, CAP_SYS_ADMIN};
	_cleanup_(out_free) struct out missing = OUT_TO_MEMORY;
	cap_t held = cap_get_proc();

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		cap_flag_value_t value = CAP_CLEAR;
		char *name = cap_to_name(wanted[i]);

		cap_get_flag(held, wanted[i], CAP_EFFECTIVE, &value);
		if (value != CAP_SET)
			out_printf(&missing, "%s%s", missing.used ? ", " : "", name);
		cap_free(name);
	}
	cap_free(held);
	if (missing.used)
		SAY(finding, VERDICT_LIMITED, "missing %s; %s", out_string(&missing),
		    geteuid() == 0 ? "add them to the container (--cap-add) or the unit"
				   : "use sudo, or join the group tracerd and use the service");
}

static void check_namespaces(struct finding *finding)
{
	struct stat pids;

	if (stat("/proc/self/ns/pid", &pids) < 0)
		SAY(finding, VERDICT_FAILED, "cannot read /proc/self: %m; mount /proc for this PID namespace");
	else if (access("/proc/self/uid_map", F_OK) == 0 && !file_contains("/proc/self/uid_map", " 4294967295\n"))
		SAY(finding, VERDICT_FAILED,
		    "in a user namespace, where the kernel allows no tracing; use the host or a privileged container");
	else if (pids.st_ino != FIRST_PID_NAMESPACE_INODE)
		SAY(finding, VERDICT_LIMITED,
		    "in a PID namespace, so only its processes can be targets; for the host's, run with --pid=host");
}

static void check_lockdown(struct finding *finding)
{
	if (file_contains("/sys/kernel/security/lockdown", "[confidentiality]"))
		SAY(finding, VERDICT_FAILED, "confidentiality mode forbids tracing; boot with lockdown=integrity");
}

static void check_ptrace(struct finding *finding)
{
	pid_t child = fork();

	if (child == 0) {
		alarm(DAEMON_TIMEOUT_SECONDS);
		pause();
		_exit(0);
	}
	if (child < 0 || ptrace(PTRACE_SEIZE, child, NULL, NULL) < 0)
		SAY(finding, VERDICT_LIMITED, "refused (%m), so a launched command is probed late; %s",
		    file_contains("/proc/sys/kernel/yama/ptrace_scope", "3")
			    ? "kernel.yama.ptrace_scope is 3, which only a reboot undoes"
			    : "use sudo, outside any debugger, and allow ptrace in the container's seccomp profile");
	else if (geteuid() != 0)
		SAY(finding, VERDICT_LIMITED,
		    "a launched command's children are probed late; use sudo to miss nothing");
	if (child > 0) {
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
}

static void check_cgroups(struct finding *finding)
{
	if (!cgroup_root())
		SAY(finding, VERDICT_LIMITED, "not at /sys/fs/cgroup, so --unit does not work; mount it there");
}

/* Returns whether a daemon listens and lets this user in. */
static bool check_daemon(struct finding *finding, const char *socket)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	struct timeval timeout = {.tv_sec = DAEMON_TIMEOUT_SECONDS};
	_close_ int fd = control_connect(socket, &finding->detail);

	request.verb = CONTROL__VERB__VERB_STATUS;
	finding->verdict = fd == -ENOENT ? VERDICT_LIMITED : VERDICT_FAILED;
	if (fd < 0)
		return false;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	if (control_call(fd, &request, NULL, NULL, &finding->detail) < 0)
		return false;
	SAY(finding, VERDICT_OK, "answers on %s", socket);
	return true;
}

static const struct {
	const char *name;
	void (*check)(struct finding *finding);
} checks[] = {
	{"capabilities", check_capabilities}, {"namespaces", check_namespaces},
	{"lockdown", check_lockdown},         {"ptrace", check_ptrace},
	{"cgroup v2", check_cgroups},
};

#define FINDING_COUNT (FEATURE_COUNT + ARRAY_SIZE(checks) + 1)

static void print_json(struct out *out, const struct finding *findings, bool can_record)
{
	struct json json = JSON_TO(out);

	json_begin_object(&json, NULL);
	json_bool(&json, "can_record", can_record);
	json_begin_array(&json, "checks");
	for (size_t i = 0; i < FINDING_COUNT; i++) {
		json_begin_object(&json, NULL);
		json_text(&json, "name", findings[i].name);
		json_text(&json, "result", verdict_names[findings[i].verdict]);
		json_text(&json, "detail", findings[i].detail.text);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

static void print_text(struct out *out, const struct finding *findings, const char *conclusion)
{
	for (size_t i = 0; i < FINDING_COUNT; i++) {
		out_printf(out, "%-8s %s%s", verdict_names[findings[i].verdict], findings[i].name,
			   *findings[i].detail.text ? ": " : "");
		out_escaped(out, findings[i].detail.text);
		out_char(out, '\n');
	}
	out_printf(out, "\n%s\n", conclusion);
}

int doctor_run(const char *socket, bool as_json)
{
	_cleanup_(out_free) struct out out = OUT_TO_FD(STDOUT_FILENO);
	struct finding findings[FINDING_COUNT] = {0}, *next = findings;
	bool works_here = true;

	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++, next++) {
		next->name = feature_name(feature);
		if (feature_try(feature, &next->detail) < 0)
			next->verdict = feature_is_required(feature) ? VERDICT_FAILED : VERDICT_LIMITED;
	}
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++, next++) {
		next->name = checks[i].name;
		checks[i].check(next);
	}
	next->name = "daemon";
	bool daemon_serves = check_daemon(next, socket);
	for (size_t i = 0; i < FINDING_COUNT; i++)
		works_here &= findings[i].verdict != VERDICT_FAILED;

	/* Root would fail in the daemon as it does here. Another user has only failed for want of its privileges. */
	bool can_record = works_here || (daemon_serves && geteuid() != 0);
	if (as_json)
		print_json(&out, findings, can_record);
	else
		print_text(
			&out, findings,
			works_here ? "Recording works here."
			: can_record
				? "You can record through the daemon. To try the kernel's features, use sudo."
				: "Recording does not work here until what failed is mended. Reading captures does.");
	return out_flush(&out) == 0 && can_record ? EXIT_SUCCESS : EXIT_FAILURE;
}
