/* Puts uprobes into a process, by descriptors that take them out again when they close: also when we are killed. */
#pragma once

#include <sys/types.h>

#include "lib/base/vec.h"

/* BPF_TRACE_UPROBE_MULTI, which the headers that we build with may lack. */
#define UPROBE_MULTI_ATTACH_TYPE 48

struct uprobe {
	uint64_t offset;    /* in the file */
	uint64_t semaphore; /* the file offset of a USDT probe's counter, or 0 */
	uint64_t cookie;
};

struct uprobe_request {
	int program_fd; /* loaded for that kind of link */
	bool multi;     /* one link for all, else a perf event for each */
	bool is_return;
	int file_fd;
	pid_t pid; /* a live thread, the first one for `multi`; 0 for all processes */
	const struct uprobe *probes;
	size_t count;
};

typedef VEC(int) link_list;

/* 0 if uprobe_multi links exist and cover all threads of a process. */
int links_multi_works(void);
/* Appends the descriptors to `links`, also those made before a failure. */
int links_attach(const struct uprobe_request *request, link_list *links);

/* Closing a link waits for the kernel, up to half a second, so other threads do it, in the list's order. Frees it. */
void links_close(link_list *links);
/* Keeps what it takes to close so many links at once. On a busy machine, to start that can take milliseconds. */
void links_keep_spares(size_t count);
bool links_are_closing(void);
/* Returns when no link is waiting to be closed. */
void links_wait(void);
