#include "daemon/worker/symbols/dwarf_client.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/spawning.h"

/* The first answer from a file takes as long as expanding its sections does. */
#define ANSWER_TIMEOUT_MS 60000

static int start(struct dwarf_client *client)
{
	posix_spawn_file_actions_t actions;
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	_close_ int ours = pair[0], theirs = pair[1];

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, theirs, DWARF_READER_FD);
	posix_spawn_file_actions_addclosefrom_np(&actions, DWARF_READER_FD + 1);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	int r = spawning_run(&pid, "/proc/self/exe", &actions, (char *[]){"tracerd", "--dwarf-reader", NULL});

	posix_spawn_file_actions_destroy(&actions);
	if (r < 0)
		return r;
	client->fd = TAKE_FD(ours);
	client->pid = pid;
	return 0;
}

void dwarf_client_stop(struct dwarf_client *client)
{
	pid_t pid = atomic_exchange(&client->pid, 0);

	closep(&client->fd);
	if (pid <= 0)
		return;
	kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

static int send_question(int fd, struct dwarf_question question, const int fds[2])
{
	size_t size = (fds[1] < 0 ? 1 : 2) * sizeof(int);
	union {
		struct cmsghdr head;
		char room[CMSG_SPACE(2 * sizeof(int))];
	} rights = {.room = ""};
	struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = &question, .iov_len = sizeof(question)},
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen = CMSG_SPACE(size)};

	rights.head = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
	memcpy(CMSG_DATA(&rights.head), fds, size);
	return sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

static ssize_t receive_answer(const struct dwarf_client *client, uint8_t answer[DWARF_ANSWER_MAX_BYTES])
{
	struct pollfd fds[] = {{.fd = client->fd, .events = POLLIN}, {.fd = client->cancel_fd, .events = POLLIN}};

	if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), ANSWER_TIMEOUT_MS)) <= 0 || !fds[0].revents)
		return -ETIMEDOUT;
	ssize_t size = recv(client->fd, answer, DWARF_ANSWER_MAX_BYTES, MSG_DONTWAIT);

	return size > 0 ? size : -EPIPE;
}

ssize_t dwarf_client_ask(struct dwarf_client *client, struct dwarf_question question, const int fds[2],
			 uint8_t answer[DWARF_ANSWER_MAX_BYTES])
{
	ssize_t r = client->fd < 0 ? start(client) : 0;

	if (r == 0)
		r = send_question(client->fd, question, fds);
	if (r == 0)
		r = receive_answer(client, answer);
	if (r < 0)
		dwarf_client_stop(client);
	return r;
}

void dwarf_client_close_file(struct dwarf_client *client, uint64_t file_id)
{
	struct dwarf_question question = {.file_id = file_id};

	if (client->fd >= 0 && send(client->fd, &question, sizeof(question), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		dwarf_client_stop(client);
}

uint64_t dwarf_client_cpu_ns(const struct dwarf_client *client)
{
	pid_t pid = client->pid;
	struct timespec used;
	clockid_t clock;

	if (pid <= 0 || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
		return 0;
	return used.tv_sec * NS_PER_SEC + used.tv_nsec;
}
