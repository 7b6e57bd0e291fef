#include "cli/fleet/clickhouse.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>
#include <zlib.h>

#include "cli/fleet/http.h"
#include "lib/text/units.h"

#define DEFAULT_TIMEOUT_NS (30 * NS_PER_SEC)
#define PASSWORD_FILE_MAX (4 * KIB)
#define MESSAGE_MAX 400
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

/* ClickHouse's numbers. Its HTTP status is 500 for most errors, and differs between versions. */
static const struct {
	unsigned long code;
	int error;
} server_errors[] = {
	{.code = 60, .error = ENOENT},  /* no such table */
	{.code = 81, .error = ENOENT},  /* no such database */
	{.code = 192, .error = EACCES}, /* no such user */
	{.code = 193, .error = EACCES}, /* a wrong password */
	{.code = 194, .error = EACCES}, /* no password */
	{.code = 516, .error = EACCES}, /* any of those three, in current versions */
	{.code = 159, .error = EAGAIN}, /* too slow */
	{.code = 201, .error = EAGAIN}, /* over a quota */
	{.code = 202, .error = EAGAIN}, /* too many queries */
	{.code = 209, .error = EAGAIN}, /* a socket timed out */
	{.code = 210, .error = EAGAIN}, /* a network error */
	{.code = 241, .error = EAGAIN}, /* out of memory */
	{.code = 243, .error = EAGAIN}, /* out of disk */
	{.code = 252, .error = EAGAIN}, /* too many parts */
};

int option_timeout(const struct cli_option *option, const char *text, struct error *error)
{
	int r = parse_duration(text, option->to, error);

	if (r < 0)
		return r;
	return *(uint64_t *)option->to > 0 ? 0 : error_set(error, EINVAL, "it must be more than 0");
}

static const char *from_environment(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static int read_password(const char *path, char **password, struct error *error)
{
	_free_ char *text = NULL;
	size_t size;
	int r = read_file_at(AT_FDCWD, path, PASSWORD_FILE_MAX, &text, &size);

	if (r < 0)
		return error_set(error, r == -EAGAIN ? EIO : r, "cannot read the password file %s: %m", path);
	if (strlen(text) != size)
		return error_set(error, EINVAL, "the password file %s is not plain text; save it as UTF-8", path);
	const char *line = text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
	size_t length = strcspn(line, "\r\n");

	if (length == 0 || line[length + strspn(line + length, "\r\n \t")])
		return error_set(error, EINVAL, "the password file %s must hold the password alone, on its first line",
				 path);
	if (strchr(" \t", line[0]) || strchr(" \t", line[length - 1]))
		return error_set(error, EINVAL,
				 "the password in %s begins or ends with a blank; remove it, or if it belongs there, "
				 "use $" STORE_PASSWORD_VARIABLE,
				 path);
	*password = xstrndup(line, length);
	return 0;
}

static int check_options(struct clickhouse *store, const struct store_options *options, struct error *error)
{
	const char *url = options->url ?: from_environment("TRACERD_STORE");

	if (!url)
		return error_set(error, EDESTADDRREQ, "name the store with --store URL, or in $TRACERD_STORE");
	if (store_url_parse(url, &store->url, error) < 0)
		return -EDESTADDRREQ;
	if (options->ca_file && strncasecmp(url, "https:", strlen("https:")) != 0)
		return error_set(error, EDESTADDRREQ, "--ca-file goes with an https:// store");
	store->user = options->user ?: from_environment("TRACERD_STORE_USER") ?: "default";
	if (strchr(store->user, ':'))
		return error_set(error, EDESTADDRREQ, "a user's name has no colon; put the password in a file");
	if (options->ca_file && access(options->ca_file, R_OK) < 0)
		return error_set(error, errno, "cannot read the authorities in %s: %m", options->ca_file);
	return 0;
}

int clickhouse_open(struct clickhouse *store, const struct store_options *options, struct error *error)
{
	_free_ char *password = NULL;
	int r = check_options(store, options, error);

	if (r < 0)
		return r;
	r = options->password_file ? read_password(options->password_file, &password, error) : 0;
	if (r < 0)
		return r;
	struct http_options login = {
		.user = store->user,
		.password = password ?: getenv(STORE_PASSWORD_VARIABLE) ?: "",
		.ca_file = options->ca_file,
		.timeout_ns = options->timeout_ns ?: DEFAULT_TIMEOUT_NS,
	};

	return http_open(&login, &store->http, error);
}

void clickhouse_close(struct clickhouse *store)
{
	http_close(TAKE_PTR(store->http));
}

static int errno_of(int status, const char *body)
{
	if (starts_with(body, "Code: ")) {
		unsigned long code = strtoul(body + strlen("Code: "), NULL, 10);

		for (size_t i = 0; i < ARRAY_SIZE(server_errors); i++)
			if (server_errors[i].code == code)
				return server_errors[i].error;
		return EREMOTEIO;
	}
	/* What a proxy in front of it says. */
	if (status == 401)
		return EACCES;
	return status == 408 || status == 429 || status >= 500 ? EAGAIN : EPROTO;
}

static int explain_refusal(const struct clickhouse *store, int status, const char *body, struct error *error)
{
	int code = errno_of(status, body);

	if (code == EACCES)
		return error_set(error, code,
				 "the store %s refused the user \"%s\" or the password; give them with --user, and "
				 "--password-file or $" STORE_PASSWORD_VARIABLE,
				 store->url.server, store->user);
	return error_set(error, code, "the store %s answered with HTTP status %d: %.*s", store->url.server, status,
			 (int)MIN(strcspn(body, "\r\n"), MESSAGE_MAX), body);
}

/* The caller frees it. */
static char *with_database(const struct clickhouse *store, const char *sql)
{
	struct out text = OUT_TO_MEMORY;

	for (; *sql; sql++)
		if (*sql == '@')
			out_printf(&text, "`%s`", store->url.database);
		else
			out_char(&text, *sql);
	return out_take(&text);
}

/* `statement` goes into the URL, and may be NULL. */
static int post(struct clickhouse *store, const char *statement, struct bytes body, bool is_gzip, struct out *reply,
		struct error *error)
{
	_cleanup_(out_free) struct out url = OUT_TO_MEMORY;
	_free_ char *sql = with_database(store, statement ?: "");

	/* Without that parameter, an error can come in the middle of an answer whose status was 200. */
	out_printf(&url, "%s/?wait_end_of_query=1%s", store->url.server, statement ? "&query=" : "");
	for (const char *at = sql; *at; at++)
		out_printf(&url, isalnum((unsigned char)*at) ? "%c" : "%%%02X", (unsigned char)*at);
	int status = http_post(store->http, out_string(&url), body, is_gzip, reply, error);

	if (status < 0)
		return error_set(error, status, "cannot reach the store %s: %s", store->url.server, error->text);
	return status == 200 ? 0 : explain_refusal(store, status, out_string(reply), error);
}

/* 18.16 runs whatever part of a body reaches it, so a statement that changes something must not be in one. */
int clickhouse_execute(struct clickhouse *store, const char *sql, struct error *error)
{
	_cleanup_(out_free) struct out reply = OUT_TO_MEMORY;

	return post(store, sql, bytes_of(""), false, &reply, error);
}

int clickhouse_query(struct clickhouse *store, const char *sql, struct answer *answer, struct error *error)
{
	_free_ char *select = with_database(store, sql), *text = xasprintf("%s FORMAT RowBinary", select);

	out_free(&answer->body);
	answer->body = OUT_TO_MEMORY;
	int r = post(store, NULL, bytes_of(text), false, &answer->body, error);

	if (r < 0)
		return r;
	answer->at = cursor_at((const uint8_t *)out_string(&answer->body), answer->body.used, 0);
	return 0;
}

int clickhouse_answer_end(const struct clickhouse *store, const struct answer *answer, struct error *error)
{
	if (answer->at.failed || answer->at.left > 0)
		return error_set(error, EPROTO, "%s does not answer as ClickHouse does", store->url.server);
	return 0;
}

static int gzip(const struct out *plain, struct out *packed, struct error *error)
{
	z_stream stream = {.next_in = (Bytef *)plain->data, .avail_in = plain->used};

	if (plain->used > INT32_MAX || deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
						    MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return error_set(error, ENOMEM, "cannot compress %s", format_size(plain->used).text);
	stream.avail_out = deflateBound(&stream, plain->used);
	stream.next_out = (Bytef *)out_reserve(packed, stream.avail_out);
	deflate(&stream, Z_FINISH);
	packed->used = stream.total_out;
	deflateEnd(&stream);
	return 0;
}

int clickhouse_insert(struct clickhouse *store, const char *table, const struct out *rows, uint64_t *sent_bytes,
		      struct error *error)
{
	_cleanup_(out_free) struct out packed = OUT_TO_MEMORY, reply = OUT_TO_MEMORY;
	_free_ char *query = xasprintf("INSERT INTO @.%s FORMAT RowBinary", table);

	if (rows->used == 0)
		return 0;
	int r = gzip(rows, &packed, error);

	if (r < 0)
		return r;
	*sent_bytes += packed.used;
	return post(store, query, (struct bytes){.data = (const uint8_t *)packed.data, .size = packed.used}, true,
		    &reply, error);
}
