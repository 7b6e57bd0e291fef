/* tracerd --check: the configuration as it is understood. */
#pragma once

#include <stdbool.h>

/* Prints the good files in a form that could be read back, and logs each fault. Returns whether there was none. */
bool config_check(const char *directory);
