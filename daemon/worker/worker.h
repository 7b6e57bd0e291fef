/* A worker: the process that runs one capture, as the daemon tells it to on an inherited socket.
 *
 * It reads a VERB_START and answers once the probes are live. It answers VERB_SET, VERB_MARK and VERB_SNAPSHOT in
 * order. Between answers it sends its status unasked, and the first status that is not live is its last word. */
#pragma once

#define WORKER_NAME "tracerd-worker"
#define WORKER_FLAG "--worker"
#define WORKER_FD 3

/* Returns the process's exit status. */
int worker_main(void);
