/* Reading sockets: their keys, and what TCP's state says about who is waiting for whom. */
#pragma once

#include <bpf/bpf_endian.h>

#include "bpf/waits/parts.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_DGRAM 2
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define TCP_LISTEN 10

/* The second half of an IPv6 address, as a little-endian word. */
#define MAPPED_IPV4(address) ((__u64)(address) << 32 | 0xffff0000)
#define IPV6_LOOPBACK (1ULL << 56)

/* The sockets on this host that find_ends has found at the other end of a connection, by their own key. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_WANTED_ENDS);
	__type(key, __u64);
	__type(value, __u64);
} tcp_peers SEC(".maps") __weak;

extern int read_endpoints(struct endpoints *ends, __u64 sock_address);
/* Whether this side made the connection, or is making it. */
extern int tcp_is_client(__u64 sock_address);
/* Whether this side was the last to send data. */
extern int tcp_sent_last(__u64 sock_address);
/* For how long Nagle's algorithm has been holding data back, at least 1 ns; 0 if it is not. */
extern __u64 tcp_nagle_ns(__u64 sock_address);
/* The peer of the socket just described, if it is on this host and has been found; else 0. */
extern __u64 tcp_local_peer(struct scratch *scratch, __u64 sock_address);

/* NULL unless the file is a socket. */
static __always_inline struct sock *sock_of(struct file *file)
{
	if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
		return NULL;
	struct socket *socket = BPF_CORE_READ(file, private_data);

	return BPF_CORE_READ(socket, sk);
}

static __always_inline __u32 socket_kind(struct sock *sock)
{
	__u32 family = BPF_CORE_READ(sock, __sk_common.skc_family);

	if (family == AF_UNIX)
		return RESOURCE_UNIX;
	if ((family == AF_INET || family == AF_INET6) && BPF_CORE_READ(sock, sk_protocol) == IPPROTO_TCP)
		return RESOURCE_TCP;
	return RESOURCE_SOCKET;
}

static __always_inline __u32 socket_state(struct sock *sock)
{
	return BPF_CORE_READ(sock, __sk_common.skc_state);
}

static __always_inline __u64 socket_net(struct sock *sock)
{
	return bpf_core_field_exists(sock->__sk_common.skc_net.net)
		       ? (__u64)BPF_CORE_READ(sock, __sk_common.skc_net.net)
		       : 0;
}

static __always_inline __u64 socket_inode(struct sock *sock)
{
	return BPF_CORE_READ(sock, sk_socket, file, f_inode, i_ino);
}

static __always_inline __u64 socket_key(struct sock *sock)
{
	return mix(mix(RESOURCE_SOCKET, (__u64)sock), socket_inode(sock));
}

static __always_inline bool is_loopback(const __u64 *address)
{
	return address[0] == 0 && (address[1] == IPV6_LOOPBACK || (address[1] & 0xffffffffffULL) == MAPPED_IPV4(127));
}

static __always_inline bool stays_on_host(const struct endpoints *ends)
{
	return is_loopback(ends->remote) || (ends->local[0] == ends->remote[0] && ends->local[1] == ends->remote[1]);
}

static __always_inline bool is_wildcard(const __u64 *address)
{
	return address[0] == 0 && (address[1] == 0 || address[1] == MAPPED_IPV4(0));
}

static __always_inline __u64 endpoint_key(const __u64 *address, __u32 port)
{
	return mix(mix(port, address[0]), address[1]);
}

/* A connection between containers has its ends in two network namespaces. Each has loopback addresses of its own. */
static __always_inline __u64 connection_key(struct sock *sock, const struct endpoints *ends, bool mirrored)
{
	__u64 local = endpoint_key(ends->local, ends->local_port),
	      remote = endpoint_key(ends->remote, ends->remote_port);
	__u64 net = is_loopback(ends->remote) ? socket_net(sock) : 0;

	return mix(mix(net, mirrored ? remote : local), mirrored ? local : remote);
}

static __always_inline __u64 listener_key(struct sock *sock, const __u64 *address, __u32 port)
{
	return mix(socket_net(sock), is_wildcard(address) ? port : endpoint_key(address, port));
}

/* A listener shares its address with the sockets that it has accepted. */
static __always_inline __u64 unix_listener_key(struct unix_address *address)
{
	return address ? mix(RESOURCE_UNIX, (__u64)address) : 0;
}

static __always_inline struct sock *unix_peer(struct sock *sock)
{
	return BPF_CORE_READ((struct unix_sock *)sock, peer);
}

static __always_inline struct unix_address *unix_address_of(struct sock *sock)
{
	return BPF_CORE_READ((struct unix_sock *)sock, addr);
}

/* RESOURCE_CONNECTED, RESOURCE_ACCEPTED, RESOURCE_LISTENING, or 0 for one of a pair. */
static __always_inline __u32 unix_role(struct sock *sock)
{
	struct unix_address *own = unix_address_of(sock);
	struct sock *peer = unix_peer(sock);

	if (!peer)
		return own ? RESOURCE_LISTENING : 0;
	if (own && BPF_CORE_READ(own, refcnt.refs.counter) > 1)
		return RESOURCE_ACCEPTED;
	if (unix_address_of(peer))
		return RESOURCE_CONNECTED;
	return own ? RESOURCE_ACCEPTED : 0;
}

static __always_inline __u64 tcp_sent_ago_ns(struct sock *sock)
{
	__u64 sent_ns = BPF_CORE_READ((struct tcp_sock *)sock, first_tx_mstamp) * 1000, now_ns = bpf_ktime_get_ns();

	return sent_ns && sent_ns < now_ns ? now_ns - sent_ns : 1;
}

static __always_inline bool tcp_delays_ack(struct sock *sock)
{
	const __u8 ack_scheduled = 0x1;

	return BPF_CORE_READ((struct inet_connection_sock *)sock, icsk_ack.pending) & ack_scheduled;
}
