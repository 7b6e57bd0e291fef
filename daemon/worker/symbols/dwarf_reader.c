#include "daemon/worker/symbols/dwarf_reader.h"

#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "lib/elf/dwarf_file.h"

#define MOST_OPEN_FILES 256
#define MEMORY_MAX_BYTES (4096 * MIB)
/* It gives way to the target, but is not starved by it. */
#define NICENESS 5

/* If memory runs short, the kernel shall take this process and not the target. */
static void limit_resources(void)
{
	_close_ int score_fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	write_all(score_fd, "1000", strlen("1000"));
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0});
#ifndef __SANITIZE_THREAD__ /* which has reserved more than that already */
	setrlimit(RLIMIT_DATA, &(struct rlimit){.rlim_cur = MEMORY_MAX_BYTES, .rlim_max = MEMORY_MAX_BYTES});
#endif
}

static int drop_capabilities(void)
{
	cap_t none = cap_init();
	int r = cap_set_proc(none);

	cap_free(none);
	return r;
}

/* Nothing is left with which to open a file, or to reach another process. */
static int filter_syscalls(void)
{
	const int allowed[] = {SCMP_SYS(recvmsg), SCMP_SYS(sendto), SCMP_SYS(pread64),    SCMP_SYS(lseek),
			       SCMP_SYS(fstat),   SCMP_SYS(close),  SCMP_SYS(mmap),       SCMP_SYS(munmap),
			       SCMP_SYS(mremap),  SCMP_SYS(brk),    SCMP_SYS(madvise),    SCMP_SYS(sysinfo),
			       SCMP_SYS(futex),   SCMP_SYS(exit),   SCMP_SYS(exit_group), SCMP_SYS(newfstatat)};
	const int commands[] = {F_GETFD, F_DUPFD_CLOEXEC};
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int r = filter ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(allowed); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(commands); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, commands[i]));
	if (r == 0)
		r = seccomp_load(filter);
	seccomp_release(filter);
	return r;
}

static bool receive(struct dwarf_question *question, int fds[2])
{
	union {
		struct cmsghdr head;
		char room[CMSG_SPACE(2 * sizeof(int))];
	} rights = {0};
	struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = question, .iov_len = sizeof(*question)},
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen = sizeof(rights)};

	if (TEMP_FAILURE_RETRY(recvmsg(DWARF_READER_FD, &message, 0)) != sizeof(*question))
		return false;
	fds[0] = fds[1] = -1;
	if (CMSG_FIRSTHDR(&message))
		memcpy(fds, CMSG_DATA(&rights.head), rights.head.cmsg_len - CMSG_LEN(0));
	return true;
}

static struct dwarf_file *get_file(struct map *files, uint64_t id, const int fds[2])
{
	bool is_new;

	if (files->count >= MOST_OPEN_FILES && !map_get(files, id)) {
		MAP_FOREACH(struct dwarf_file *, file, files)
			dwarf_file_free(*file);
		map_free(files);
	}
	struct dwarf_file **file = map_put(files, id, &is_new);

	if (is_new)
		*file = dwarf_file_open(fds[0], fds[1]);
	return *file;
}

static void close_file(struct map *files, uint64_t id)
{
	struct dwarf_file **file = map_get(files, id);

	if (file)
		dwarf_file_free(*file);
	map_remove(files, id);
}

static bool answer(struct dwarf_file *file, uint64_t address)
{
	_cleanup_(naming_free) struct naming naming = {.location.offset = address};
	_cleanup_(out_free) struct out out = OUT_TO_MEMORY;

	if (file)
		dwarf_file_describe(file, &naming);
	dwarf_answer_write(&out, file, &naming.location);
	return send(DWARF_READER_FD, out.data, out.used, MSG_NOSIGNAL) >= 0;
}

int dwarf_reader_main(void)
{
	struct map files = MAP_OF(struct dwarf_file *);
	struct dwarf_question question;
	int fds[2];

	prctl(PR_SET_NAME, "tracerd-dwarf");
	limit_resources();
	if (drop_capabilities() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || filter_syscalls() < 0)
		return EXIT_FAILURE;
	while (receive(&question, fds)) {
		if (fds[0] < 0) {
			close_file(&files, question.file_id);
			continue;
		}
		struct dwarf_file *file = get_file(&files, question.file_id, fds);

		closep(&fds[0]);
		closep(&fds[1]);
		if (!answer(file, question.address))
			break;
	}
	_exit(EXIT_SUCCESS);
}
