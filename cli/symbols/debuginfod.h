/* Debug files from the servers that DEBUGINFOD_URLS names. Without that variable nothing is asked. */
#pragma once

#include "lib/base/base.h"

/* All zeros is one that has not asked yet. */
struct debug_servers {
	struct debuginfod_client *client;
	uint64_t left_ns; /* of the time that one command may spend on all files */
	uint64_t until_ns;
	int failure; /* the first, other than that a file is unknown */
	bool has_given_up;
};

bool debug_servers_are_set(void);
/* The path of the file in libdebuginfod's cache, or NULL. The caller frees it. */
char *debug_servers_fetch(struct debug_servers *servers, struct bytes build_id);
/* Says on standard error why a file could not be had. */
void debug_servers_warn(const struct debug_servers *servers);
void debug_servers_close(struct debug_servers *servers);
