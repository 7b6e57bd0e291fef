/* Signals, full disks and bad clients. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "lib/control/client.h"
#include "tests/harness/footprint.h"
#include "tests/harness/puppet.h"

/* A capture in the store, with 100 calls that have reached the disk. Returns its worker. */
static pid_t record_some(struct process *puppet, const char *name)
{
	json_t *capture = start_capture(pid_of(puppet), "--zones", "syscall,heap", "--name", name);

	order(puppet, "getppid 100");
	WAIT_UNTIL(count_syscalls(json_text_at(capture, "path"), SYS_getppid) == 100);
	return json_int_at(capture, "worker_pid");
}

static void assert_incomplete(const char *name)
{
	const char *path = json_text_at(await_end(name, "incomplete"), "path");

	assert_false(summary_of(path)->complete);
	assert_true(count_syscalls(path, SYS_getppid) >= 100);
	assert_true(json_is_false(json_at(tracectl_json("info", name), "complete")));
}

static void sigterm_finishes_every_capture(void **state)
{
	struct process *daemon = daemon_start(), *puppet = puppet_start(NULL);

	attach("outside", ARGV("--zones", "syscall"), puppet->pid);
	start_capture(pid_of(puppet), "--zones", "syscall", "--name", "inside");
	order(puppet, "getppid 100");
	assert_int_equal(process_end(daemon, SIGTERM), 0);
	assert_int_equal(access("control.sock", F_OK), -1);

	daemon_start();
	for (const char *const *name = ARGV("outside", "inside"); *name; name++) {
		const char *path = json_text_at(await_end(*name, "complete"), "path");

		assert_lossless(path);
		assert_int_equal(count_syscalls(path, SYS_getppid), 100);
	}
}

static void killed_daemon_leaves_readable_captures(void **state)
{
	struct process *daemon = daemon_start(), *puppet = puppet_start(NULL);
	pid_t worker = record_some(puppet, "cut");

	process_end(daemon, SIGKILL);
	wait_gone(worker);
	order(puppet, "malloc 10 7001");
	daemon_start();
	assert_incomplete("cut");
	process_wait_ok(puppet);
}

static void killed_worker_ends_one_capture(void **state)
{
	struct process *daemon = daemon_start(), *puppet = puppet_start(NULL);

	attach("other", ARGV("--zones", "heap"), puppet->pid);
	kill(record_some(puppet, "cut"), SIGKILL);
	assert_contains(json_text_at(await_end("cut", "incomplete"), "end_reason"), "SIGKILL");
	order(puppet, "malloc 10 7001");
	detach("other");
	assert_int_equal(count_mallocs("other", 7001), 10);

	process_end(daemon, SIGTERM);
	daemon_start();
	assert_incomplete("cut");
}

/* On a kernel without uprobe_multi the probes go one by one, for seconds after `stop` has answered. */
static void worker_killed_while_it_detaches_leaves_no_breakpoint(void **state)
{
	struct process *puppet = puppet_start(NULL);
	const char *untraced = checksum_of_libc(puppet->pid);

	daemon_start();
	pid_t worker =
		json_int_at(start_capture(pid_of(puppet), "--zones", "pthread,heap", "--name", "cut"), "worker_pid");
	_close_ int worker_fd = (int)syscall(SYS_pidfd_open, worker, 0);
	const char *traced = checksum_of_libc(puppet->pid);

	assert_true(worker_fd >= 0);
	assert_string_not_equal(traced, untraced);
	tracectl_ok("stop", "cut");
	WAIT_UNTIL(!streq(checksum_of_libc(puppet->pid), traced));
	syscall(SYS_pidfd_send_signal, worker_fd, SIGKILL, NULL, 0);
	WAIT_UNTIL(streq(checksum_of_libc(puppet->pid), untraced));
	process_wait_ok(puppet);
}

static uint64_t free_bytes(void)
{
	struct statvfs system;

	assert_int_equal(statvfs("disk", &system), 0);
	return (uint64_t)system.f_bavail * system.f_frsize;
}

/* Records onto a disk of 40 MiB, with that much free, until the capture ends in that state. Returns why it did. */
static const char *fill_disk(struct process *puppet, uint64_t room_bytes, const char *state)
{
	mkdir("disk", 0755);
	mount_privately("tmpfs", "disk", "tmpfs", "size=40M");
	shell_ok("fallocate -l %ju disk/ballast", 40 * MIB - room_bytes);
	daemon_start();
	start_capture(pid_of(puppet), "--zones", "syscall", "--name", "big", "-o", "disk/big");
	order(puppet, "getppid 100");
	WAIT_UNTIL(count_syscalls("disk/big", SYS_getppid) == 100);
	WAIT_UNTIL((order(puppet, "noise 3000"), !is_in_state("big", "recording")));
	assert_int_equal(count_syscalls("disk/big", SYS_getppid), 100);
	return json_text_at(await_end("big", state), "end_reason");
}

static void full_disk_ends_the_capture_visibly(void **state)
{
	configure("tracerd.conf", "min-free = 0\n");
	assert_contains(fill_disk(puppet_start(NULL), 100 * KIB, "failed"), "No space left");
	assert_false(summary_of("disk/big")->complete);
	assert_refused(tracectl("stop", "big"), 1, "No space left");
}

static void floor_keeps_the_disk_from_filling(void **state)
{
	struct process *puppet = puppet_start(NULL);

	/* The floor is a twentieth of so small a disk. */
	assert_contains(fill_disk(puppet, 2 * MIB + 100 * KIB, "complete"), "floor");
	assert_contains(tracectl_ok("info", "disk/big")->out, "floor");
	assert_true(summary_of("disk/big")->complete);
	assert_true(free_bytes() > 0);
	assert_refused(tracectl("start", pid_of(puppet), "-o", "disk/more"), 1, "floor");
}

static void close_connection(void *fd)
{
	close((int)(intptr_t)fd);
}

static int connect_and_say(const void *data, size_t size)
{
	int fd = control_connect("control.sock", NULL);

	assert_true(fd >= 0);
	at_test_end(close_connection, (void *)(intptr_t)fd);
	write_all(fd, data, size);
	return fd;
}

static const char *complaint(int fd)
{
	_message_ Control__Reply *reply = NULL;
	struct error error;

	assert_true(control_receive(fd, &reply, &error) < 0);
	return fmt("%s", error.text);
}

static void bad_clients_harm_no_one_else(void **state)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	struct process *puppet = puppet_start(NULL);
	int stalled, deaf;

	configure("tracerd.conf", "max-clients = 4\n");
	attach("capture", ARGV("--zones", "syscall"), puppet->pid);
	assert_contains(complaint(connect_and_say("GET / HTTP/1.1\r\n\r\n", 18)), "64 KiB");
	assert_contains(complaint(connect_and_say("\2\0\0\0\xff\xff", 6)), "not a control message");
	assert_contains(complaint(connect_and_say("\2\0\0\0\x08\x63", 6)), "version 99");
	assert_contains(complaint(connect_and_say("\4\0\0\0\x08\x01\x10\x63", 8)), "verb 99");
	assert_contains(complaint(connect_and_say("\4\0\0\0\x08\x01\x10\x01", 8)), "no target");

	stalled = connect_and_say("\xff\0\0\0half", 8);
	for (int i = 0; i < 20; i++)
		connect_and_say("", 0);
	assert_contains(complaint(stalled), "silent");

	/* It asks and never reads, until the daemon hangs up. */
	deaf = connect_and_say("", 0);
	request.verb = CONTROL__VERB__VERB_STATUS;
	for (unsigned sent = 0; control_send(deaf, &request, NULL, NULL) == 0; sent++)
		check(sent < 1000000, "the daemon queues answers without limit");

	order(puppet, "getppid 100");
	tracectl_ok("stop", "capture");
	assert_int_equal(count_syscalls("capture", SYS_getppid), 100);
}

static void silent_client_is_dismissed(void **state)
{
	require_full();
	daemon_start();
	assert_contains(complaint(connect_and_say("", 0)), "10 s");
}

LIVE_MAIN(LIVE_TEST(sigterm_finishes_every_capture), LIVE_TEST(killed_daemon_leaves_readable_captures),
	  LIVE_TEST(killed_worker_ends_one_capture), LIVE_TEST(worker_killed_while_it_detaches_leaves_no_breakpoint),
	  LIVE_TEST(full_disk_ends_the_capture_visibly), LIVE_TEST(floor_keeps_the_disk_from_filling),
	  LIVE_TEST(bad_clients_harm_no_one_else), LIVE_TEST(silent_client_is_dismissed))
