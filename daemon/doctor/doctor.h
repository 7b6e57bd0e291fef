/* tracerd --doctor: tries what recording needs on this machine, and says how to fix what does not work. */
#pragma once

#include <stdbool.h>

/* Prints to standard output. `socket` is where a daemon would listen. Returns the exit status: 0 if this user can
 * record here, else 1. */
int doctor_run(const char *socket, bool as_json, bool verbose);
