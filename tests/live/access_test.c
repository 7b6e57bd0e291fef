/* Who may use the daemon, whose the files are, and which capabilities it keeps. */
#include <linux/capability.h>
#include <sys/stat.h>

#include "tests/harness/puppet.h"

#define BIT(capability) (UINT64_C(1) << (capability))
#define EVERY_CAPTURE \
	(BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_SYS_PTRACE) | BIT(CAP_DAC_READ_SEARCH) | BIT(CAP_CHECKPOINT_RESTORE))

#define as_member(...) \
	run(ARGV("setpriv", "--reuid=61001", "--regid=61001", "--groups=61000", "./tracectl", __VA_ARGS__))
#define as_stranger(...) \
	run(ARGV("setpriv", "--reuid=61002", "--regid=61002", "--clear-groups", "./tracectl", __VA_ARGS__))

static struct process *daemon_with_group(void)
{
	file_write("group", "root:x:0:\ntracerd:x:61000:\n");
	mount_privately("group", "/etc/group", NULL, NULL);
	/* Other users may not be able to reach the checkout. */
	shell_ok("cp '%s' . && chmod 777 .", TRACECTL);
	return daemon_start();
}

static const char *owners(const char *path)
{
	return shell_ok("stat -c '%%u:%%g %%a' %s %s/* | uniq", path, path)->out;
}

static void group_is_let_in_and_others_learn_how(void **state)
{
	struct process *daemon = daemon_with_group(), *puppet = puppet_start(NULL);

	assert_refused(as_stranger("status"), 1, "usermod -aG tracerd");
	assert_refused(as_stranger("start", pid_of(puppet)), 1, "usermod -aG tracerd");
	process_wait_ok(as_member("start", pid_of(puppet), "--zones", "heap", "--name", "own", "-o", "own"));
	process_wait_ok(as_member("start", pid_of(puppet), "--zones", "sched", "--name", "shared"));
	order(puppet, "malloc 10 7001");
	assert_refused(as_stranger("stop", "--all"), 1, "group");
	process_wait_ok(as_member("stop", "--all"));
	process_expect(daemon, fmt("start own of puppet %d, by uid 61001", puppet->pid));
	process_expect(daemon, "stop own, by uid 61001");

	assert_int_equal(count_mallocs("own", 7001), 10);
	assert_string_equal(owners("own"), "61001:61001 700\n61001:61001 600\n");
	assert_string_equal(owners("state/captures/shared"), "0:61000 750\n0:61000 640\n");
	process_wait_ok(as_member("info", "shared"));
	assert_refused(as_stranger("info", "state/captures/shared"), 1, "ermission");
}

static void daemon_writes_only_where_the_client_could(void **state)
{
	daemon_with_group();
	const char *pid = pid_of(puppet_start(NULL));

	mkdir("roots", 0755);
	assert_refused(as_member("start", pid, "-o", "roots"), 1, "cannot write");
	start_capture(pid, "--zones", "sched", "--ring", "1s", "--name", "ring", "-o", "ring");
	assert_refused(as_member("snapshot", "ring", "-o", "roots"), 1, "cannot write");
	assert_refused(as_member("snapshot", "ring"), 1, "one of your own");
	assert_string_equal(shell_ok("find roots ring -mindepth 1")->out, "");
	process_wait_ok(as_member("snapshot", "ring", "-o", "own"));
	assert_string_equal(owners("own"), "61001:61001 700\n61001:61001 600\n");

	assert_refused(
		as_member("schedule", "add", "s", "-p", pid, "--every", "1h", "--for", "1s", "--on-finish", "true"), 1,
		"only root");
}

static uint64_t capabilities(pid_t pid)
{
	return strtoull(strstr(file_text(fmt("/proc/%d/status", pid)), "CapPrm:") + strlen("CapPrm:"), NULL, 16);
}

static void only_needed_capabilities_are_kept(void **state)
{
	struct process *daemon = daemon_start();
	const char *pid = pid_of(puppet_start(NULL));
	pid_t plain = json_int_at(start_capture(pid, "--zones", "syscall"), "worker_pid");
	pid_t probing = json_int_at(start_capture(pid, "--zones", "heap"), "worker_pid");

	assert_int_equal(capabilities(plain), EVERY_CAPTURE);
	assert_int_equal(capabilities(probing), EVERY_CAPTURE | BIT(CAP_SYS_ADMIN));
	assert_int_equal(capabilities(daemon->pid),
			 EVERY_CAPTURE | BIT(CAP_SYS_ADMIN) | BIT(CAP_SETUID) | BIT(CAP_SETGID));
}

LIVE_MAIN(LIVE_TEST(group_is_let_in_and_others_learn_how), LIVE_TEST(daemon_writes_only_where_the_client_could),
	  LIVE_TEST(only_needed_capabilities_are_kept))
