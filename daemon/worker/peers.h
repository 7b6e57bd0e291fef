/* Peers are processes that a capture samples because its targets wait for them. Their waits, CPU samples and counters
 * are recorded, but no call; their children are not followed, and the capture does not last for their sake.
 *
 * The stream asks for a peer and the main thread adopts it, since the stream must not wait for the prober. */
#pragma once

#include "daemon/worker/attach/prober.h"

struct peers;

/* The arguments outlive the result. The process `client_pid` is never taken, and nor is tracerd. */
struct peers *peers_new(struct prober *prober, struct inbox *inbox, struct notifier *notifier, pid_t client_pid);
void peers_free(struct peers *peers);

/* These two never wait. The first posts CAPTURE_NOTIFY_PEER. */
void peers_ask(struct peers *peers, pid_t pid, pid_t waiter_pid);
/* Whether it has been asked for lately. */
bool peers_has_tried(struct peers *peers, pid_t pid);

/* Adopts those that have been asked for, as far as the limit allows, and says so in the capture. */
void peers_serve(struct peers *peers);
