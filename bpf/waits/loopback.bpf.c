/* A packet to this host is delivered in a soft interrupt that runs within the sender's own call. In any other interrupt
 * the current task is a bystander. */
#include "bpf/waits/sockets.h"

/* NULL unless the first argument of the task's syscall is a TCP socket. */
static __always_inline struct sock *tcp_in_use(__u64 task, __u32 fd)
{
	struct sock *sock = sock_of((struct file *)descriptor_file(task, fd));

	return sock && socket_kind(sock) == RESOURCE_TCP ? sock : NULL;
}

/* A thread that waits for one socket confirms it by having the other end. For one in an event loop it has to do that
 * the packet stays on this host, and that the sender has its socket locked. */
__noinline int is_sending_to(__u64 sender, __u32 sender_fd, __u64 woken, __s32 woken_fd)
{
	struct endpoints ends = {};

	if (!has_part(PART_REASONS))
		return false;
	struct sock *sock = tcp_in_use(sender, sender_fd);

	if (!sock || !BPF_CORE_READ(sock, sk_lock.owned))
		return false;
	read_endpoints(&ends, (__u64)sock);
	if (woken_fd < 0)
		return stays_on_host(&ends);
	struct sock *peer = tcp_in_use(woken, woken_fd);

	if (!peer || BPF_CORE_READ(peer, __sk_common.skc_num) != ends.remote_port)
		return false;
	return socket_state(peer) == TCP_LISTEN
		       ? stays_on_host(&ends)
		       : bpf_ntohs(BPF_CORE_READ(peer, __sk_common.skc_dport)) == ends.local_port;
}
