/* Usage: chdb_http DIRECTORY ADDRESS PORT LIBCHDB
 * Puts as much of ClickHouse's HTTP interface as tracectl uses in front of chDB, which is the current engine without a
 * server. It takes one request at a time, and checks no password. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/workloads/workload.h"

#define ROWS_FILE "rows.gz"
#define FORMAT " FORMAT RowBinary"

static struct {
	void **(*connect)(int argc, char **argv);
	void *(*query)(void *connection, const char *sql, const char *format);
	char *(*result_buffer)(void *result);
	size_t (*result_length)(void *result);
	const char *(*result_error)(void *result);
	void (*destroy_query_result)(void *result);
} chdb;

static void require(int condition, const char *what)
{
	if (condition)
		return;
	perror(what);
	exit(1);
}

static void load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	require(library != NULL, path);
#define RESOLVE(name) require((chdb.name = dlsym(library, "chdb_" #name)) != NULL, #name)
	RESOLVE(connect);
	RESOLVE(query);
	RESOLVE(result_buffer);
	RESOLVE(result_length);
	RESOLVE(result_error);
	RESOLVE(destroy_query_result);
}

static void url_decode(char *text)
{
	char *to = text;

	for (; *text; text++) {
		if (*text == '%' && text[1] && text[2]) {
			*to++ = (char)strtol((char[]){text[1], text[2], 0}, NULL, 16);
			text += 2;
		} else {
			*to++ = *text == '+' ? ' ' : *text;
		}
	}
	*to = '\0';
}

static void answer(int client, void *connection, const char *sql)
{
	void *result = chdb.query(connection, sql, strstr(sql, FORMAT) ? "RowBinary" : "TabSeparated");
	const char *error = chdb.result_error(result);
	size_t size = error ? strlen(error) : chdb.result_length(result);

	dprintf(client, "HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n",
		error ? "500 Error" : "200 OK", size);
	send(client, error ?: chdb.result_buffer(result), size, 0);
	chdb.destroy_query_result(result);
}

static void insert(int client, void *connection, const char *query, const char *rows, size_t size)
{
	FILE *file = fopen(ROWS_FILE, "w");
	char sql[512];

	require(file && fwrite(rows, 1, size, file) == size && fclose(file) == 0, ROWS_FILE);
	snprintf(sql, sizeof(sql), "%.*s FROM INFILE '" ROWS_FILE "'" FORMAT, (int)(strlen(query) - strlen(FORMAT)),
		 query);
	answer(client, connection, sql);
}

static void serve(int client, void *connection)
{
	FILE *stream = fdopen(client, "r");
	char target[1024] = "", line[1024];
	size_t size = 0;

	require(stream != NULL, "fdopen");
	while (fgets(line, sizeof(line), stream) && strcmp(line, "\r\n") != 0) {
		sscanf(line, "POST %1023s", target);
		if (strncasecmp(line, "Content-Length:", strlen("Content-Length:")) == 0)
			size = strtoul(strchr(line, ':') + 1, NULL, 10);
	}
	char *body = calloc(size + 1, 1), *query = strstr(target, "&query=");

	require(body && fread(body, 1, size, stream) == size, "the request's body");
	if (query)
		url_decode(query += strlen("&query="));
	if (query && size > 0)
		insert(client, connection, query, body, size);
	else
		answer(client, connection, query ?: body);
	free(body);
	fclose(stream);
}

int main(int argc, char **argv)
{
	require(argc == 5, "usage: chdb_http DIRECTORY ADDRESS PORT LIBCHDB");
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(workload_number(argc, argv, 3, 0))};
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	signal(SIGPIPE, SIG_IGN);
	mkdir(argv[1], 0700);
	require(chdir(argv[1]) == 0, argv[1]);
	load(argv[4]);
	void **connection = chdb.connect(2, (char *[]){"chdb", "--path=data", NULL});

	require(connection != NULL, "chdb_connect");
	require(inet_pton(AF_INET, argv[2], &address.sin_addr) == 1, argv[2]);
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	require(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(listener, 64) == 0, "bind");
	say("Ready for connections");
	for (int client; (client = accept(listener, NULL, NULL)) >= 0;)
		serve(client, *connection);
	return 1;
}
