#include "daemon/worker/symbols/lines.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <time.h>

#include "daemon/worker/symbols/dwarf_client.h"
#include "lib/base/map.h"

#define MOST_OPEN_QUESTIONS (1 << 16)
#define WAIT_STEP_NS (10 * NS_PER_MS)
#define WAIT_PER_CPU_TIME 10
/* An idle reader is ended, to free its memory. If a new one must repeat its work, that costs at most 1% of a CPU. */
#define SHORTEST_IDLE_NS (30 * NS_PER_SEC)
#define IDLE_PER_CPU_TIME 100

/* A file that has been asked about. It is kept open only while it has open questions. */
struct source {
	uint32_t file_id;
	char *name;
	int fds[2];
	size_t questions;
	bool has_warned;
	atomic_bool is_broken;
};

struct question {
	struct source *source;
	uint32_t location;
	uint64_t address;
	struct naming answer;
};

struct lines {
	struct dictionary *dictionary;
	struct map sources;    /* pointers, by the file's id */
	struct map read;       /* the ids of the files that the reader may have open */
	uint64_t closed_files; /* files_closed, when those were last gone through */
	VEC(char *) warnings;
	uint64_t asked, collected;
	struct dwarf_client client;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	VEC(struct question) open; /* only the stream's thread adds and removes */
	size_t answered;           /* how many of those have their answer */
	VEC(uint64_t) to_close;    /* ids of files */
	bool is_ending;
};

static int wait_for_change(struct lines *lines, uint64_t ns)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + ns;
	struct timespec until = {.tv_sec = (time_t)(until_ns / NS_PER_SEC), .tv_nsec = (long)(until_ns % NS_PER_SEC)};

	return pthread_cond_clockwait(&lines->changed, &lines->lock, CLOCK_MONOTONIC, &until);
}

static void find_answer(struct lines *lines, struct question *question, uint8_t *buffer)
{
	struct source *source = question->source;

	if (source->is_broken)
		return;
	ssize_t size = dwarf_client_ask(
		&lines->client, (struct dwarf_question){.file_id = source->file_id, .address = question->address},
		source->fds, buffer);

	if (size < 0 || dwarf_answer_read((struct bytes){.data = buffer, .size = size}, &question->answer) < 0)
		source->is_broken = true;
}

static void rest(struct lines *lines)
{
	uint64_t idle_ns = MAX(SHORTEST_IDLE_NS, IDLE_PER_CPU_TIME * dwarf_client_cpu_ns(&lines->client));

	if (wait_for_change(lines, idle_ns) != ETIMEDOUT)
		return;
	pthread_mutex_unlock(&lines->lock);
	dwarf_client_stop(&lines->client);
	pthread_mutex_lock(&lines->lock);
}

static void *run(void *context)
{
	struct lines *lines = context;
	_free_ uint8_t *buffer = xcalloc(DWARF_ANSWER_MAX_BYTES, 1);

	pthread_setname_np(pthread_self(), "tracerd-lines");
	pthread_mutex_lock(&lines->lock);
	while (!lines->is_ending) {
		if (lines->to_close.count > 0) {
			uint64_t file_id = lines->to_close.items[--lines->to_close.count];

			pthread_mutex_unlock(&lines->lock);
			dwarf_client_close_file(&lines->client, file_id);
			pthread_mutex_lock(&lines->lock);
			continue;
		}
		if (lines->answered == lines->open.count) {
			rest(lines);
			continue;
		}
		struct question question = lines->open.items[lines->answered];

		pthread_mutex_unlock(&lines->lock);
		find_answer(lines, &question, buffer);
		pthread_mutex_lock(&lines->lock);
		lines->open.items[lines->answered++] = question;
		if (lines->answered == lines->open.count)
			pthread_cond_broadcast(&lines->changed);
	}
	pthread_mutex_unlock(&lines->lock);
	dwarf_client_stop(&lines->client);
	return NULL;
}

struct lines *lines_new(struct dictionary *dictionary)
{
	struct lines *lines = xcalloc(1, sizeof(*lines));

	lines->dictionary = dictionary;
	lines->sources = MAP_OF(struct source *);
	lines->read = MAP_OF(bool);
	lines->client.fd = lines->client.cancel_fd = -1;
	return lines;
}

static void source_free(struct source *source)
{
	closep(&source->fds[0]);
	closep(&source->fds[1]);
	free(source->name);
	free(source);
}

void lines_free(struct lines *lines)
{
	if (!lines)
		return;
	if (lines->has_thread) {
		pthread_mutex_lock(&lines->lock);
		lines->is_ending = true;
		pthread_cond_broadcast(&lines->changed);
		pthread_mutex_unlock(&lines->lock);
		eventfd_write(lines->client.cancel_fd, 1);
		pthread_join(lines->thread, NULL);
	}
	VEC_FOREACH(question, &lines->open)
		naming_free(&question->answer);
	MAP_FOREACH(struct source *, source, &lines->sources)
		source_free(*source);
	VEC_FOREACH(warning, &lines->warnings)
		free(*warning);
	vec_free(&lines->open);
	map_free(&lines->sources);
	map_free(&lines->read);
	vec_free(&lines->to_close);
	vec_free(&lines->warnings);
	closep(&lines->client.cancel_fd);
	free(lines);
}

static void warn(struct lines *lines, struct source *source, const char *problem)
{
	if (!source->has_warned)
		vec_push(&lines->warnings,
			 xasprintf("some frames in %s have no lines or inlined functions, because its DWARF %s; "
				   "--lines tries again when the capture is read",
				   source->name, problem));
	source->has_warned = true;
}

static bool start_thread(struct lines *lines)
{
	if (lines->client.cancel_fd < 0)
		lines->client.cancel_fd = eventfd(0, EFD_CLOEXEC);
	if (!lines->has_thread && lines->client.cancel_fd >= 0)
		lines->has_thread = pthread_create(&lines->thread, NULL, run, lines) == 0;
	return lines->has_thread;
}

static struct source *get_source(struct lines *lines, const struct mapped_file *file, const int fds[2])
{
	struct source **source = map_put(&lines->sources, file->id, NULL);

	if (*source)
		return *source;
	*source = xcalloc(1, sizeof(**source));
	map_put(&lines->read, file->id, NULL);
	(*source)->file_id = file->id;
	(*source)->name = xstrdup(basename(file->path));
	for (int i = 0; i < 2; i++)
		(*source)->fds[i] = fds[i] < 0 ? -1 : fcntl(fds[i], F_DUPFD_CLOEXEC, 3);
	return *source;
}

/* Reports fold the insides of the C library, so its DWARF, which many machines have, would cost time for nothing. */
static bool is_worth_reading(const struct mapped_file *file)
{
	return !elf_path_is_libc(file->path) && !starts_with(basename(file->path), "ld-");
}

bool lines_ask(struct lines *lines, const struct mapped_file *file, uint32_t location)
{
	const struct location *known = dictionary_location(lines->dictionary, location);
	int fds[2];

	if (!known || known->file || !file->elf || !elf_file_dwarf(file->elf, fds) || !is_worth_reading(file))
		return false;
	struct source *source = get_source(lines, file, fds);

	if (source->is_broken)
		return false;
	if (lines->open.count >= MOST_OPEN_QUESTIONS || !start_thread(lines)) {
		warn(lines, source, "took too long to read");
		return false;
	}
	source->questions++;
	lines->asked++;
	pthread_mutex_lock(&lines->lock);
	vec_push(
		&lines->open,
		(struct question){.source = source, .location = location, .address = known->offset - known->is_return});
	pthread_cond_broadcast(&lines->changed);
	pthread_mutex_unlock(&lines->lock);
	return true;
}

/* Returns false if it must wait for the file's open questions. */
static bool close_file(struct lines *lines, uint64_t file_id)
{
	struct source **source = map_get(&lines->sources, file_id);

	if (source && (*source)->questions > 0)
		return false;
	if (source)
		source_free(*source);
	map_remove(&lines->sources, file_id);
	map_remove(&lines->read, file_id);
	pthread_mutex_lock(&lines->lock);
	if (lines->has_thread)
		vec_push(&lines->to_close, file_id);
	pthread_cond_broadcast(&lines->changed);
	pthread_mutex_unlock(&lines->lock);
	return true;
}

void lines_follow_files(struct lines *lines, struct files *files)
{
	uint64_t closed_files = lines->read.count > 0 ? files_closed(files) : lines->closed_files;
	VEC(uint64_t) gone = {};
	bool is_done = true;

	if (closed_files == lines->closed_files)
		return;
	MAP_FOREACH(bool, known, &lines->read)
		if (!files_have(files, map_key(known)))
			vec_push(&gone, map_key(known));
	VEC_FOREACH(file_id, &gone)
		is_done &= close_file(lines, *file_id);
	vec_free(&gone);
	if (is_done)
		lines->closed_files = closed_files;
}

uint64_t lines_asked(const struct lines *lines)
{
	return lines->asked;
}

/* One that has been warned of is remembered, so that it is not tried or warned of again. */
static void release_source(struct lines *lines, struct source *source)
{
	if (--source->questions > 0 || (source->has_warned && !source->is_broken))
		return;
	closep(&source->fds[0]);
	closep(&source->fds[1]);
	if (source->is_broken)
		return;
	map_remove(&lines->sources, source->file_id);
	source_free(source);
}

static void take_answer(struct lines *lines, struct question *question)
{
	if (question->answer.location.file)
		dictionary_add_lines(lines->dictionary, question->location, &question->answer.location);
	else if (question->source->is_broken)
		warn(lines, question->source, "could not be read");
	naming_free(&question->answer);
	release_source(lines, question->source);
}

uint64_t lines_collect(struct lines *lines)
{
	if (lines->open.count == 0)
		return lines->collected;
	pthread_mutex_lock(&lines->lock);
	size_t count = TAKE(lines->answered, 0);

	for (size_t i = 0; i < count; i++)
		take_answer(lines, &lines->open.items[i]);
	lines->open.count -= count;
	if (count > 0)
		memmove(lines->open.items, lines->open.items + count, lines->open.count * sizeof(*lines->open.items));
	pthread_mutex_unlock(&lines->lock);
	lines->collected += count;
	return lines->collected;
}

void lines_list_open(struct lines *lines, location_list *locations)
{
	pthread_mutex_lock(&lines->lock);
	VEC_FOREACH(question, &lines->open)
		vec_push(locations, question->location);
	pthread_mutex_unlock(&lines->lock);
}

void lines_wait(struct lines *lines, uint64_t cpu_ns)
{
	uint64_t until_cpu_ns = dwarf_client_cpu_ns(&lines->client) + cpu_ns;
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + WAIT_PER_CPU_TIME * cpu_ns;

	pthread_mutex_lock(&lines->lock);
	while (lines->answered < lines->open.count && dwarf_client_cpu_ns(&lines->client) < until_cpu_ns &&
	       clock_ns(CLOCK_MONOTONIC) < until_ns)
		wait_for_change(lines, WAIT_STEP_NS);
	pthread_mutex_unlock(&lines->lock);
	if (lines_collect(lines) < lines->asked)
		lines_note_late(lines);
}

void lines_note_late(struct lines *lines)
{
	pthread_mutex_lock(&lines->lock);
	if (lines->open.count > 0)
		warn(lines, lines->open.items[0].source, "took too long to read");
	pthread_mutex_unlock(&lines->lock);
}

char *lines_take_warning(struct lines *lines)
{
	return lines->warnings.count > 0 ? lines->warnings.items[--lines->warnings.count] : NULL;
}
