#include "cli/top/feed.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/client/output.h"
#include "cli/launch/connect.h"
#include "lib/base/directory.h"
#include "lib/trace/writer.h"

char *recent_path(const struct recent *recent)
{
	return xasprintf("/proc/self/fd/%d", recent->fd);
}

static int write_slices(const struct recent *recent, struct writer *writer, struct error *error)
{
	off_t offset = 0;

	for (size_t i = 0; i < recent->reply->n_slices; i++) {
		const Control__Slice *slice = recent->reply->slices[i];
		_free_ uint8_t *data = xcalloc(1, slice->bytes);

		if (pread(recent->fd, data, slice->bytes, offset) != (ssize_t)slice->bytes)
			return error_set(error, EIO, "tracerd has handed over less than it said");
		offset += (off_t)slice->bytes;
		int r = writer_append(writer,
				      &(struct frame){.data = data,
						      .size = slice->bytes,
						      .slice_no = slice->number,
						      .ends_slice = true,
						      .events = slice->events,
						      .lost = slice->lost},
				      error);

		if (r < 0)
			return r;
	}
	return 0;
}

/* Under sudo the directory has become the caller's, and so must its files. */
static int give_to_owner(const struct recent *recent, int dir_fd, struct error *error)
{
	struct stat directory;

	if (geteuid() != 0 || fstat(dir_fd, &directory) < 0 || directory.st_uid == 0)
		return 0;
	int r = fchownat(dir_fd, META_NAME, directory.st_uid, directory.st_gid, AT_SYMLINK_NOFOLLOW);

	for (size_t i = 0; r == 0 && i < recent->reply->n_slices; i++)
		r = fchownat(dir_fd, slice_name(recent->reply->slices[i]->number).text, directory.st_uid,
			     directory.st_gid, AT_SYMLINK_NOFOLLOW);
	return r < 0 ? error_set(error, errno, "cannot give the files to user %u: %m", directory.st_uid) : 0;
}

static int write_capture(const struct recent *recent, int dir_fd, struct error *error)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	_cleanup_(writer_freep) struct writer *writer = NULL;
	_free_ char *path = recent_path(recent);
	int r = reader_open(path, &reader, error);

	if (r < 0)
		return r;
	while (reader_next(reader))
		continue;
	const struct trace_summary *summary = reader_summary(reader);
	struct trace_info info = summary->info;
	struct trace_progress progress = {.complete = true,
					  .from_ns = summary->from_ns,
					  .to_ns = summary->to_ns,
					  .cost_ppm = recent->reply->captures[0]->cost_ppm,
					  .end_reason = "saved from tracectl top"};

	info.id = trace_id_random();
	r = writer_open(dir_fd, 0600, &info, &writer, error);
	if (r < 0)
		return r;
	r = write_slices(recent, writer, error);
	if (r < 0)
		return r;
	r = writer_update(writer, &progress, error);
	return r < 0 ? r : give_to_owner(recent, dir_fd, error);
}

int recent_save(const struct recent *recent, const char *path, struct error *error)
{
	_cleanup_(output_close) struct output_directory output = {0};
	_close_ int dir_fd = output_open(path, &output, error);

	if (dir_fd < 0)
		return dir_fd;
	int r = write_capture(recent, dir_fd, error);

	if (r < 0)
		directory_clear(dir_fd, ".");
	return r;
}

void recent_free(struct recent *recent)
{
	closep(&recent->fd);
	message_free(TAKE_PTR(recent->reply));
}

int feed_start(struct feed *feed, const struct global_options *global, struct error *error)
{
	_message_ Control__Reply *reply = NULL;
	int r = plan_open(&feed->plan, error);

	if (r < 0)
		return r;
	_close_ int fd = connect_or_spawn(global, error);

	if (fd < 0)
		return fd;
	r = plan_start(&feed->plan, fd, &reply, error);
	if (r < 0)
		return r;
	feed->control_fd = TAKE_FD(fd);
	feed->target = xstrdup(reply->captures[0]->target);
	return 0;
}

int feed_ask(struct feed *feed, struct error *error)
{
	Control__Request request = CONTROL__REQUEST__INIT;
	struct fd_list fds = {0};

	if (feed->asked_fd >= 0)
		return 0;
	feed->asked_fd = memfd_create("tracectl-top", MFD_CLOEXEC);
	if (feed->asked_fd < 0)
		return error_set(error, errno, "cannot make a file in memory for the capture: %m");
	request.verb = CONTROL__VERB__VERB_HISTORY;
	fd_list_add(&fds, CONTROL__FD_ROLE__FD_HISTORY, feed->asked_fd);
	int r = control_send(feed->control_fd, &request, &fds, error);

	/* Why the daemon has hung up is still to be read. */
	return r == -EPIPE ? 0 : r;
}

int feed_hear(struct feed *feed, struct recent *recent, struct error *error)
{
	_message_ Control__Reply *reply = NULL;
	int r = control_receive(feed->control_fd, &reply, error);

	feed->is_over = r < 0 || !reply->more;
	if (r < 0)
		return r;
	if (reply->n_captures == 0)
		return error_set(error, EBADMSG, "tracerd's answer names no capture");
	if (feed->is_over) {
		const Control__Capture *capture = reply->captures[0];

		error_format(&feed->ending, 0, "%s", capture->end_reason);
		if (capture->state != CONTROL__STATE__STATE_COMPLETE)
			return error_set(error, EIO, "the capture has failed: %s", capture->end_reason);
	}
	if (reply->n_slices == 0 || feed->asked_fd < 0)
		return 0;
	recent_free(recent);
	*recent = (struct recent){.fd = TAKE_FD(feed->asked_fd), .reply = TAKE_PTR(reply)};
	return 1;
}

void feed_close(struct feed *feed)
{
	if (feed->control_fd >= 0 && !feed->is_over &&
	    control_finish(feed->control_fd, "tracectl top has ended", NULL) == 0) {
		_cleanup_(recent_free) struct recent unwanted = RECENT_NONE;

		while (!feed->is_over)
			feed_hear(feed, &unwanted, NULL);
	}
	closep(&feed->control_fd);
	closep(&feed->asked_fd);
	free(feed->target);
	plan_close(&feed->plan);
}
