/* shop MODE ADDRESS: a server that grows, or only seems to. The mode is what a request does. Beside each fault is
 * innocent code that takes more of the same resource, and gives it back. */
#include <malloc.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "tests/incidents/programs/server.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define INLINE inline __attribute__((always_inline))

static pthread_mutex_t shop_lock = PTHREAD_MUTEX_INITIALIZER;

static unsigned random_below(unsigned limit)
{
	static __thread unsigned seed;

	if (seed == 0)
		seed = gettid();
	return rand_r(&seed) % limit;
}

/* These two count as their caller's own code. */
static INLINE void *filled_block(size_t size)
{
	void *block = malloc(size);

	if (!block)
		err(1, "malloc");
	KEEP(block);
	memset(block, 'x', size);
	KEEP(block);
	return block;
}

static INLINE char *map(size_t size, int protection, int flags, int fd)
{
	char *bytes = mmap(NULL, size, protection, flags, fd, 0);

	if (bytes == MAP_FAILED)
		err(1, "mmap");
	return bytes;
}

static void make_file(const char *path, size_t size)
{
	int fd = MUST(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600));
	void *bytes = filled_block(size);

	MUST(write(fd, bytes, size));
	free(bytes);
	close(fd);
}

/* Heap */

#define FIELD_BYTES 320
#define FIELDS 40

static NOINLINE void parse_order(void)
{
	for (int line = 0; line < 15; line++) {
		void *fields[FIELDS];

		for (int i = 0; i < FIELDS; i++)
			fields[i] = filled_block(i % 2 ? FIELD_BYTES : 16 + random_below(600));
		for (int i = 0; i < FIELDS; i++)
			free(fields[i]);
	}
}

static NOINLINE char *describe_rejection(void)
{
	return filled_block(FIELD_BYTES);
}

/* One block in 2,000 is lost, and it has the commonest size. */
static NOINLINE void take_order(void)
{
	parse_order();
	if (random_below(3) == 0)
		KEEP(describe_rejection());
	KEEP(0);
}

/* The leak is a single block. */
static NOINLINE void append_to_journal(void)
{
	static const size_t entry_bytes = 24 * KIB;
	static char *journal;
	static size_t size;

	pthread_mutex_lock(&shop_lock);
	journal = realloc(journal, size + entry_bytes);
	if (!journal)
		err(1, "realloc");
	memset(journal + size, 'x', entry_bytes);
	size += entry_bytes;
	pthread_mutex_unlock(&shop_lock);
}

static NOINLINE void audit_order(void)
{
	parse_order();
	append_to_journal();
	KEEP(0);
}

/* Mappings */

static NOINLINE void decode_picture(void)
{
	char *pixels = map(256 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	memset(pixels, 'x', 256 * KIB);
	MUST(munmap(pixels, 256 * KIB));
}

/* It maps four bytes a pixel, and unmaps three. */
static NOINLINE void scale_picture(void)
{
	static const size_t count = 48 * KIB;
	char *pixels = map(4 * count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	memset(pixels, 'x', 4 * count);
	MUST(munmap(pixels, 3 * count));
}

static NOINLINE void make_thumbnail(void)
{
	decode_picture();
	scale_picture();
	KEEP(0);
}

#define CATALOGUE "catalogue.db"
#define CATALOGUE_BYTES (64 * KIB)

static void make_catalogue(void)
{
	make_file(CATALOGUE, CATALOGUE_BYTES);
}

/* Its author thought that closing the file ends the mapping. */
static NOINLINE void view_catalogue(void)
{
	int fd = MUST(open(CATALOGUE, O_RDONLY));
	const char *items = map(CATALOGUE_BYTES, PROT_READ, MAP_SHARED, fd);

	KEEP(memchr(items, '?', CATALOGUE_BYTES));
	close(fd);
}

static NOINLINE void show_item(void)
{
	decode_picture();
	view_catalogue();
	KEEP(0);
}

/* Descriptors */

static void make_forms(void)
{
	make_file("template.html", KIB);
	make_file("coupons.txt", KIB);
}

static NOINLINE void load_template(void)
{
	int fd = MUST(open("template.html", O_RDONLY));
	char text[KIB];

	MUST(read(fd, text, sizeof(text)));
	close(fd);
	KEEP(0);
}

/* One coupon in 50 has expired, and that path forgets the file. */
static NOINLINE void check_coupon(void)
{
	int fd = MUST(open("coupons.txt", O_RDONLY));

	if (random_below(50) == 0)
		return;
	close(fd);
	KEEP(0);
}

static NOINLINE void show_basket(void)
{
	load_template();
	check_coupon();
	KEEP(0);
}

/* Threads */

static void *look_up_address(void *unused)
{
	compute_us(20);
	return unused;
}

static NOINLINE void verify_address(void)
{
	pthread_join(start_thread_named("lookup", look_up_address, NULL), NULL);
	KEEP(0);
}

static void *poll_carrier(void *unused)
{
	for (;;)
		sleep_ms(1000);
	return unused;
}

/* Nothing tells the thread that the parcel has come. */
static NOINLINE void watch_delivery(void)
{
	pthread_detach(start_thread_named("watcher", poll_carrier, NULL));
	KEEP(0);
}

static NOINLINE void ship_order(void)
{
	verify_address();
	if (random_below(4) == 0)
		watch_delivery();
	KEEP(0);
}

static void *format_mail(void *unused)
{
	char text[16 * KIB];

	memset(text, 'x', sizeof(text));
	KEEP(text);
	return unused;
}

/* The thread ends at once. It is neither joined nor detached, so its stack stays. */
static NOINLINE void send_receipt(void)
{
	KEEP(start_thread_named("mailer", format_mail, NULL));
}

static NOINLINE void close_order(void)
{
	verify_address();
	send_receipt();
	KEEP(0);
}

/* Fragmentation: what is live stays small, and all of it is still in use */

struct summary {
	struct summary *next;
	char text[];
};

static INLINE void keep_summary(size_t size)
{
	static struct summary *_Atomic summaries;
	struct summary *summary = filled_block(size);

	summary->next = atomic_exchange(&summaries, summary);
}

/* Each report is a little longer than the last, so it fits no hole that an earlier one left. The holes cannot merge,
 * since the start of each report is kept as its title. */
static NOINLINE void build_report(void)
{
	static void *titles[4096];
	static size_t count;
	void *pages[2];

	pthread_mutex_lock(&shop_lock);
	if (count + 2 > sizeof(titles) / sizeof(titles[0]))
		errx(1, "too many reports");
	for (int i = 0; i < 2; i++)
		pages[i] = filled_block(24 * KIB + 48 * count);
	for (int i = 0; i < 2; i++)
		titles[count++] = realloc(pages[i], 24);
	KEEP(titles);
	pthread_mutex_unlock(&shop_lock);
}

/* The threads of a large pool take turns at a job that needs much memory for a moment. Each has an arena of its own,
 * which cannot shrink past the job's result, and which no other thread uses. */

#define IMPORTERS 200
#define ROWS 600

static sem_t turns[IMPORTERS];

static NOINLINE void import_prices(void)
{
	void *rows[ROWS];

	for (int i = 0; i < ROWS; i++)
		rows[i] = filled_block(2000);
	keep_summary(2000);
	for (int i = 0; i < ROWS; i++)
		free(rows[i]);
}

static void *run_imports(void *turn)
{
	while (sem_wait(turn) == 0)
		import_prices();
	return NULL;
}

static void start_importers(void)
{
	/* The default of a machine with 32 CPUs. */
	mallopt(M_ARENA_MAX, 256);
	for (int i = 0; i < IMPORTERS; i++) {
		sem_init(&turns[i], 0, 0);
		start_thread_named("importer", run_imports, &turns[i]);
	}
}

static NOINLINE void queue_import(void)
{
	static atomic_uint requests;
	unsigned request = requests++;

	if (request % 8 == 0)
		sem_post(&turns[request / 8 % IMPORTERS]);
}

/* A pool of the program's own, which was mapped long ago */

#define POOL_BYTES (1024 * MIB)
#define VISIT_BYTES 700

static char *pool;

static void reserve_pool(void)
{
	pool = map(POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

static NOINLINE void remember_visit(void)
{
	static atomic_size_t used;
	size_t at = atomic_fetch_add(&used, VISIT_BYTES);

	if (at + VISIT_BYTES > POOL_BYTES)
		errx(1, "the pool is full");
	memset(pool + at, 'x', VISIT_BYTES);
	KEEP(pool);
}

static NOINLINE void greet_visitor(void)
{
	parse_order();
	remember_visit();
	KEEP(0);
}

/* A cache of a fixed number of pages */

#define CACHED_PAGES 8000

static void *_Atomic cache[CACHED_PAGES];

static NOINLINE void store_page(unsigned slot)
{
	free(atomic_exchange(&cache[slot], filled_block(4 * KIB)));
	KEEP(0);
}

/* Each of four threads fills its quarter at its first request, and from then on replaces pages in it. */
static NOINLINE void replace_page(void)
{
	static atomic_uint threads;
	static __thread unsigned first, count;

	if (count == 0) {
		count = CACHED_PAGES / 4;
		first = threads++ % 4 * count;
		for (unsigned i = 0; i < count; i++)
			store_page(first + i);
	}
	store_page(first + random_below(count));
	KEEP(0);
}

/* Misses become rarer as it fills: it is 95% full after three seconds. */
static NOINLINE void look_up_pages(void)
{
	for (int i = 0; i < 3; i++) {
		unsigned slot = random_below(CACHED_PAGES);

		if (!cache[slot])
			store_page(slot);
	}
}

/* The server */

static const struct shop {
	const char *name;
	void (*work)(void);
	void (*prepare)(void);
} shops[] = {
	{.name = "slow-leak", .work = take_order},
	{.name = "endless-journal", .work = audit_order},
	{.name = "short-unmap", .work = make_thumbnail},
	{.name = "file-views", .work = show_item, .prepare = make_catalogue},
	{.name = "early-return", .work = show_basket, .prepare = make_forms},
	{.name = "watchers", .work = ship_order},
	{.name = "unjoined", .work = close_order},
	{.name = "pinned-holes", .work = build_report},
	{.name = "many-arenas", .work = queue_import, .prepare = start_importers},
	{.name = "own-pool", .work = greet_visitor, .prepare = reserve_pool},
	{.name = "full-cache", .work = replace_page},
	{.name = "warm-up", .work = look_up_pages},
};

static const struct shop *shop;

static void handle_request(int fd)
{
	shop->work();
	send_text(fd, REPLY_HEAD REPLY_BODY);
}

int main(int argc, char **argv)
{
	struct connection listener = {.handle = handle_request};

	shop = FIND(shops, argc > 2 ? argv[1] : NULL);
	listener.fd = listen_and_announce(argv[2]);
	if (shop->prepare)
		shop->prepare();
	say("ready");
	accept_connections(&listener);
	return 0;
}
