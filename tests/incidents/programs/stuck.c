/* stuck MODE: programs that stop for good within a moment of their start. */
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/incidents/programs/program.h"

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
/* Two threads or processes meet here once each holds its first lock. */
static pthread_barrier_t *both_hold;

static void *beat(void *unused)
{
	for (;;)
		sleep_ms(50);
	return unused;
}

static NOINLINE void lock_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
	pthread_mutex_lock(first);
	pthread_barrier_wait(both_hold);
	pthread_mutex_lock(second);
	KEEP(0);
}

static NOINLINE void *post_payment(void *unused)
{
	lock_both(&accounts, &journal);
	KEEP(0);
	return unused;
}

static NOINLINE void *close_books(void *unused)
{
	lock_both(&journal, &accounts);
	KEEP(0);
	return unused;
}

static void mutex_order(void)
{
	start_thread_named("heartbeat", beat, NULL);
	start_thread_named("payments", post_payment, NULL);
	pthread_join(start_thread_named("books", close_books, NULL), NULL);
}

static NOINLINE void take_flock(const char *path)
{
	MUST(flock(MUST(open(path, O_RDWR | O_CREAT, 0600)), LOCK_EX));
}

static void flock_order(void)
{
	bool is_parent = MUST(fork()) != 0;

	take_flock(is_parent ? "users.lock" : "groups.lock");
	pthread_barrier_wait(both_hold);
	take_flock(is_parent ? "groups.lock" : "users.lock");
}

/* The kernel finds no deadlock among locks of open file descriptions. */
static NOINLINE void lock_record(int fd, off_t record)
{
	struct flock range = {.l_type = F_WRLCK, .l_start = record * 100, .l_len = 100};

	MUST(fcntl(fd, F_OFD_SETLKW, &range));
}

static void record_order(void)
{
	bool is_parent = MUST(fork()) != 0;
	int fd = MUST(open("ledger.dat", O_RDWR | O_CREAT, 0600));

	lock_record(fd, is_parent);
	pthread_barrier_wait(both_hold);
	lock_record(fd, !is_parent);
}

/* Returns the child, whose input and output are pipes. */
static pid_t start_filter(char *const *command, int *to, int *from)
{
	int in[2], out[2];
	pid_t child;

	MUST(pipe2(in, O_CLOEXEC));
	MUST(pipe2(out, O_CLOEXEC));
	child = MUST(fork());
	if (child == 0) {
		dup2(in[0], STDIN_FILENO);
		dup2(out[1], STDOUT_FILENO);
		MUST(execvp(command[0], command));
	}
	close(in[0]);
	close(out[1]);
	*to = in[1];
	*from = out[0];
	return child;
}

/* It means to read the filter's output after it has written all the input. */
static NOINLINE void feed_filter(void)
{
	static char attachment[2 << 20];
	int to, from;

	start_filter((char *[]){"base64", NULL}, &to, &from);
	MUST(write(to, attachment, sizeof(attachment)));
}

/* It means to read the output after the child has ended. */
static NOINLINE void collect_output(void)
{
	int to, from;

	MUST(waitpid(start_filter((char *[]){"head", "-c", "1M", "/dev/zero", NULL}, &to, &from), NULL, 0));
}

static NOINLINE void note_reload(int signal)
{
	char *line = malloc(3000 + signal);

	KEEP(line);
	free(line);
}

static void *request_reloads(void *thread)
{
	for (;; sleep_ms(2))
		pthread_kill(*(pthread_t *)thread, SIGHUP);
	return NULL;
}

/* Sooner or later the signal comes while the allocator holds its lock. */
static void malloc_in_handler(void)
{
	pthread_t self = pthread_self();

	sigaction(SIGHUP, &(struct sigaction){.sa_handler = note_reload}, NULL);
	start_thread_named("watcher", request_reloads, &self);
	for (;;) {
		char *message = malloc(20000);

		KEEP(message);
		free(message);
	}
}

static void *return_without_unlock(void *unused)
{
	pthread_mutex_lock(&accounts);
	return unused;
}

static NOINLINE void read_balance(void)
{
	pthread_mutex_lock(&accounts);
	KEEP(0);
}

static void holder_gone(void)
{
	start_thread_named("heartbeat", beat, NULL);
	pthread_join(start_thread_named("loader", return_without_unlock, NULL), NULL);
	read_balance();
}

static const struct mode modes[] = {
	{.name = "mutex-order", .run = mutex_order},       {.name = "flock-order", .run = flock_order},
	{.name = "record-order", .run = record_order},     {.name = "feed-filter", .run = feed_filter},
	{.name = "collect-output", .run = collect_output}, {.name = "malloc-in-handler", .run = malloc_in_handler},
	{.name = "holder-gone", .run = holder_gone},
};

int main(int argc, char **argv)
{
	const struct mode *mode = FIND(modes, argc > 1 ? argv[1] : NULL);
	pthread_barrierattr_t shared;

	both_hold = mmap(NULL, sizeof(*both_hold), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(both_hold, &shared, 2);
	say("ready");
	mode->run();
	errx(1, "it did not get stuck");
}
