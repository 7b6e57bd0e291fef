/* A private ClickHouse server as the fleet's store. */
#pragma once

#include "tests/harness/live.h"

#define STORE_PASSWORD "s3cret-of-the-store"

struct store {
	struct process *process;
	const char *url;     /* for --store */
	const char *address; /* on loopback, and this test program's own */
	unsigned port;
	const char *ca_file; /* NULL without TLS */
	const char *const *command;
};

/* Skips as store_start does. */
void require_store(void);
/* Returns once it answers, and sets TRACERD_STORE_PASSWORD for the rest of the test. Debian 13 has no server, so there
 * it skips the test, also with CI=true. With TRACERD_TEST_CLICKHOUSE=current it is a current engine
 * behind tests/workloads/chdb_http.c, which checks no password. */
struct store *store_start(void);
/* The same over HTTPS, with a certificate that only `ca_file` vouches for. */
struct store *store_start_tls(void);
/* An outage, and its end. The address and the data stay. */
void store_stop(struct store *store);
void store_resume(struct store *store);
/* Runs a statement, which must succeed, and returns its rows with tabs between the columns. */
const char *store_sql(const struct store *store, const char *sql);
