#include "tests/harness/synthetic.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

struct synthetic *synthetic_new_with(const struct trace_info *info)
{
	struct synthetic *capture = xcalloc(1, sizeof(*capture));
	struct error error;

	capture->scratch = xasprintf("%s/tracerd-unit-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(capture->scratch));
	capture->path = xasprintf("%s/capture", capture->scratch);
	assert_int_equal(mkdir(capture->path, 0700), 0);
	_close_ int dir_fd = open(capture->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (builder_open(dir_fd, info, &capture->builder, &error) < 0)
		fail_msg("%s", error.text);
	capture->image = dictionary_add_image(builder_dictionary(capture->builder), &(struct image){"/usr/bin/app"});
	return capture;
}

struct synthetic *synthetic_new(void)
{
	return synthetic_new_with(&(struct trace_info){
		.uid = 7, .name = "test", .target = "app", .host = "host", .kernel = "6.1.0", .cpu_count = 4});
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

void synthetic_free(struct synthetic *capture)
{
	if (!capture)
		return;
	reader_free(capture->reader);
	builder_free(capture->builder);
	nftw(capture->scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);
	VEC_FOREACH(function, &capture->functions)
		free(*function);
	vec_free(&capture->functions);
	vec_free(&capture->locations);
	free(capture->scratch);
	free(capture->path);
	free(capture);
}

void synthetic_add(struct synthetic *capture, const struct entry *entry)
{
	builder_add(capture->builder, entry);
	capture->end_ns = MAX(capture->end_ns, entry->time_ns);
}

void synthetic_zones(struct synthetic *capture, uint32_t zones)
{
	for (uint64_t zone = 0; zone < ZONE_COUNT; zone++)
		if (zones & ZONE_BIT(zone))
			synthetic_add(capture, ENTRY(0, 0, NAMED(ZONE_STATE, .zone = zone, .state = ZONE_ON),
						     .flags = ENTRY_RESYNC));
	synthetic_add(capture, ENTRY(0, 0, EV_SYNC_END, .flags = ENTRY_RESYNC));
}

void synthetic_process(struct synthetic *capture, uint64_t time_ns, uint32_t pid, const char *name)
{
	synthetic_add(capture,
		      ENTRY(time_ns, pid,
			    NAMED(PROGRAM_START, .pid = pid, .parent = 1, .ns_pid = pid, .start_time = time_ns),
			    TEXT(name)));
	synthetic_thread(capture, time_ns, pid, pid, name);
}

void synthetic_thread(struct synthetic *capture, uint64_t time_ns, uint32_t pid, uint32_t tid, const char *name)
{
	uint64_t parent = tid == pid ? UINT64_MAX : pid;

	synthetic_add(capture,
		      ENTRY(time_ns, tid,
			    NAMED(THREAD_START, .parent = parent, .pid = pid, .ns_tid = tid, .start_time = time_ns),
			    TEXT(name)));
}

uint32_t synthetic_location(struct synthetic *capture, const char *function)
{
	struct location location = {capture->image, true, 0x1010 + 0x100 * capture->functions.count, function, 0x10};

	for (size_t i = 0; i < capture->functions.count; i++)
		if (streq(capture->functions.items[i], function))
			return capture->locations.items[i];
	uint32_t id = dictionary_add_location(builder_dictionary(capture->builder), &location);

	vec_push(&capture->functions, xstrdup(function));
	vec_push(&capture->locations, id);
	return id;
}

uint32_t synthetic_stack(struct synthetic *capture, const char *functions)
{
	_free_ char *copy = xstrdup(functions);
	uint32_t frames[STACK_MAX_FRAMES], depth = 0;

	for (char *rest = copy; rest && depth < STACK_MAX_FRAMES;)
		frames[depth++] = synthetic_location(capture, strsep(&rest, "<"));
	return dictionary_add_stack(builder_dictionary(capture->builder), &(struct stack){frames, depth});
}

const char *synthetic_finish(struct synthetic *capture)
{
	struct error error;

	if (!capture->finished && builder_finish(capture->builder, capture->end_ns, &error) < 0)
		fail_msg("%s", error.text);
	capture->finished = true;
	return capture->path;
}

struct reader *synthetic_read(struct synthetic *capture)
{
	struct error error;

	reader_free(TAKE_PTR(capture->reader));
	if (reader_open(synthetic_finish(capture), &capture->reader, &error) < 0)
		fail_msg("%s", error.text);
	return capture->reader;
}

const struct trace_summary *read_to_end(struct reader *reader)
{
	while (reader_next(reader))
		;
	return reader_summary(reader);
}

void assert_warning(const struct trace_summary *summary, const char *words)
{
	for (size_t i = 0; i < summary->warnings.count; i++)
		if (strstr(summary->warnings.items[i], words))
			return;
	for (size_t i = 0; i < summary->warnings.count; i++)
		print_error("warning: %s\n", summary->warnings.items[i]);
	fail_msg("no warning says \"%s\"", words);
}
