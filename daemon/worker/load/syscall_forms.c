#include "daemon/worker/load/syscall_forms.h"

/* In both tables, each name has a space on both sides. */
static const char *const syscalls_that_wait[] = {
	[WAITS_TO_READ] = (" read readv pread64 preadv preadv2 recvfrom recvmsg recvmmsg recvmmsg_time64 getdents"
			   " getdents64 readahead mq_timedreceive mq_timedreceive_time64 "),
	[WAITS_TO_WRITE] = (" write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg vmsplice ftruncate"
			    " ftruncate64 fallocate mq_timedsend mq_timedsend_time64 "),
	[WAITS_TO_SYNC] = " fsync fdatasync sync_file_range syncfs ",
	[WAITS_TO_ACCEPT] = " accept accept4 ",
	[WAITS_TO_CONNECT] = " connect ",
	[WAITS_ON_DESCRIPTOR] = (" ioctl lseek _llseek fstat fstat64 fstatfs fchmod fchown fadvise64 fadvise64_64"
				 " fgetxattr fsetxattr shutdown "),
	[WAITS_IN_SENDFILE] = " sendfile sendfile64 ",
	[WAITS_IN_SPLICE] = " splice copy_file_range ",
	[WAITS_IN_FLOCK] = " flock ",
	[WAITS_IN_FCNTL] = " fcntl fcntl64 ",
	[WAITS_IN_EPOLL] = " epoll_wait epoll_pwait epoll_pwait2 ",
	[WAITS_IN_URING] = " io_uring_enter ",
	[WAITS_IN_POLL] = " poll ppoll ppoll_time64 ",
	[WAITS_IN_SELECT] = " select _newselect pselect6 pselect6_time64 ",
	[WAITS_IN_SLEEP] = " nanosleep clock_nanosleep clock_nanosleep_time64 ",
	[WAITS_FOR_SIGNAL] = " pause sigsuspend rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 ",
	[WAITS_IN_WAIT4] = " wait4 waitpid ",
	[WAITS_IN_WAITID] = " waitid ",
	[WAITS_IN_VFORK] = " vfork clone clone3 ",
	[WAITS_IN_SEMOP] = " semop semtimedop semtimedop_time64 ",
	[WAITS_ON_QUEUE] = " msgrcv msgsnd ",
	[WAITS_IN_MSYNC] = " msync ",
	[WAITS_IN_SYNC] = " sync ",
	[WAITS_IN_RESTART] = " restart_syscall ",
};

static const char *const syscalls_with_descriptors[] = {
	[DESCRIPTOR_IS_RESULT] =
		(" open openat openat2 creat open_by_handle_at open_tree fsopen fsmount fspick socket accept"
		 " accept4 dup dup2 dup3 epoll_create epoll_create1 eventfd eventfd2 timerfd_create"
		 " inotify_init inotify_init1 fanotify_init memfd_create memfd_secret userfaultfd"
		 " perf_event_open pidfd_open pidfd_getfd io_uring_setup mq_open "),
	[DESCRIPTOR_BY_FCNTL] = " fcntl fcntl64 ",
	[DESCRIPTOR_BY_SIGNALFD] = " signalfd signalfd4 ",
	[DESCRIPTORS_BY_PIPE] = " pipe pipe2 ",
	[DESCRIPTORS_BY_SOCKETPAIR] = " socketpair ",
	[DESCRIPTORS_IN_MESSAGE] = " recvmsg ",
	[DESCRIPTOR_CLOSED] = " close ",
	[DESCRIPTORS_CLOSED] = " close_range ",
};

/* The number of the row that names the syscall, or `otherwise`. */
static size_t row_of(const char *const *table, size_t rows, const char *syscall, size_t otherwise)
{
	_free_ char *word = xasprintf(" %s ", syscall);

	for (size_t row = 0; row < rows; row++)
		if (table[row] && strstr(table[row], word))
			return row;
	return otherwise;
}

enum wait_form wait_form_of(const char *syscall, bool compat)
{
	/* The 32-bit call of this name has its arguments in memory. */
	if (compat && streq(syscall, "select"))
		return WAITS_UNKNOWN;
	return row_of(syscalls_that_wait, ARRAY_SIZE(syscalls_that_wait), syscall, WAITS_UNKNOWN);
}

enum descriptor_form descriptor_form_of(const char *syscall, bool compat)
{
	/* A 32-bit message has another layout. */
	if (compat && streq(syscall, "recvmsg"))
		return DESCRIPTORS_UNCHANGED;
	return row_of(syscalls_with_descriptors, ARRAY_SIZE(syscalls_with_descriptors), syscall, DESCRIPTORS_UNCHANGED);
}
