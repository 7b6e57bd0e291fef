/* batch MODE [ARGUMENT]: jobs that take no requests, and run as fast as they can. */
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/incidents/programs/program.h"

#define BLOCK 4096

static const char *argument;

static NOINLINE void encode_frame(void)
{
	compute_us(4000);
}

static NOINLINE void update_progress(void)
{
	compute_us(200);
}

static void encode(void)
{
	for (;;) {
		encode_frame();
		update_progress();
	}
}

static NOINLINE void fetch_record(int fd, size_t size)
{
	static _Alignas(BLOCK) char block[BLOCK];

	MUST(pread(fd, block, BLOCK, random() % (size / BLOCK) * BLOCK));
}

static void read_uncached(void)
{
	int fd = MUST(open(argument, O_RDONLY | O_DIRECT));
	size_t size = MUST(lseek(fd, 0, SEEK_END));

	for (;;)
		fetch_record(fd, size);
}

static NOINLINE void join_row(const char *table, size_t size)
{
	KEEP(table[random() % size] + 1);
}

static void join_mapped(void)
{
	int fd = MUST(open(argument, O_RDONLY));
	size_t size = MUST(lseek(fd, 0, SEEK_END));
	char *table = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (table == MAP_FAILED)
		err(1, "%s", argument);
	madvise(table, size, MADV_RANDOM);
	for (;;)
		join_row(table, size);
}

static NOINLINE void await_helper(pid_t helper)
{
	while (waitpid(helper, NULL, WNOHANG) == 0)
		continue;
}

static void poll_child(void)
{
	pid_t helper = MUST(fork());

	if (helper == 0)
		pause();
	else
		await_helper(helper);
}

static NOINLINE void export_rows(int fd)
{
	static char rows[BLOCK];

	compute_us(20);
	MUST(write(fd, rows, sizeof(rows)));
}

/* Into a FIFO. */
static void export(void)
{
	int fd = MUST(open(argument, O_WRONLY));

	for (;;)
		export_rows(fd);
}

static void import(void)
{
	int fd = MUST(open(argument, O_RDONLY));
	char rows[BLOCK];

	while (read(fd, rows, sizeof(rows)) > 0)
		encode_frame();
}

static NOINLINE void update_spool(int fd)
{
	MUST(flock(fd, LOCK_EX));
	compute_us(5000);
	MUST(flock(fd, LOCK_UN));
}

/* Four processes, each of which does nearly all of its work under one file lock. */
static void share_spool(void)
{
	int fd;

	for (int i = 0; i < 3 && MUST(fork()) != 0; i++)
		continue;
	fd = MUST(open(argument, O_RDWR | O_CREAT, 0600));
	for (;;) {
		update_spool(fd);
		update_progress();
	}
}

static pthread_mutex_t catalogue = PTHREAD_MUTEX_INITIALIZER;

/* The mutex of a new object, which is never destroyed, and has the address of the one before. */
static void *use_new_object(void *object_first)
{
	pthread_mutex_t *object = malloc(sizeof(pthread_mutex_t));

	*object = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(object_first ? object : &catalogue);
	pthread_mutex_lock(object_first ? &catalogue : object);
	pthread_mutex_unlock(object);
	pthread_mutex_unlock(&catalogue);
	free(object);
	return NULL;
}

/* The two kinds of object are locked in opposite orders, but never exist together. */
static void reuse_addresses(void)
{
	for (intptr_t turn = 0;; turn++) {
		pthread_join(start_thread_named("task", use_new_object, (void *)(turn % 2)), NULL);
		sleep_ms(100);
	}
}

static const struct mode modes[] = {
	{.name = "encode", .run = encode},
	{.name = "once", .run = encode_frame},
	{.name = "read-uncached", .run = read_uncached},
	{.name = "join-mapped", .run = join_mapped},
	{.name = "poll-child", .run = poll_child},
	{.name = "export", .run = export},
	{.name = "import", .run = import},
	{.name = "share-spool", .run = share_spool},
	{.name = "reuse-addresses", .run = reuse_addresses},
};

int main(int argc, char **argv)
{
	const struct mode *mode = FIND(modes, argc > 1 ? argv[1] : NULL);

	argument = argv[2];
	say("ready");
	mode->run();
	return 0;
}
