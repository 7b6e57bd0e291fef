/* The syntax of configuration files: `key = value` lines, as editors on any system save them. */
#pragma once

#include "lib/base/error.h"

/* The key is in lower case, with '-' between its words. The value has lost its quotes and any comment after it. */
typedef int config_handler(void *context, const char *key, const char *value, struct error *error);

/* Calls `handler` for each setting, up to the first fault. An error begins with FILE:LINE. */
int config_read_lines(const char *file, struct bytes text, config_handler *handler, void *context, struct error *error);
