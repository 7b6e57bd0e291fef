#include "daemon/doctor/doctor.h"

#include <bpf/libbpf.h>
#include <signal.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/doctor/kernel_trials.h"
#include "daemon/worker/proc.h"
#include "lib/control/client.h"
#include "lib/control/target.h"
#include "lib/text/escape.h"
#include "lib/text/json.h"

#define DAEMON_TIMEOUT_SECONDS 10

static const char *const verdict_names[] = {"ok", "limited", "failed"};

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

struct diagnosis {
	finding_list findings;
	struct out log; /* for a bug report */
	bool works_here, can_record;
};

static void diagnosis_free(struct diagnosis *diagnosis)
{
	vec_free(&diagnosis->findings);
	out_free(&diagnosis->log);
}

static void describe_system(struct out *log)
{
	struct utsname system;

	uname(&system);
	out_printf(log, "tracerd " TRACERD_VERSION ", built by compiler " __VERSION__ ", with libbpf %s\n",
		   libbpf_version_string());
	out_printf(log, "Linux %s %s %s, %ld CPUs\n", system.release, system.version, system.machine,
		   sysconf(_SC_NPROCESSORS_ONLN));
}

static void diagnose(struct diagnosis *diagnosis, const char *socket)
{
	finding_list *findings = &diagnosis->findings;

	describe_system(&diagnosis->log);
	doctor_try_kernel(findings, &diagnosis->log);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
		checks[i].check(finding_add(findings, checks[i].name));
	bool daemon_serves = check_daemon(finding_add(findings, "daemon"), socket);

	diagnosis->works_here = true;
	VEC_FOREACH(finding, findings)
		diagnosis->works_here &= finding->verdict != VERDICT_FAILED;
	/* Root would fail in the daemon as it does here. Another user has only failed for want of its privileges. */
	diagnosis->can_record = diagnosis->works_here || (daemon_serves && geteuid() != 0);
}

static void print_json(struct out *out, struct diagnosis *diagnosis, bool verbose)
{
	struct json json = JSON_TO(out);

	json_begin_object(&json, NULL);
	json_bool(&json, "can_record", diagnosis->can_record);
	json_begin_array(&json, "checks");
	VEC_FOREACH(finding, &diagnosis->findings) {
		json_begin_object(&json, NULL);
		json_text(&json, "name", finding->name);
		json_text(&json, "result", verdict_names[finding->verdict]);
		json_text(&json, "detail", finding->detail.text);
		json_end_object(&json);
	}
	json_end_array(&json);
	if (verbose)
		json_text(&json, "log", out_string(&diagnosis->log));
	json_end_object(&json);
}

static const char *conclusion_of(const struct diagnosis *diagnosis)
{
	if (!diagnosis->can_record)
		return "Recording does not work here until what failed is fixed. Reading captures does.";
	if (!diagnosis->works_here)
		return "You can record through the daemon. To try the kernel's features, use sudo.";
	VEC_FOREACH(finding, &diagnosis->findings)
		if (starts_with(finding->name, "zone ") && finding->verdict != VERDICT_OK)
			return "Recording works here, except as the limited zones above say.";
	return "Recording works here.";
}

static void print_text(struct out *out, struct diagnosis *diagnosis, bool verbose)
{
	bool has_bug = false;

	VEC_FOREACH(finding, &diagnosis->findings) {
		out_printf(out, "%-8s %s%s", verdict_names[finding->verdict], finding->name,
			   *finding->detail.text ? ": " : "");
		out_escaped(out, finding->detail.text);
		out_char(out, '\n');
		has_bug |= strstr(finding->detail.text, "a bug in tracerd") != NULL;
	}
	if (verbose)
		out_printf(out, "\n%s", out_string(&diagnosis->log));
	out_printf(out, "\n%s\n", conclusion_of(diagnosis));
	if (has_bug && !verbose)
		out_text(out,
			 "For a bug report, add --verbose: it prints the versions and the verifier's whole log.\n");
}

int doctor_run(const char *socket, bool as_json, bool verbose)
{
	_cleanup_(out_free) struct out out = OUT_TO_FD(STDOUT_FILENO);
	_cleanup_(diagnosis_free) struct diagnosis diagnosis = {.log = OUT_TO_MEMORY};

	diagnose(&diagnosis, socket);
	if (as_json)
		print_json(&out, &diagnosis, verbose);
	else
		print_text(&out, &diagnosis, verbose);
	return out_flush(&out) == 0 && diagnosis.can_record ? EXIT_SUCCESS : EXIT_FAILURE;
}
