#include "daemon/worker/peers.h"

#include "daemon/log.h"
#include "lib/base/map.h"
#include "lib/base/process_facts.h"

/* Ids are used again, so those that were tried are forgotten once there are this many. */
#define MAX_TRIED 256
/* Each has a warning, of which a capture holds a limited number. */
#define MAX_TOLD 16

struct request {
	pid_t pid, waiter_pid;
};

typedef VEC(struct request) request_list;

struct peers {
	struct prober *prober;
	struct inbox *inbox;
	struct notifier *notifier;
	pid_t client_pid;
	unsigned adopted;

	pthread_mutex_t lock;
	request_list requests;
	struct map tried;
};

struct peers *peers_new(struct prober *prober, struct inbox *inbox, struct notifier *notifier, pid_t client_pid)
{
	struct peers *peers = xcalloc(1, sizeof(*peers));

	*peers = (struct peers){.prober = prober,
				.inbox = inbox,
				.notifier = notifier,
				.client_pid = client_pid,
				.tried = MAP_OF(bool)};
	return peers;
}

void peers_free(struct peers *peers)
{
	if (!peers)
		return;
	vec_free(&peers->requests);
	map_free(&peers->tried);
	free(peers);
}

void peers_ask(struct peers *peers, pid_t pid, pid_t waiter_pid)
{
	pthread_mutex_lock(&peers->lock);
	if (peers->tried.count >= MAX_TRIED)
		map_free(&peers->tried);
	map_put(&peers->tried, pid, NULL);
	vec_push(&peers->requests, (struct request){.pid = pid, .waiter_pid = waiter_pid});
	pthread_mutex_unlock(&peers->lock);
	notifier_post(peers->notifier, CAPTURE_NOTIFY_PEER);
}

bool peers_has_tried(struct peers *peers, pid_t pid)
{
	pthread_mutex_lock(&peers->lock);
	bool has_tried = map_get(&peers->tried, pid);

	pthread_mutex_unlock(&peers->lock);
	return has_tried;
}

static void tell(struct peers *peers, struct request request, const char *name)
{
	struct process_facts waiter = {.comm = "pid"};

	process_facts(request.waiter_pid, &waiter);
	log_line(LOG_INFO, "sampling pid %d too, because pid %d waits for it", request.pid, request.waiter_pid);
	if (++peers->adopted > MAX_TOLD)
		inbox_note(peers->inbox, NOTE_WARNING, ZONE_PROCESS, "further processes were sampled as peers");
	else
		inbox_note(peers->inbox, NOTE_WARNING, ZONE_PROCESS,
			   "%s/%d was sampled too, because %s/%d waits for it; --peers off prevents that", name,
			   request.pid, waiter.comm, request.waiter_pid);
}

static void adopt(struct peers *peers, struct request request)
{
	_close_ int pidfd = proc_pidfd_open(request.pid);
	struct process_facts facts;

	if (pidfd < 0 || process_facts(request.pid, &facts) < 0 || facts.kernel_thread ||
	    request.pid == peers->client_pid || proc_runs_tracerd(request.pid))
		return;
	int r = prober_adopt_peer(peers->prober, pidfd, request.waiter_pid);

	if (r == 0)
		tell(peers, request, facts.comm);
	else if (r == -ENOSPC)
		inbox_note(peers->inbox, NOTE_WARNING, ZONE_PROCESS,
			   "the target waits for more processes than the %d that are sampled as its peers", MAX_PEERS);
	else
		log_debug("pid %d: not adopted as a peer: %s", request.pid, strerror(-r));
}

void peers_serve(struct peers *peers)
{
	pthread_mutex_lock(&peers->lock);
	request_list requests = TAKE(peers->requests, (request_list){});

	pthread_mutex_unlock(&peers->lock);
	VEC_FOREACH(request, &requests)
		adopt(peers, *request);
	vec_free(&requests);
}
