#include "daemon/worker/stream/sink.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "lib/text/units.h"

#define META_PERIOD_NS NS_PER_SEC

struct sink {
	struct capture_config config;
	const struct trace_info *info;
	struct news *news;
	struct history history;
	struct writer *writer;
	int dir_fd;
	pthread_t thread;
	bool has_thread;
	uint64_t written_ns, meta_ns;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	frame_list queue;
	size_t backlog;
	struct trace_progress progress;
	bool opened, closing;
	int failure;
	struct error error;
};

static int open_as_owner(const struct sink *sink, int dir_fd, const struct trace_info *info, struct writer **writer,
			 struct error *error)
{
	int r = sink->config.become_owner(sink->config.owner_context);

	if (r < 0)
		return error_set(error, r, "cannot take on the identity of the capture's owner: %m");
	return writer_open(dir_fd, sink->config.file_mode, info, writer, error);
}

static void check_free_space(struct sink *sink)
{
	uint64_t floor_bytes = sink->config.free_space_floor_bytes;
	struct statvfs disk;

	if (floor_bytes && fstatvfs(sink->dir_fd, &disk) == 0 && disk.f_blocks &&
	    (uint64_t)disk.f_bavail * disk.f_frsize < floor_bytes)
		news_end(sink->news, 0, "the disk's free space fell below the floor of %s",
			 format_size(floor_bytes).text);
}

static int write_meta(struct sink *sink, bool last)
{
	struct trace_progress progress = {.to_ns = sink->written_ns};

	if (last) {
		progress.complete = news_ending(sink->news, &progress) == 0;
		progress.cost_ppm = sink->progress.cost_ppm;
	}
	sink->meta_ns = sink->written_ns;
	return writer_update(sink->writer, &progress, &sink->error);
}

static void fail_on(struct sink *sink, int result)
{
	if (result < 0 && !sink->failure) {
		sink->failure = result;
		news_end(sink->news, result, "%s", sink->error.text);
	}
}

static void count(struct sink *sink, const struct timed_frame *timed)
{
	sink->progress.events += timed->frame.events;
	sink->progress.lost += timed->frame.lost;
	sink->progress.bytes += timed->frame.size;
	sink->progress.slice_count = timed->frame.slice_no;
	sink->progress.to_ns = timed->to_ns;
}

static void write_frame(struct sink *sink, struct timed_frame *timed)
{
	if (!sink->failure)
		fail_on(sink, writer_append(sink->writer, &timed->frame, &sink->error));
	pthread_mutex_lock(&sink->lock);
	sink->backlog -= timed->frame.size;
	if (!sink->failure)
		count(sink, timed);
	pthread_mutex_unlock(&sink->lock);
	free(timed->frame.data);
	if (sink->failure)
		return;
	sink->written_ns = timed->to_ns;
	if (sink->written_ns >= sink->meta_ns + META_PERIOD_NS)
		fail_on(sink, write_meta(sink, false));
	check_free_space(sink);
}

static void *run(void *context)
{
	struct sink *sink = context;
	int r = open_as_owner(sink, sink->dir_fd, sink->info, &sink->writer, &sink->error);

	pthread_setname_np(pthread_self(), "tracerd-write");
	pthread_mutex_lock(&sink->lock);
	sink->failure = r;
	sink->opened = true;
	pthread_cond_broadcast(&sink->changed);
	while (r == 0 && (!sink->closing || sink->queue.count)) {
		frame_list frames = TAKE(sink->queue, (frame_list){});

		if (frames.count == 0) {
			pthread_cond_wait(&sink->changed, &sink->lock);
			continue;
		}
		pthread_mutex_unlock(&sink->lock);
		VEC_FOREACH(frame, &frames)
			write_frame(sink, frame);
		vec_free(&frames);
		pthread_mutex_lock(&sink->lock);
	}
	pthread_mutex_unlock(&sink->lock);
	if (r == 0)
		fail_on(sink, write_meta(sink, true));
	return NULL;
}

static int start_writing(struct sink *sink, struct error *error)
{
	sink->dir_fd = fcntl(sink->config.dir_fd, F_DUPFD_CLOEXEC, 3);
	int r = sink->dir_fd < 0 ? errno : pthread_create(&sink->thread, NULL, run, sink);

	if (r != 0)
		return error_set(error, r, "cannot start to write: %m");
	sink->has_thread = true;
	pthread_mutex_lock(&sink->lock);
	while (!sink->opened)
		pthread_cond_wait(&sink->changed, &sink->lock);
	pthread_mutex_unlock(&sink->lock);
	return sink->failure ? error_set(error, sink->failure, "%s", sink->error.text) : 0;
}

int sink_open(const struct capture_config *config, const struct trace_info *info, struct news *news,
	      struct sink **result, struct error *error)
{
	struct sink *sink = xcalloc(1, sizeof(*sink));

	*sink = (struct sink){*config, info, news, {config->settings->ring_ns}, .dir_fd = -1};
	int r = sink->history.span_ns ? 0 : start_writing(sink, error);

	if (r < 0) {
		sink_free(sink);
		return r;
	}
	*result = sink;
	return 0;
}

void sink_add(struct sink *sink, struct timed_frame frame)
{
	pthread_mutex_lock(&sink->lock);
	if (sink->history.span_ns) {
		count(sink, &frame);
		history_add(&sink->history, frame);
		sink->progress.bytes = sink->history.bytes;
	} else {
		vec_push(&sink->queue, frame);
		sink->backlog += frame.frame.size;
		pthread_cond_broadcast(&sink->changed);
	}
	pthread_mutex_unlock(&sink->lock);
}

size_t sink_backlog(struct sink *sink)
{
	pthread_mutex_lock(&sink->lock);
	/* While a snapshot is being written, no history is dropped. */
	size_t backlog =
		sink->history.span_ns ? MAX(sink->history.bytes, HISTORY_MAX_BYTES) - HISTORY_MAX_BYTES : sink->backlog;

	pthread_mutex_unlock(&sink->lock);
	return backlog;
}

struct snapshot {
	struct sink *sink;
	int dir_fd;
	struct trace_info info;
	struct trace_progress progress;
	struct error *error;
	int result;
};

static void *write_snapshot(void *context)
{
	struct snapshot *job = context;
	_cleanup_(writer_freep) struct writer *writer = NULL;

	job->result = open_as_owner(job->sink, job->dir_fd, &job->info, &writer, job->error);
	job->result = job->result ?: history_save(&job->sink->history, writer, &job->progress, job->error);
	job->result = job->result ?: writer_update(writer, &job->progress, job->error);
	return NULL;
}

int sink_snapshot(struct sink *sink, int dir_fd, const char *name, uint32_t cost_ppm, struct error *error)
{
	struct snapshot job = {sink, dir_fd, *sink->info, {.complete = true, .cost_ppm = cost_ppm}, error};
	pthread_t thread;

	job.info.id = trace_id_random();
	snprintf(job.info.name, sizeof(job.info.name), "%s", name);
	news_take_condition(sink->news, &job.progress);
	/* A thread that has become the owner can never be anyone else. */
	int r = pthread_create(&thread, NULL, write_snapshot, &job);

	if (r != 0)
		return error_set(error, r, "cannot start to write the snapshot: %m");
	pthread_join(thread, NULL);
	return job.result;
}

void sink_close(struct sink *sink, uint32_t cost_ppm)
{
	pthread_mutex_lock(&sink->lock);
	sink->closing = true;
	sink->progress.cost_ppm = cost_ppm;
	pthread_cond_broadcast(&sink->changed);
	pthread_mutex_unlock(&sink->lock);
	if (TAKE(sink->has_thread, false))
		pthread_join(sink->thread, NULL);
}

void sink_progress(struct sink *sink, struct trace_progress *progress)
{
	pthread_mutex_lock(&sink->lock);
	*progress = sink->progress;
	progress->complete = news_ending(sink->news, progress) == 0 && sink->closing;
	pthread_mutex_unlock(&sink->lock);
}

void sink_free(struct sink *sink)
{
	if (!sink)
		return;
	sink_close(sink, 0);
	history_free(&sink->history);
	writer_free(sink->writer);
	closep(&sink->dir_fd);
	free(sink);
}
