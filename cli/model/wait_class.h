/* What kind of thing a thread waits for. Every report classifies waits here, and none in its own way. */
#pragma once

#include "cli/model/cause.h"
#include "lib/base/map.h"

enum wait_class {
	WAIT_NONE, /* the thread runs, or its state is unknown */
	WAIT_LOCK,
	WAIT_DISK,
	WAIT_PAGING,
	WAIT_PEER,  /* for the reply to its own request, or for room in a pipe or socket */
	WAIT_SLEEP, /* for time to pass */
	WAIT_CHILD, /* for a process or thread to end */
	WAIT_THROTTLED,
	WAIT_NO_CPU,
	WAIT_KERNEL,  /* uninterruptibly, for something else inside the kernel */
	WAIT_STOPPED, /* by a signal or a debugger */
	WAIT_IDLE,    /* for work */
	WAIT_CLASS_COUNT,
};

/* "lock", "no-cpu"; "none" for WAIT_NONE. */
const char *wait_class_name(enum wait_class class);

/* Whether such a wait always costs the program time. The others count only where cli/model/wait_graph.h says. */
static inline bool wait_class_counts(enum wait_class class)
{
	return class != WAIT_NONE && class != WAIT_SLEEP && class != WAIT_CHILD && class != WAIT_IDLE;
}

/* What a thread did for a while: it ran, or it waited. */
struct doing {
	const struct thread *thread; /* NULL if nothing is known */
	struct cause cause;
	uint32_t stack; /* of the wait, or of a CPU sample; 0 if there is none */
	enum wait_class class;
	/* As in struct wait_reason. Where doings are added up, one socket stands for all that have its name. */
	const struct resource *resource, *limit;
	enum wait_action action;
	uint32_t flags;
	/* What its stack shows it to wait for, where the kernel's object does not tell: "row lock", "Rust mutex". */
	const struct known_frame *known;
};

static inline bool resource_is_unnamed_pipe(const struct resource *resource)
{
	return resource->kind == RESOURCE_PIPE && starts_with(resource->name, "pipe:");
}

/* Of all but the thread. */
uint64_t doing_hash(uint64_t hash, const struct doing *doing);

static inline bool resource_is_socket(const struct resource *resource)
{
	return resource->kind == RESOURCE_TCP || resource->kind == RESOURCE_UNIX || resource->kind == RESOURCE_SOCKET;
}

static inline bool doing_is_known(const struct doing *doing)
{
	return doing->thread && doing->cause.activity != ACTIVITY_UNKNOWN;
}

static inline bool doing_is_nagle(const struct doing *doing)
{
	return doing->flags & (WAIT_NAGLE | WAIT_PEER_NAGLE);
}

/* Remembers what it has worked out of each stack and syscall. All zeros, with `names` set, is a new one. */
struct classifier {
	struct names *names;
	struct map frames_by_stack, calls_by_number;
};

struct doing classify_interval(struct classifier *classifier, const struct interval *interval);
struct doing classify_lock_wait(struct classifier *classifier, const struct lock_wait *wait);
/* Whether a thread that comes out of this idle wait, and not by a timeout, has a request to serve. */
bool classify_takes_requests(struct classifier *classifier, const struct doing *doing);
/* Whether the syscall, if its result is positive, hands the thread a request. */
bool classify_call_brings_request(struct classifier *classifier, uint64_t number, struct syscall_abi abi);
void classifier_free(struct classifier *classifier);
