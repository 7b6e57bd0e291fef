#include "daemon/worker/load/wait_forms.h"

/* Each name has a space on both sides. */
static const char *const syscalls_of[] = {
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

enum wait_form wait_form_of(const char *syscall, bool compat)
{
	_free_ char *word = xasprintf(" %s ", syscall);

	/* The 32-bit call of this name has its arguments in memory. */
	if (compat && streq(syscall, "select"))
		return WAITS_UNKNOWN;
	for (size_t form = 0; form < ARRAY_SIZE(syscalls_of); form++)
		if (syscalls_of[form] && strstr(syscalls_of[form], word))
			return form;
	return WAITS_UNKNOWN;
}
