/* What doctor has found, one thing at a time. */
#pragma once

#include <stdio.h>

#include "lib/base/error.h"

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, /* recording works, with less or more slowly */
	VERDICT_FAILED,
};

struct finding {
	char name[32];
	enum verdict verdict;
	struct error detail;
};

typedef VEC(struct finding) finding_list;

#define SAY(finding, result, ...) (error_format(&(finding)->detail, errno, __VA_ARGS__), (finding)->verdict = (result))

/* A finding that is ok. It stays in place until the next is added. */
static inline struct finding *finding_add(finding_list *findings, const char *name)
{
	struct finding finding = {};

	snprintf(finding.name, sizeof(finding.name), "%s", name);
	vec_push(findings, finding);
	return &findings->items[findings->count - 1];
}
