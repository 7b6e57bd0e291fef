#include "daemon/worker/stream/spooler.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "lib/text/units.h"

#define META_PERIOD_NS NS_PER_SEC

struct spooler {
	struct capture_config config;
	const struct trace_info *info;
	struct notifier *notifier;
	struct history history;
	struct writer *writer;
	int dir_fd;
	pthread_t thread;
	bool has_thread;
	uint64_t written_ns, meta_ns;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	compressed_frame_list queue;
	size_t backlog;
	struct trace_progress progress;
	bool opened, closing;
	int failure;
	struct error error;
};

static int open_as_owner(const struct spooler *spooler, int dir_fd, const struct trace_info *info,
			 struct writer **writer, struct error *error)
{
	int r = spooler->config.become_owner(spooler->config.owner_context);

	if (r < 0)
		return error_set(error, r, "cannot take on the identity of the capture's owner: %m");
	return writer_open(dir_fd, spooler->config.file_mode, info, writer, error);
}

static void check_free_space(struct spooler *spooler)
{
	uint64_t floor_bytes = spooler->config.free_space_floor_bytes;
	struct statvfs disk;

	if (floor_bytes && fstatvfs(spooler->dir_fd, &disk) == 0 && disk.f_blocks &&
	    (uint64_t)disk.f_bavail * disk.f_frsize < floor_bytes)
		notifier_end(spooler->notifier, 0, "the disk's free space fell below the floor of %s",
			     format_size(floor_bytes).text);
}

static int write_meta(struct spooler *spooler, bool last)
{
	struct trace_progress progress = {.to_ns = spooler->written_ns};

	if (last) {
		progress.complete = notifier_ending(spooler->notifier, &progress) == 0;
		progress.cost_ppm = spooler->progress.cost_ppm;
	}
	spooler->meta_ns = spooler->written_ns;
	return writer_update(spooler->writer, &progress, &spooler->error);
}

static void fail_on(struct spooler *spooler, int result)
{
	if (result < 0 && !spooler->failure) {
		spooler->failure = result;
		notifier_end(spooler->notifier, result, "%s", spooler->error.text);
	}
}

static void count(struct spooler *spooler, const struct compressed_frame *timed)
{
	spooler->progress.events += timed->frame.events;
	spooler->progress.lost += timed->frame.lost;
	spooler->progress.bytes += timed->frame.size;
	spooler->progress.slice_count = timed->frame.slice_no;
	spooler->progress.to_ns = timed->to_ns;
}

static void write_frame(struct spooler *spooler, struct compressed_frame *timed)
{
	if (!spooler->failure)
		fail_on(spooler, writer_append(spooler->writer, &timed->frame, &spooler->error));
	pthread_mutex_lock(&spooler->lock);
	spooler->backlog -= timed->frame.size;
	if (!spooler->failure)
		count(spooler, timed);
	pthread_mutex_unlock(&spooler->lock);
	free(timed->frame.data);
	if (spooler->failure)
		return;
	spooler->written_ns = timed->to_ns;
	if (spooler->written_ns >= spooler->meta_ns + META_PERIOD_NS)
		fail_on(spooler, write_meta(spooler, false));
	check_free_space(spooler);
}

static void *run(void *context)
{
	struct spooler *spooler = context;
	int r = open_as_owner(spooler, spooler->dir_fd, spooler->info, &spooler->writer, &spooler->error);

	pthread_setname_np(pthread_self(), "tracerd-write");
	pthread_mutex_lock(&spooler->lock);
	spooler->failure = r;
	spooler->opened = true;
	pthread_cond_broadcast(&spooler->changed);
	while (r == 0 && (!spooler->closing || spooler->queue.count)) {
		compressed_frame_list frames = TAKE(spooler->queue, (compressed_frame_list){});

		if (frames.count == 0) {
			pthread_cond_wait(&spooler->changed, &spooler->lock);
			continue;
		}
		pthread_mutex_unlock(&spooler->lock);
		VEC_FOREACH(frame, &frames)
			write_frame(spooler, frame);
		vec_free(&frames);
		pthread_mutex_lock(&spooler->lock);
	}
	pthread_mutex_unlock(&spooler->lock);
	if (r == 0)
		fail_on(spooler, write_meta(spooler, true));
	return NULL;
}

static int start_writing(struct spooler *spooler, struct error *error)
{
	spooler->dir_fd = fcntl(spooler->config.dir_fd, F_DUPFD_CLOEXEC, 3);
	int r = spooler->dir_fd < 0 ? errno : pthread_create(&spooler->thread, NULL, run, spooler);

	if (r != 0)
		return error_set(error, r, "cannot start to write: %m");
	spooler->has_thread = true;
	pthread_mutex_lock(&spooler->lock);
	while (!spooler->opened)
		pthread_cond_wait(&spooler->changed, &spooler->lock);
	pthread_mutex_unlock(&spooler->lock);
	return spooler->failure ? error_set(error, spooler->failure, "%s", spooler->error.text) : 0;
}

int spooler_open(const struct capture_config *config, const struct trace_info *info, struct notifier *notifier,
		 struct spooler **result, struct error *error)
{
	struct spooler *spooler = xcalloc(1, sizeof(*spooler));

	*spooler = (struct spooler){
		.config = *config,
		.info = info,
		.notifier = notifier,
		.history.span_ns = config->settings->ring_ns,
		.dir_fd = -1,
	};
	int r = spooler->history.span_ns ? 0 : start_writing(spooler, error);

	if (r < 0) {
		spooler_free(spooler);
		return r;
	}
	*result = spooler;
	return 0;
}

void spooler_add(struct spooler *spooler, struct compressed_frame frame)
{
	pthread_mutex_lock(&spooler->lock);
	if (spooler->history.span_ns) {
		count(spooler, &frame);
		history_add(&spooler->history, frame);
		spooler->progress.bytes = spooler->history.bytes;
	} else {
		vec_push(&spooler->queue, frame);
		spooler->backlog += frame.frame.size;
		pthread_cond_broadcast(&spooler->changed);
	}
	pthread_mutex_unlock(&spooler->lock);
}

size_t spooler_backlog(struct spooler *spooler)
{
	pthread_mutex_lock(&spooler->lock);
	/* While a snapshot is being written, no history is dropped. */
	size_t backlog = spooler->history.span_ns ? MAX(spooler->history.bytes, HISTORY_MAX_BYTES) - HISTORY_MAX_BYTES
						  : spooler->backlog;

	pthread_mutex_unlock(&spooler->lock);
	return backlog;
}

struct snapshot {
	struct spooler *spooler;
	int dir_fd;
	struct trace_info info;
	struct trace_progress progress;
	struct writer *writer;
	bool has_frames;
	struct error *error;
	int result;
};

static int save_frame(void *context, const struct compressed_frame *timed)
{
	struct snapshot *job = context;

	if (!job->has_frames)
		job->progress.from_ns = timed->from_ns;
	job->has_frames = true;
	job->progress.to_ns = timed->to_ns;
	return writer_append(job->writer, &timed->frame, job->error);
}

static void *write_snapshot(void *context)
{
	struct snapshot *job = context;

	job->result = open_as_owner(job->spooler, job->dir_fd, &job->info, &job->writer, job->error);
	if (job->result == 0)
		job->result = history_read(&job->spooler->history, save_frame, job);
	if (job->result == 0)
		job->result = writer_update(job->writer, &job->progress, job->error);
	writer_free(job->writer);
	return NULL;
}

int spooler_snapshot(struct spooler *spooler, int dir_fd, const char *name, uint32_t cost_ppm, struct error *error)
{
	struct snapshot job = {
		.spooler = spooler,
		.dir_fd = dir_fd,
		.info = *spooler->info,
		.progress = {.complete = true, .cost_ppm = cost_ppm},
		.error = error,
	};
	pthread_t thread;

	job.info.id = trace_id_random();
	snprintf(job.info.name, sizeof(job.info.name), "%s", name);
	notifier_take_condition(spooler->notifier, &job.progress);
	/* A thread that has become the owner can never be anyone else. */
	int r = pthread_create(&thread, NULL, write_snapshot, &job);

	if (r != 0)
		return error_set(error, r, "cannot start to write the snapshot: %m");
	pthread_join(thread, NULL);
	return job.result;
}

int spooler_read_history(struct spooler *spooler, history_reader *each, void *context)
{
	return history_read(&spooler->history, each, context);
}

void spooler_close(struct spooler *spooler, uint32_t cost_ppm)
{
	pthread_mutex_lock(&spooler->lock);
	spooler->closing = true;
	spooler->progress.cost_ppm = cost_ppm;
	pthread_cond_broadcast(&spooler->changed);
	pthread_mutex_unlock(&spooler->lock);
	if (spooler->has_thread)
		pthread_join(spooler->thread, NULL);
	spooler->has_thread = false;
}

void spooler_progress(struct spooler *spooler, struct trace_progress *progress)
{
	pthread_mutex_lock(&spooler->lock);
	*progress = spooler->progress;
	progress->complete = notifier_ending(spooler->notifier, progress) == 0 && spooler->closing;
	pthread_mutex_unlock(&spooler->lock);
}

void spooler_free(struct spooler *spooler)
{
	if (!spooler)
		return;
	spooler_close(spooler, 0);
	history_free(&spooler->history);
	writer_free(spooler->writer);
	closep(&spooler->dir_fd);
	free(spooler);
}
