/* How tracectl fleet reaches a store, and what it does when it cannot. */
#include <arpa/inet.h>
#include <poll.h>

#include "lib/trace/meta.h"
#include "tests/harness/fleet_captures.h"
#include "tests/harness/store.h"

#define RELAY_PORT_OFFSET 1000
#define CUT_STEP_BYTES 199
/* The size of a push varies by a few bytes, and a server may take a body that lacks only its checksum. */
#define CUT_MARGIN_BYTES 40

static const char *a_capture(void)
{
	return fleet_capture(.work = {{"parse<serve<main", 300}, {"sort<serve<main", 100}});
}

static struct sockaddr_in address_of(const struct store *store, unsigned port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = inet_addr(store->address)};
}

/* Beside the store, on its address. */
static int listen_beside(const struct store *store, const char **url)
{
	struct sockaddr_in address = address_of(store, store->port + RELAY_PORT_OFFSET);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	check(bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(fd, 8) == 0, "cannot listen: %m");
	*url = fmt("http://%s:%u", store->address, store->port + RELAY_PORT_OFFSET);
	return fd;
}

/* One connection at a time is in use, so a new one replaces the old. */
struct relay {
	int listener, client, server;
	size_t passed, limit; /* of the bytes towards the store */
};

/* Waits until the store has done whatever it does with half a request. */
static void hang_up(struct relay *relay)
{
	char rest[4096];

	if (relay->server >= 0 && shutdown(relay->server, SHUT_WR) == 0)
		while (read(relay->server, rest, sizeof(rest)) > 0)
			continue;
	closep(&relay->server);
	closep(&relay->client);
}

static void relay_step(struct relay *relay, const struct store *store)
{
	struct pollfd fds[] = {{.fd = relay->listener, .events = POLLIN},
			       {.fd = relay->client, .events = POLLIN},
			       {.fd = relay->server, .events = POLLIN}};
	struct sockaddr_in address = address_of(store, store->port);
	char data[4096];

	if (poll(fds, ARRAY_SIZE(fds), 10) <= 0)
		return;
	if (fds[0].revents) {
		hang_up(relay);
		relay->client = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC);
		relay->server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
		check(connect(relay->server, (struct sockaddr *)&address, sizeof(address)) == 0, "cannot connect: %m");
		return;
	}
	bool is_request = fds[1].revents;
	ssize_t size = is_request ? read(relay->client, data, MIN(sizeof(data), relay->limit - relay->passed))
				  : read(relay->server, data, sizeof(data));

	if (size > 0)
		write_all(is_request ? relay->server : relay->client, data, size);
	relay->passed += is_request ? MAX(size, 0) : 0;
	if (size <= 0 || relay->passed == relay->limit)
		hang_up(relay);
}

/* Pushes through a link that breaks for good after `limit` bytes. */
static struct process *push_until(const struct store *store, const char *capture, size_t limit, size_t *passed)
{
	const char *url;
	_close_ int listener = listen_beside(store, &url);
	struct relay relay = {.listener = listener, .client = -1, .server = -1, .limit = limit};
	struct process *push = spawn(ARGV(TRACECTL, "fleet", "push", capture, "--store", url));

	while (process_is_running(push))
		relay_step(&relay, store);
	hang_up(&relay);
	process_wait(push);
	*passed = relay.passed;
	return push;
}

static int64_t samples_in(const struct store *store)
{
	return json_int_at(tracectl_json("fleet", "report", "cpu", "--store", store->url), "rows.0.samples");
}

static void a_push_that_is_cut_short_shows_nothing(void **state)
{
	struct store *store = store_start();
	const char *capture = a_capture();
	size_t whole, passed;

	tracectl_ok("fleet", "push", a_capture(), "--store", store->url);
	assert_int_equal(push_until(store, a_capture(), SIZE_MAX, &whole)->status, 0);
	for (ssize_t limit = (ssize_t)whole - CUT_MARGIN_BYTES; limit > 0; limit -= CUT_STEP_BYTES)
		assert_refused(push_until(store, capture, limit, &passed), 75, "cannot reach the store");
	/* Some of those got as far as their totals. */
	assert_string_equal(store_sql(store, "SELECT uniqExact(push) > 2 FROM tracerd.totals"), "1\n");
	assert_int_equal(samples_in(store), 2 * 300);
	tracectl_ok("fleet", "push", capture, "--store", store->url);
	assert_int_equal(samples_in(store), 3 * 300);
}

static void a_store_that_is_down_or_silent_is_for_later(void **state)
{
	struct store *store = store_start();
	const char *capture = a_capture(), *silent;
	_close_ int listener = listen_beside(store, &silent);

	assert_refused(tracectl("fleet", "push", capture, "--store", silent, "--timeout", "50ms"), 75, "timed out");
	assert_refused(tracectl("fleet", "push", "./nothing", "--store", store->url), 65, "./nothing");
	assert_refused(tracectl("fleet", "push", fmt("%s/%s", capture, slice_name(1).text), "--store", store->url), 65,
		       "one slice");
	store_stop(store);
	assert_refused(tracectl("fleet", "push", capture, "--store", store->url), 75, store->url);
	assert_refused(tracectl("fleet", "report", "cpu", "--store", store->url), 75, store->url);
	store_resume(store);
	tracectl_ok("fleet", "push", capture, "--store", store->url);
	assert_int_equal(samples_in(store), 300);
}

static void passwords_come_from_a_file_or_the_environment(void **state)
{
	static const char *const good[] = {STORE_PASSWORD, STORE_PASSWORD "\n\n", "\xef\xbb\xbf" STORE_PASSWORD "\r\n"};
	static const char *const unclear[] = {"", STORE_PASSWORD " \n", "user\n" STORE_PASSWORD "\n"};
	struct store *store = store_start();
	const char *const *push = ARGV(TRACECTL, "fleet", "push", a_capture(), "--store", store->url);
	const char *const *with_file = argv_join(push, ARGV("--password-file", "password"));

	setenv("TRACERD_STORE_PASSWORD", "not-the-one", 1);
	struct process *wrong = run(push);

	assert_refused(wrong, 1, "refused the user \"default\" or the password");
	assert_lacks(wrong->err, "not-the-one");
	assert_string_equal(store_sql(store, "SELECT count() FROM system.databases WHERE name = 'tracerd'"), "0\n");
	assert_refused(run(with_file), 1, "cannot read the password file");
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		file_write("password", good[i]);
		run_ok(with_file);
	}
	assert_refused(run(argv_join(with_file, ARGV("--user", "nobody"))), 1, "refused the user \"nobody\"");
	for (size_t i = 0; i < ARRAY_SIZE(unclear); i++) {
		file_write("password", unclear[i]);
		struct process *refused = run(with_file);

		assert_refused(refused, 1, "password");
		assert_lacks(refused->err, STORE_PASSWORD);
	}
	struct process *in_url = tracectl("fleet", "report", "cpu", "--store",
					  fmt("http://default:" STORE_PASSWORD "@%s:%u", store->address, store->port));

	assert_refused(in_url, 2, "put the password in a file");
	assert_lacks(in_url->err, STORE_PASSWORD);
}

static void certificates_are_verified(void **state)
{
	struct store *store = store_start_tls();
	const char *const *push = ARGV(TRACECTL, "fleet", "push", a_capture(), "--store", store->url);

	assert_refused(run(push), 1, "certificate is not trusted");
	run_ok(argv_join(push, ARGV("--ca-file", store->ca_file)));
	assert_string_equal(store_sql(store, "SELECT count() FROM tracerd.captures"), "1\n");

	/* The trusted authority vouches for another name. */
	store_stop(store);
	shell_ok("openssl req -x509 -key store-*.key -subj /CN=elsewhere -days 2 -out '%s'", store->ca_file);
	store_resume(store);
	assert_refused(run(argv_join(push, ARGV("--ca-file", store->ca_file))), 1, "does not match");
}

static void only_fleet_loads_libcurl(void **state)
{
	assert_lacks(run_ok(ARGV("ldd", TRACECTL, TRACERD))->out, "libcurl");
}

LIVE_MAIN(LIVE_TEST(a_push_that_is_cut_short_shows_nothing), LIVE_TEST(a_store_that_is_down_or_silent_is_for_later),
	  LIVE_TEST(passwords_come_from_a_file_or_the_environment), LIVE_TEST(certificates_are_verified),
	  LIVE_TEST(only_fleet_loads_libcurl))
