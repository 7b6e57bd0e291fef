/* What the growth zone's programs share with the worker. Part of records.h. */
#pragma once

#include <linux/types.h>

#include "proto/taxonomy.h"

#define GROWTH_BIT(kind) (1U << (kind))
/* The kinds before threads have hooks that are attached only while they are worth their cost. */
#define PACED_KINDS GROWTH_THREADS

/* The worker sets all but `rises`. */
struct growth_control {
	__u32 watched; /* GROWTH_BIT of each paced kind whose makings are recorded */
	__u32 epoch;
	__u32 quotas[GROWTH_KIND_COUNT];  /* about how many are recorded on a CPU in an epoch; 0 for all */
	__u32 weights[GROWTH_KIND_COUNT]; /* above 1 while the kind is watched only one part in so many of the time */
	__u32 rises[PACED_KINDS];         /* goes up when a target has more of the kind than at any earlier reading */
};

/* What one kind has cost on one CPU. */
struct growth_cost {
	__u64 hits, foreign_hits; /* of hooks whose cost lies outside the program: in targets, and in other processes */
	__u64 hook_ns;            /* which sampling does not reduce */
	__u64 sample_ns;
};

/* What a syscall does to descriptors. */
enum descriptor_form {
	DESCRIPTORS_UNCHANGED,
	DESCRIPTOR_IS_RESULT,
	DESCRIPTOR_BY_FCNTL,
	DESCRIPTOR_BY_SIGNALFD,
	DESCRIPTORS_BY_PIPE,
	DESCRIPTORS_BY_SOCKETPAIR,
	DESCRIPTORS_IN_MESSAGE,
	DESCRIPTOR_CLOSED,
	DESCRIPTORS_CLOSED,
};

/* DESCRIPTOR_MADE on the ring. The worker takes the kind and the name from these and the path. */
struct descriptor_args {
	__u64 fd, kind, weight;
	__u64 form; /* enum resource_form */
};
