/* What this kernel and this process's privileges allow, found by trying it. */
#pragma once

#include "lib/base/error.h"

enum feature {
	FEATURE_PLATFORM, /* x86-64, and Linux 6.1 or later */
	FEATURE_BTF,
	FEATURE_BPF,
	FEATURE_TRACEPOINTS,
	FEATURE_UPROBE_MULTI,
	FEATURE_PERF_UPROBES,
	FEATURE_SECCOMP_RETURNS, /* a return probe leaves a process with a seccomp filter alive */
	FEATURE_COUNT,
};

const char *feature_name(enum feature feature);
/* Whether no capture at all works without it. */
bool feature_is_required(enum feature feature);
/* 0 if it works; else `error` says what failed and how to mend it. Only this process and its children are probed. */
int feature_try(enum feature feature, struct error *error);
