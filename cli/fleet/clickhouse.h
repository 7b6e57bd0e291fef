/* A ClickHouse server as the fleet's store: the options that name it, the login, and its requests.
 *
 * A failure is -EAGAIN if it may pass by itself, and -ENOENT if the database or a table is missing. */
#pragma once

#include "cli/fleet/wire.h"
#include "cli/term/options.h"
#include "lib/settings/store_url.h"

#define STORE_PASSWORD_VARIABLE "TRACERD_STORE_PASSWORD"

struct store_options {
	const char *url, *user, *password_file, *ca_file;
	uint64_t timeout_ns;
};

/* clang-format off */
#define OPTIONS_STORE(options) \
	{"store", 0, "URL", "the ClickHouse server: https://HOST:PORT[/DATABASE] (default: $TRACERD_STORE)", option_string, &(options)->url}, \
	{"user", 0, "NAME", "log in as NAME (default: $TRACERD_STORE_USER, or default)", option_string, &(options)->user}, \
	{"password-file", 0, "FILE", "read the password from FILE, and not from $" STORE_PASSWORD_VARIABLE, option_string, &(options)->password_file}, \
	{"ca-file", 0, "FILE", "trust the authorities in this PEM file, and not the system's", option_string, &(options)->ca_file}, \
	{"timeout", 0, "DURATION", "give up on a request after this long (30s)", option_timeout, &(options)->timeout_ns}
/* clang-format on */

int option_timeout(const struct cli_option *option, const char *text, struct error *error);

struct clickhouse {
	struct store_url url;
	const char *user;
	struct http *http;
};

/* Sends nothing yet. -EDESTADDRREQ is a mistake on the command line. For `_cleanup_(clickhouse_close)`. */
int clickhouse_open(struct clickhouse *store, const struct store_options *options, struct error *error);
void clickhouse_close(struct clickhouse *store);

/* In SQL, @ stands for the database: "SELECT ... FROM @.captures". sql_text never writes one. */
int clickhouse_execute(struct clickhouse *store, const char *sql, struct error *error);
/* Every column of the answer must be a UInt64, a Float64, a String, or an array. */
int clickhouse_query(struct clickhouse *store, const char *sql, struct answer *answer, struct error *error);
/* After its last value has been read: fails unless the answer was just that long. */
int clickhouse_answer_end(const struct clickhouse *store, const struct answer *answer, struct error *error);
/* RowBinary rows. Adds the size of the compressed body to *sent_bytes. */
int clickhouse_insert(struct clickhouse *store, const char *table, const struct out *rows, uint64_t *sent_bytes,
		      struct error *error);
