/* An event loop waits only in epoll, however slow the servers behind it are. A hook on its calls or packets would cost
 * in proportion to its traffic. So the worker runs this program some fifty times a second, and it looks at each
 * connection of the processes that have been seen to wait on sockets: does it await a reply, and does Nagle's algorithm
 * hold data back? That costs the target nothing. */
#include "bpf/waits/sockets.h"

#define MAX_DESCRIPTORS 65536
/* Data that is held back for less than this is waiting for an ACK that is on its way. */
#define LEAST_NAGLE_NS 2000000

_Static_assert(sizeof(struct connection_args) == sizeof(struct wait_args), "describe_socket fills in either");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} look_scratch SEC(".maps");

/* The sockets that awaited a reply at the last look, by their keys. Each is told of once more when it no longer does.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, __u8);
} pending_requests SEC(".maps");

/* The worker runs one look at a time. */
static struct watched_process looked_at;
static __u32 reported, reported_before;

enum watcher {
	WATCHED_BY_NOBODY,
	WATCHED_BY_THREAD, /* which waits for this socket alone */
	WATCHED_BY_LOOP,
};

/* NULL if nothing waits on the socket. */
static __always_inline struct wait_queue_entry *first_waiter(struct socket *socket)
{
	struct list_head *head = (void *)socket + bpf_core_field_offset(socket->wq.wait.head);
	struct list_head *first = BPF_CORE_READ(head, next);

	return first && first != head ? CONTAINER_OF(first, struct wait_queue_entry, entry) : NULL;
}

/* An entry of epoll has no private data. That of poll or select has their table, and that of a read has the task. */
__noinline int find_watcher(struct scratch *scratch, __u64 address)
{
	if (UNUSABLE(scratch))
		return WATCHED_BY_NOBODY;
	struct wait_queue_entry *entry = first_waiter(BPF_CORE_READ((struct sock *)address, sk_socket));
	void *private = BPF_CORE_READ(entry, private);
	struct task_struct *task = (struct task_struct *)looked_at.task;
	struct signal_struct *process = BPF_CORE_READ(task, signal);

	scratch->as.connection.loop_key = 0;
	if (!entry)
		return WATCHED_BY_NOBODY;
	if (!private) {
		struct eppoll_entry *item = CONTAINER_OF(entry, struct eppoll_entry, wait);

		scratch->as.connection.loop_key = pseudo_key((__u64)BPF_CORE_READ(item, base, ep));
		return WATCHED_BY_LOOP;
	}
	if (BPF_CORE_READ((struct task_struct *)private, signal) == process)
		return WATCHED_BY_THREAD;
	struct poll_wqueues *table = private;
	struct task_struct *poller = BPF_CORE_READ(table, polling_task);

	if (BPF_CORE_READ(poller, signal) != process)
		return WATCHED_BY_NOBODY;
	scratch->as.connection.loop_key = mix(RESOURCE_POLL, (__u64)poller);
	return BPF_CORE_READ(table, inline_index) > 1 ? WATCHED_BY_LOOP : WATCHED_BY_THREAD;
}

static __always_inline bool has_unread_data(struct sock *sock)
{
	return BPF_CORE_READ(sock, sk_receive_queue.qlen) > 0;
}

/* A Unix socket keeps no times. But the peer may not have read the request yet, or may be too busy to wait for the
 * next. */
static __always_inline void see_unix(struct connection_args *connection, struct sock *sock)
{
	bool unread = BPF_CORE_READ(sock, sk_wmem_alloc.refs.counter) > 1;
	struct sock *peer = unix_peer(sock);

	connection->flags |= WAIT_FOR_REPLY | WAIT_INFERRED;
	if (has_unread_data(sock))
		return;
	connection->sign = unread || !first_waiter(BPF_CORE_READ(peer, sk_socket)) ? REQUEST_PENDING : REQUEST_POSSIBLE;
}

__noinline int see_tcp(struct scratch *scratch, __u64 address)
{
	if (UNUSABLE(scratch))
		return 0;
	struct connection_args *connection = &scratch->as.connection;
	struct sock *sock = (struct sock *)address;
	struct tcp_sock *tcp = (struct tcp_sock *)address;
	__u64 held_ns = tcp_nagle_ns(address);

	connection->sent = BPF_CORE_READ(tcp, data_segs_out);
	connection->received = BPF_CORE_READ(tcp, data_segs_in);
	connection->received_ago_ticks =
		(__u32)bpf_jiffies64() - BPF_CORE_READ((struct inet_connection_sock *)sock, icsk_ack.lrcvtime);
	if (held_ns >= LEAST_NAGLE_NS) {
		connection->flags |= WAIT_NAGLE;
	} else if (tcp_delays_ack(sock)) {
		__u64 peer = tcp_local_peer(scratch, address);

		held_ns = peer ? tcp_nagle_ns(peer) : 0;
		connection->flags |= held_ns >= LEAST_NAGLE_NS ? WAIT_ACK_DELAYED | WAIT_PEER_NAGLE : WAIT_ACK_DELAYED;
	}
	if (held_ns >= LEAST_NAGLE_NS) {
		connection->sign = REQUEST_PENDING;
		connection->sent_ago_ns = held_ns;
	} else if (socket_state(sock) == TCP_SYN_SENT) {
		connection->sign = REQUEST_PENDING;
		connection->action = ACTION_CONNECT;
	} else if ((connection->resource.traits & RESOURCE_CONNECTED) && socket_state(sock) == TCP_ESTABLISHED &&
		   tcp_sent_last(address) && !has_unread_data(sock)) {
		connection->sign = REQUEST_PENDING;
		connection->sent_ago_ns = tcp_sent_ago_ns(sock);
	}
	if (connection->sign == REQUEST_PENDING && (connection->resource.traits & RESOURCE_CONNECTED))
		connection->flags |= WAIT_FOR_REPLY;
	return 0;
}

/* A server's many accepted connections leave here, after a few reads. */
__noinline int may_be_of_interest(__u64 address)
{
	struct sock *sock = (struct sock *)address;

	if (!has_part(PART_REASONS))
		return false;
	__u32 kind = socket_kind(sock);

	if (kind == RESOURCE_UNIX)
		return BPF_CORE_READ(sock, sk_type) != SOCK_DGRAM && unix_role(sock) == RESOURCE_CONNECTED;
	if (kind != RESOURCE_TCP)
		return false;
	if (tcp_is_client(address) || tcp_nagle_ns(address) >= LEAST_NAGLE_NS)
		return true;
	/* A client's Nagle holds up a request of which a part has come. */
	return socket_state(sock) == TCP_ESTABLISHED && tcp_delays_ack(sock) &&
	       (__u32)bpf_jiffies64() - BPF_CORE_READ((struct inet_connection_sock *)sock, icsk_ack.lrcvtime) > 1;
}

__noinline int see_connection(struct scratch *scratch, __u64 address, __u32 fd)
{
	if (UNUSABLE(scratch))
		return 0;
	struct connection_args *connection = &scratch->as.connection;
	__u8 yes = true;

	record_begin(scratch, looked_at.tid, looked_at.pid, RECORD_CONNECTION, RECORD_ARG_COUNT(connection));
	__builtin_memset(connection, 0, sizeof(*connection));
	int size = describe_socket(scratch, address), watcher = find_watcher(scratch, address);
	__u64 key = connection->resource.key;
	/* A socket is in the table of poll or select only while its thread is in that call. */
	bool was_pending = bpf_map_lookup_elem(&pending_requests, &key);

	if (watcher == WATCHED_BY_NOBODY && !was_pending)
		return 0;
	connection->fd = fd;
	connection->action = ACTION_READ;
	connection->flags = watcher == WATCHED_BY_LOOP || was_pending ? WAIT_POLLED : 0;
	if (connection->resource.kind == RESOURCE_TCP)
		see_tcp(scratch, address);
	else
		see_unix(connection, (struct sock *)address);
	bool is_pending = (connection->flags & WAIT_POLLED) && connection->sign != REQUEST_NONE;

	if (is_pending && !was_pending)
		bpf_map_update_elem(&pending_requests, &key, &yes, BPF_ANY);
	else if (was_pending && !is_pending)
		bpf_map_delete_elem(&pending_requests, &key);
	if (!is_pending && !was_pending && !(connection->flags & (WAIT_NAGLE | WAIT_ACK_DELAYED)))
		return 0;
	reported++;
	return emit(scratch, size, ZONE_SCHED);
}

struct table_look {
	struct scratch *scratch;
	__u64 *files;
};

static long see_descriptor(__u32 fd, struct table_look *look)
{
	struct file *file = NULL;

	bpf_probe_read_kernel(&file, sizeof(void *), look->files + fd);
	struct sock *sock = file ? sock_of(file) : NULL;

	if (sock && may_be_of_interest((__u64)sock))
		see_connection(look->scratch, (__u64)sock, fd);
	return 0;
}

static long see_process(void *map, __u32 *tgid, struct watched_process *process, struct scratch **context)
{
	struct task_struct *task = (struct task_struct *)process->task;
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct table_look look = {.scratch = *context, .files = (__u64 *)BPF_CORE_READ(table, fd)};
	__u32 count = BPF_CORE_READ(table, max_fds);

	/* The thread has ended. Another puts the process back when it waits. */
	if (!table || (__u32)BPF_CORE_READ(task, tgid) != *tgid || !in_scope(*tgid)) {
		bpf_map_delete_elem(map, tgid);
		return 0;
	}
	looked_at = *process;
	bpf_loop(count < MAX_DESCRIPTORS ? count : MAX_DESCRIPTORS, see_descriptor, &look, 0);
	return 0;
}

/* A program of this type can be preempted, so a long look keeps no target from its CPU. Returns how many connections
 * it has told of. */
SEC("syscall")
int look_at_connections(struct look_args *args)
{
	struct scratch *scratch = scratch_of_cpu(&look_scratch);

	if (UNUSABLE(scratch) || !zone_on(ZONE_SCHED))
		return 0;
	reported_before = reported;
	reported = 0;
	bpf_for_each_map_elem(&watched_processes, see_process, &scratch, 0);
	if (reported == 0 && reported_before == 0)
		return 0;
	record_begin(scratch, 0, 0, RECORD_LOOK_END, RECORD_ARG_COUNT(look));
	scratch->as.look.since_last_ns = args->since_last_ns;
	emit(scratch, 0, ZONE_SCHED);
	return reported;
}
