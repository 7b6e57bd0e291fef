/* Sockets as resources. */
#include "bpf/waits/sockets.h"

#define TCP_NAGLE_OFF 0x1
#define TCP_NAGLE_CORK 0x2
#define UNIX_PATH_BYTES 108
/* A wait that begins so soon after the last data was sent is for the reply, or for the rest of it. */
#define REPLY_WINDOW_NS 10000000

#define TCP(sock, field) BPF_CORE_READ((struct tcp_sock *)(sock), field)

__noinline int read_endpoints(struct endpoints *ends, __u64 sock_address)
{
	struct sock_common *common = (struct sock_common *)sock_address;

	if (UNUSABLE(ends))
		return 0;
	ends->local_port = BPF_CORE_READ(common, skc_num);
	ends->remote_port = bpf_ntohs(BPF_CORE_READ(common, skc_dport));
	if (bpf_core_field_exists(common->skc_v6_daddr) && BPF_CORE_READ(common, skc_family) == AF_INET6) {
		bpf_core_read(ends->local, sizeof(ends->local), &common->skc_v6_rcv_saddr);
		bpf_core_read(ends->remote, sizeof(ends->remote), &common->skc_v6_daddr);
		return 0;
	}
	ends->local[0] = 0;
	ends->local[1] = MAPPED_IPV4(BPF_CORE_READ(common, skc_rcv_saddr));
	ends->remote[0] = 0;
	ends->remote[1] = MAPPED_IPV4(BPF_CORE_READ(common, skc_daddr));
	return 0;
}

/* An accepted socket is a copy of its listener, backlog and all. If that is 0, the count of acknowledged bytes tells:
 * only the side that connects counts its SYN. */
__noinline int tcp_is_client(__u64 sock_address)
{
	struct sock *sock = (struct sock *)sock_address;

	if (!has_part(PART_REASONS) || BPF_CORE_READ(sock, sk_max_ack_backlog) != 0)
		return false;
	if (socket_state(sock) != TCP_ESTABLISHED)
		return socket_state(sock) != TCP_LISTEN;
	__u32 in_flight = TCP(sock, snd_nxt) - TCP(sock, snd_una);

	return TCP(sock, bytes_acked) + in_flight != TCP(sock, bytes_sent) - TCP(sock, bytes_retrans);
}

/* The two times are in clock ticks, and a busy client sends in the tick in which it got its last reply. Then the order
 * shows otherwise: a reply acknowledges all of the request, and a bare ACK leaves snd_wl1 at the next byte to come. */
__noinline int tcp_sent_last(__u64 sock_address)
{
	struct inet_connection_sock *sock = (struct inet_connection_sock *)sock_address;

	if (!has_part(PART_REASONS) || TCP(sock, data_segs_out) == 0)
		return false;
	if (TCP(sock, data_segs_in) == 0)
		return true;
	__s32 lead = TCP(sock, lsndtime) - BPF_CORE_READ(sock, icsk_ack.lrcvtime);

	if (lead != 0)
		return lead > 0;
	return TCP(sock, snd_una) != TCP(sock, snd_nxt) || TCP(sock, snd_wl1) == TCP(sock, rcv_nxt);
}

__noinline __u64 tcp_nagle_ns(__u64 sock_address)
{
	struct tcp_sock *sock = (struct tcp_sock *)sock_address;

	if (!has_part(PART_REASONS))
		return 0;
	__u32 next = TCP(sock, snd_nxt), unsent = TCP(sock, write_seq) - next;

	if (unsent == 0 || unsent >= TCP(sock, mss_cache) || socket_state((struct sock *)sock) != TCP_ESTABLISHED)
		return 0;
	__u32 in_flight = next - TCP(sock, snd_una);

	if (in_flight == 0 || in_flight + unsent > TCP(sock, snd_wnd) ||
	    (BPF_CORE_READ_BITFIELD_PROBED(sock, nonagle) & (TCP_NAGLE_OFF | TCP_NAGLE_CORK)))
		return 0;
	return tcp_sent_ago_ns((struct sock *)sock);
}

__noinline __u64 tcp_local_peer(struct scratch *scratch, __u64 sock_address)
{
	struct sock_common *own = (struct sock_common *)sock_address;

	if (UNUSABLE(scratch))
		return 0;
	__u64 key = scratch->as.wait.resource.end_keys[END_PEER];
	__u64 *found = bpf_map_lookup_elem(&tcp_peers, &key);

	if (!found)
		return 0;
	struct sock_common *peer = (struct sock_common *)*found;

	/* It may have been closed since, and its memory given to another. */
	if (BPF_CORE_READ(peer, skc_num) != bpf_ntohs(BPF_CORE_READ(own, skc_dport)) ||
	    BPF_CORE_READ(own, skc_num) != bpf_ntohs(BPF_CORE_READ(peer, skc_dport)))
		return 0;
	return (__u64)peer;
}

static __always_inline int describe_unix(struct scratch *scratch, struct sock *sock)
{
	struct resource_facts *resource = &scratch->as.wait.resource;
	struct sock *peer = unix_peer(sock);

	resource->traits = unix_role(sock);
	struct unix_address *name = unix_address_of(resource->traits == RESOURCE_CONNECTED ? peer : sock);

	/* The peer has no inode until it is accepted, so it answers to this socket's own key. */
	if (peer)
		resource->end_keys[END_PEER] = resource->key;
	if (resource->traits == RESOURCE_CONNECTED)
		resource->end_keys[END_LISTENER] = unix_listener_key(name);
	__u64 size = (__u32)BPF_CORE_READ(name, len) - sizeof(__u16);
	void *path = (char *)name + bpf_core_type_size(struct unix_address) + sizeof(__u16);

	opaque(size);
	if (size > UNIX_PATH_BYTES || bpf_probe_read_kernel(&scratch->word[RECORD_ARG_COUNT(wait)], size, path) != 0)
		return 0;
	return size;
}

static __always_inline int describe_inet(struct scratch *scratch, struct sock *sock)
{
	struct resource_facts *resource = &scratch->as.wait.resource;
	struct endpoints *ends = (struct endpoints *)&scratch->word[RECORD_ARG_COUNT(wait)];
	const __u64 wildcard[2] = {};

	read_endpoints(ends, (__u64)sock);
	if (ends->remote_port == 0) {
		resource->traits = RESOURCE_LISTENING;
		return sizeof(*ends);
	}
	resource->traits = RESOURCE_CONNECTED;
	if (resource->kind == RESOURCE_TCP) {
		resource->end_keys[END_PEER] = connection_key(sock, ends, true);
		if (!tcp_is_client((__u64)sock))
			resource->traits = RESOURCE_ACCEPTED;
	}
	/* A UDP socket can be connected to one peer after another. */
	resource->key = mix(resource->key, endpoint_key(ends->remote, ends->remote_port));
	if (resource->kind != RESOURCE_TCP || resource->traits != RESOURCE_CONNECTED)
		return sizeof(*ends);
	resource->end_keys[END_LISTENER] = listener_key(sock, ends->remote, ends->remote_port);
	if (stays_on_host(ends))
		resource->end_keys[END_WILDCARD_LISTENER] = listener_key(sock, wildcard, ends->remote_port);
	return sizeof(*ends);
}

__noinline int describe_socket(struct scratch *scratch, __u64 sock_address)
{
	struct sock *sock = (struct sock *)sock_address;

	if (UNUSABLE(scratch))
		return 0;
	struct resource_facts *resource = &scratch->as.wait.resource;
	__u32 family = BPF_CORE_READ(sock, __sk_common.skc_family);

	set_resource(scratch, socket_kind(sock), socket_key(sock));
	resource->number = socket_inode(sock);
	scratch->head.marks |= RECORD_BINARY;
	if (resource->kind == RESOURCE_UNIX)
		return describe_unix(scratch, sock);
	if ((family == AF_INET || family == AF_INET6) && BPF_CORE_READ(sock, sk_protocol) == IPPROTO_UDP)
		resource->form = FORM_UDP;
	return resource->kind == RESOURCE_TCP || resource->form == FORM_UDP ? describe_inet(scratch, sock) : 0;
}

__noinline __u32 reading_flags(struct scratch *scratch, __u64 sock_address, __u64 waited_ns)
{
	struct sock *sock = (struct sock *)sock_address;
	__u32 flags = 0;

	if (UNUSABLE(scratch))
		return 0;
	bool connected = scratch->as.wait.resource.traits & RESOURCE_CONNECTED;

	if (scratch->as.wait.resource.kind != RESOURCE_TCP)
		return connected ? WAIT_FOR_REPLY | WAIT_INFERRED : 0;
	if (connected && (tcp_sent_last(sock_address) ||
			  (TCP(sock, data_segs_out) > 0 && tcp_sent_ago_ns(sock) < waited_ns + REPLY_WINDOW_NS)))
		flags |= WAIT_FOR_REPLY;
	if (tcp_nagle_ns(sock_address))
		flags |= WAIT_NAGLE;
	if (tcp_delays_ack(sock))
		flags |= WAIT_ACK_DELAYED;
	return flags;
}
