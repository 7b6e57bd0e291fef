#include "tests/harness/store.h"

/* Below the ports that the kernel hands out, so that no client's socket takes it during an outage. */
#define FIRST_PORT 18123
#define SERVER "/usr/sbin/clickhouse-server"

static void forget_password(void *unused)
{
	(void)unused;
	unsetenv("TRACERD_STORE_PASSWORD");
}

/* Test programs run side by side, so each takes the loopback address that its pid spells. */
static struct store *store_new(const char *scheme)
{
	static unsigned serial;
	struct store *store = at_test_end(free, xcalloc(1, sizeof(*store)));
	unsigned pid = getpid();

	require_program("curl");
	store->address = fmt("127.%u.%u.%u", 1 + (pid >> 16), pid >> 8 & 0xff, pid & 0xff);
	store->port = FIRST_PORT + serial++;
	store->url = fmt("%s://%s:%u", scheme, store->address, store->port);
	setenv("TRACERD_STORE_PASSWORD", STORE_PASSWORD, 1);
	at_test_end(forget_password, NULL);
	return store;
}

static struct store *store_run(struct store *store, const char *program, const char *const *more)
{
	const char *directory = scratch_path(fmt("store-%u", store->port));

	store->command = argv_join(ARGV("env", fmt("TRACERD_STORE_PASSWORD=%s", STORE_PASSWORD), program, directory,
					store->address, fmt("%u", store->port)),
				   more);
	store_resume(store);
	return store;
}

void require_store(void)
{
	if (access(SERVER, X_OK) < 0 && !file_contains("/etc/os-release", "VERSION_CODENAME=bookworm"))
		live_skip("only Debian 12 has clickhouse-server");
	require_program(SERVER);
}

static struct store *start_current(void)
{
	const char *library = build_path("chdb/libchdb.so");

	require_file(library, "a current ClickHouse engine is missing: make test-clickhouse fetches it");
	return store_run(store_new("http"), WORKLOAD("chdb_http"), ARGV(library));
}

struct store *store_start(void)
{
	if (streq(getenv("TRACERD_TEST_CLICKHOUSE") ?: "", "current"))
		return start_current();
	require_store();
	return store_run(store_new("http"), source_path("scripts/private-store.sh"), NULL);
}

struct store *store_start_tls(void)
{
	require_store();
	require_program("openssl");
	struct store *store = store_new("https");
	const char *key = scratch_path(fmt("store-%u.key", store->port));

	store->ca_file = scratch_path(fmt("store-%u.pem", store->port));
	run_ok(ARGV("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=store",
		    "-addext", fmt("subjectAltName=IP:%s", store->address), "-keyout", key, "-out", store->ca_file));
	return store_run(store, source_path("scripts/private-store.sh"), ARGV(store->ca_file, key));
}

void store_stop(struct store *store)
{
	process_end(store->process, SIGKILL);
}

void store_resume(struct store *store)
{
	store->process = spawn(store->command);
	process_expect(store->process, "Ready for connections");
}

const char *store_sql(const struct store *store, const char *sql)
{
	const char *const *curl = ARGV("curl", "-qsS", "--fail-with-body", "--noproxy", "*", "--user",
				       fmt("default:%s", STORE_PASSWORD), "--data-raw", sql, store->url);

	return run_ok(argv_join(curl, store->ca_file ? ARGV("--cacert", store->ca_file) : NULL))->out;
}
