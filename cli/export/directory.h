/* The output of a format that is a directory of files. It keeps none open, so there may be any number. After the first
 * failure nothing more is written. */
#pragma once

#include "lib/base/error.h"
#include "lib/text/out.h"

struct directory {
	int fd;           /* not owned */
	const char *path; /* for messages */
	int failure;
};

void directory_make(struct directory *directory, const char *name);
/* Moves what a memory buffer holds to the end of a file, which it creates if need be. */
void directory_append(struct directory *directory, const char *name, struct out *content);
/* 0, or the first failure. */
int directory_result(const struct directory *directory, struct error *error);
