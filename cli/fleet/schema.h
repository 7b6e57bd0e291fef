/* The store's tables, with their version and their expiry. docs/fleet.md describes them. */
#pragma once

#include "cli/fleet/clickhouse.h"

#define SECONDS_PER_DAY 86400
#define EXPIRE_DEFAULT_DAYS 90
#define EXPIRE_MAX_DAYS 3650

struct schema {
	uint64_t expire_days;
	uint64_t first_day; /* the earliest that is kept, in days since 1970, by the server's clock */
};

/* For a reader: fails unless the tables are in this program's version; with -ENODATA if they are older or missing. */
int schema_check(struct clickhouse *store, struct error *error);
/* For a writer: creates or migrates the tables. Unless `expire_days` is 0, it becomes the store's expiry. */
int schema_prepare(struct clickhouse *store, uint64_t expire_days, struct schema *schema, struct error *error);
/* Drops the days that are over. */
int schema_expire(struct clickhouse *store, const struct schema *schema, struct error *error);
