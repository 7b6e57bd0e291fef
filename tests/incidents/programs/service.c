/* service MODE ADDRESS [ARGUMENT]: a server with a thread for each connection. The mode is what a request takes. */
#include <netinet/tcp.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/incidents/programs/server.h"

static const char *argument;

static NOINLINE void send_reply(int fd)
{
	send_text(fd, REPLY_HEAD REPLY_BODY);
}

static NOINLINE void render_page(int fd)
{
	compute_us(100);
	send_reply(fd);
	KEEP(0);
}

/* Prices behind a mutex, which a thread refreshes */

static pthread_mutex_t prices_lock = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void recompute_prices(long us)
{
	compute_us(us);
}

static void *refresh_under_lock(void *unused)
{
	for (;; sleep_ms(15)) {
		pthread_mutex_lock(&prices_lock);
		recompute_prices(60000);
		pthread_mutex_unlock(&prices_lock);
	}
	return unused;
}

static void *refresh_then_swap(void *unused)
{
	for (;; sleep_ms(100)) {
		recompute_prices(2000);
		pthread_mutex_lock(&prices_lock);
		pthread_mutex_unlock(&prices_lock);
	}
	return unused;
}

static NOINLINE void quote_price(int fd)
{
	pthread_mutex_lock(&prices_lock);
	compute_us(2);
	pthread_mutex_unlock(&prices_lock);
	render_page(fd);
	KEEP(0);
}

/* A quadratic search, whose time is in the C library */

#define ORDERS 2500

static NOINLINE int drop_duplicates(char names[ORDERS][16])
{
	int unique = 0;

	for (int i = 0; i < ORDERS; i++) {
		int j = 0;

		while (j < i && strcmp(names[i], names[j]) != 0)
			j++;
		unique += j == i;
	}
	return unique;
}

static NOINLINE void list_orders(int fd)
{
	char names[ORDERS][16];

	for (int i = 0; i < ORDERS; i++)
		snprintf(names[i], sizeof(names[i]), "order-%d", i);
	KEEP(drop_duplicates(names));
	render_page(fd);
	KEEP(0);
}

/* Sleeps */

static NOINLINE void retry_with_backoff(void)
{
	for (long ms = 10; ms <= 40 && access("licence.key", R_OK) < 0; ms *= 2)
		sleep_ms(ms);
}

static NOINLINE void check_licence(int fd)
{
	retry_with_backoff();
	render_page(fd);
	KEEP(0);
}

static NOINLINE void query_warehouse(int fd)
{
	sleep_ms(250);
	render_page(fd);
	KEEP(0);
}

static NOINLINE void never_answer(int fd)
{
	KEEP(fd);
	for (;;)
		pause();
}

/* A request waits until one thread has sent its mail, and that thread limits its own rate. */

static sem_t mail_queued, mail_sent;

static NOINLINE void respect_rate_limit(void)
{
	sleep_ms(25);
}

static void *send_mails(void *unused)
{
	for (;;) {
		sem_wait(&mail_queued);
		respect_rate_limit();
		sem_post(&mail_sent);
	}
	return unused;
}

static NOINLINE void confirm_by_mail(int fd)
{
	sem_post(&mail_queued);
	sem_wait(&mail_sent);
	render_page(fd);
	KEEP(0);
}

/* Other servers and programs */

static struct address backend;

static NOINLINE void call_backend(int fd)
{
	static __thread int connection = -1;

	if (connection < 0)
		connection = connect_to(backend.size ? backend : parse_address(argument));
	send_text(connection, "GET /stock\n");
	read_through(connection, REPLY_BODY);
	render_page(fd);
	KEEP(0);
}

static NOINLINE void reply_in_two_writes(int fd)
{
	send_text(fd, REPLY_HEAD);
	send_text(fd, REPLY_BODY);
}

static NOINLINE void reply_without_delay(int fd)
{
	MUST(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
	reply_in_two_writes(fd);
}

static NOINLINE void shell_out(int fd)
{
	char *const command[] = {(char *)argument, "once", NULL};
	pid_t child;

	if (posix_spawn(&child, argument, NULL, NULL, command, environ) != 0)
		errx(1, "cannot run %s", argument);
	MUST(waitpid(child, NULL, 0));
	render_page(fd);
	KEEP(0);
}

/* Maps a file for one search, and then spares the page cache by dropping it. */
static NOINLINE void search_archive(int fd)
{
	int archive = MUST(open(argument, O_RDONLY));
	size_t size = MUST(lseek(archive, 0, SEEK_END));
	char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, archive, 0);

	if (bytes == MAP_FAILED)
		err(1, "%s", argument);
	madvise(bytes, size, MADV_RANDOM);
	for (int i = 0; i < 300; i++)
		KEEP(bytes[random() % size] + 1);
	munmap(bytes, size);
	posix_fadvise(archive, 0, 0, POSIX_FADV_DONTNEED);
	close(archive);
	render_page(fd);
	KEEP(0);
}

/* The server */

/* The backend is a part of this process, though it is called over TCP. */
static void embed_backend(void)
{
	static struct connection listener = {.handle = query_warehouse};

	backend = parse_address("0");
	listener.fd = listen_at(&backend);
	start_thread_named("backend", accept_connections, &listener);
}

static const struct service {
	const char *name;
	void (*handle)(int fd);
	void *(*background)(void *);
	void (*prepare)(void);
} services[] = {
	{.name = "quick", .handle = render_page},
	{.name = "slow", .handle = query_warehouse},
	{.name = "silent", .handle = never_answer},
	{.name = "long-hold", .handle = quote_price, .background = refresh_under_lock},
	{.name = "short-hold", .handle = quote_price, .background = refresh_then_swap},
	{.name = "quadratic", .handle = list_orders},
	{.name = "backoff", .handle = check_licence},
	{.name = "rate-limit", .handle = confirm_by_mail, .background = send_mails},
	{.name = "frontend", .handle = call_backend},
	{.name = "embedded", .handle = call_backend, .prepare = embed_backend},
	{.name = "two-writes", .handle = reply_in_two_writes},
	{.name = "no-delay", .handle = reply_without_delay},
	{.name = "shell-out", .handle = shell_out},
	{.name = "archive", .handle = search_archive},
};

int main(int argc, char **argv)
{
	const struct service *service = FIND(services, argc > 2 ? argv[1] : NULL);
	struct connection listener = {.fd = listen_and_announce(argv[2]), .handle = service->handle};

	argument = argv[3];
	sem_init(&mail_queued, 0, 0);
	sem_init(&mail_sent, 0, 0);
	if (service->prepare)
		service->prepare();
	if (service->background)
		start_thread_named("background", service->background, NULL);
	say("ready");
	accept_connections(&listener);
	return 0;
}
