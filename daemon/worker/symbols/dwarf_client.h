/* The worker's end of a DWARF reader: it starts the process when there is a question, and waits for each answer. One
 * thread uses it, and the process ends with that thread. */
#pragma once

#include <stdatomic.h>

#include "daemon/worker/symbols/dwarf_reader.h"

struct dwarf_client {
	int fd;        /* negative while no reader runs */
	int cancel_fd; /* once it is readable, nothing is waited for any more */
	_Atomic pid_t pid;
};

/* Returns the size of the answer, or a negative errno after it has stopped the reader. `fds[1]` may be negative. */
ssize_t dwarf_client_ask(struct dwarf_client *client, struct dwarf_question question, const int fds[2],
			 uint8_t answer[DWARF_ANSWER_MAX_BYTES]);
/* Has the reader close the file, if one runs and has it open. */
void dwarf_client_close_file(struct dwarf_client *client, uint64_t file_id);
void dwarf_client_stop(struct dwarf_client *client);
/* The CPU time of the reader that runs, or 0. Any thread may ask. */
uint64_t dwarf_client_cpu_ns(const struct dwarf_client *client);
