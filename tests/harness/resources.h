/* What a capture says that its threads waited for, straight from its entries. */
#pragma once

#include "lib/base/vec.h"
#include "tests/harness/live.h"

struct recorded_resource {
	struct args_of_RESOURCE is;
	const char *name;
	bool looked_up;
	VEC(uint64_t) ends; /* the latest pids */
	const char *first_end_name;
};

/* From a SWITCH_OUT or SYNC_THREAD to the wake-up or SWITCH_IN, with the last WAIT_FOR between them. */
struct recorded_wait {
	uint32_t tid;
	const char *thread_name, *holder_name;
	struct args_of_WAIT_FOR is;
	const struct recorded_resource *resource, *limit;
	struct args_of_WAKEUP wake;
	bool is_open;
};

/* The last entry of a request. */
struct recorded_request {
	struct args_of_REPLY_WAIT is;
	const struct recorded_resource *resource;
};

struct recorded_waits {
	VEC(struct recorded_resource *) resources;
	VEC(struct recorded_wait) waits;
	VEC(struct recorded_request) requests;
};

/* Fails if an entry uses a resource that its own slice has not defined. */
const struct recorded_waits *waits_of(const char *capture);
#define RECORDED_FOREACH(each, list, capture)                                                \
	for (const struct recorded_waits *waits_ = waits_of(capture); waits_; waits_ = NULL) \
		VEC_FOREACH(each, &waits_->list)
#define WAIT_FOREACH(each, capture) RECORDED_FOREACH(each, waits, capture)
#define REQUEST_FOREACH(each, capture) RECORDED_FOREACH(each, requests, capture)
/* As attach, to a busy process. Returns once its waits are sampled. */
void attach_and_sample_waits(const char *capture, pid_t pid);
bool has_end(const struct recorded_resource *resource, uint64_t pid);
