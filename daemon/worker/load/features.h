/* What this kernel and this process's privileges allow, found by trying it. A kernel's version is never asked:
 * distributions add features to old ones. */
#pragma once

#include "daemon/worker/load/kernel_types.h"
#include "lib/base/error.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

/* No capture works without these. Each builds on those before it. */
enum feature {
	FEATURE_PLATFORM, /* the processor that we were built for */
	FEATURE_BTF,
	FEATURE_BPF,
	FEATURE_BPF_HELPERS,
	FEATURE_COUNT,
};

/* Where kernels differ in how something is best done. */
struct kernel_traits {
	bool cheap_mmap_lock;       /* its tracepoints do no work of their own: see bpf/zones/images.bpf.c */
	bool preemption;            /* it was not booted with preempt=none */
	bool follows_void_pointers; /* a program may read through one of the kernel's without a helper */
	struct btf *types;          /* the caller frees them */
};

const char *feature_name(enum feature feature);
/* 0 if it works; else `error` says what failed and how to fix it. */
int feature_try(enum feature feature, struct error *error);
/* Tries them all. */
int features_require(struct kernel_traits *traits, struct error *error);
