#include "daemon/worker/load/descriptor_forms.h"

/* Each name has a space on both sides. */
static const char *const syscalls_of[] = {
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

enum descriptor_form descriptor_form_of(const char *syscall, bool compat)
{
	_free_ char *word = xasprintf(" %s ", syscall);

	/* A 32-bit message has another layout. */
	if (compat && streq(syscall, "recvmsg"))
		return DESCRIPTORS_UNCHANGED;
	for (size_t form = 0; form < ARRAY_SIZE(syscalls_of); form++)
		if (syscalls_of[form] && strstr(syscalls_of[form], word))
			return form;
	return DESCRIPTORS_UNCHANGED;
}
