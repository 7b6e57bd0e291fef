/* The directory that a client opens for the daemon to write a capture in. */
#pragma once

#include "lib/base/error.h"

/* All zeros is one that is not open. */
struct output_directory {
	char *path; /* absolute */
	bool created;
};

/* Creates the directory, or takes one that is there and empty, and returns a descriptor. Under sudo it becomes the
 * caller's. */
int output_open(const char *path, struct output_directory *output, struct error *error);
/* Removes the directory if output_open made it and it is still empty. */
void output_close(struct output_directory *output);
