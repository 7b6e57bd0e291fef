#include "daemon/worker/destination.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "daemon/capture_directory.h"
#include "daemon/privileges.h"
#include "lib/text/units.h"

#define NAME_TRIES 1000

uint64_t destination_floor_bytes(const struct destination *destination)
{
	struct statvfs system;

	if (fstatvfs(destination->fd, &system) < 0)
		return 0;
	return MIN(destination->orders->free_space_floor_bytes, (uint64_t)system.f_blocks * system.f_frsize / 20);
}

static int try_writing(void *fd)
{
	return faccessat(*(int *)fd, ".", W_OK | X_OK, AT_EACCESS) < 0 ? -errno : 0;
}

int destination_check(const struct destination *destination, struct error *error)
{
	uint64_t floor_bytes = destination_floor_bytes(destination);
	int fd = destination->fd, result = identity_run(destination->orders->owner, try_writing, &fd);
	struct statvfs system;

	if (result < 0)
		return error_set(error, result, "user %u cannot write in %s: %m; choose another directory with -o",
				 destination->orders->owner->uid, destination->path);
	if (fstatvfs(fd, &system) == 0 && (uint64_t)system.f_bavail * system.f_frsize < floor_bytes)
		return error_set(error, ENOSPC,
				 "the disk of %s has %s free, which is under the floor of %s: make room, or write "
				 "elsewhere with -o",
				 destination->path, format_size((uint64_t)system.f_bavail * system.f_frsize).text,
				 format_size(floor_bytes).text);
	return 0;
}

struct attempt {
	const struct destination *destination;
	const char *recorder;
	struct snapshot_series *series;
	bool directly;
	char *name;
	int dir_fd;
	Control__Capture *snapshot;
};

static void choose_name(struct attempt *attempt)
{
	struct snapshot_series *series = attempt->series;
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	_free_ char *name = name_with_time(attempt->recorder, now_ns);

	series->in_that_second = now_ns / NS_PER_SEC == series->last_second ? series->in_that_second + 1 : 1;
	series->last_second = now_ns / NS_PER_SEC;
	free(attempt->name);
	attempt->name = series->in_that_second > 1 ? xasprintf("%s-%u", name, series->in_that_second) : TAKE_PTR(name);
}

static int open_directory(void *context)
{
	struct attempt *attempt = context;
	const struct destination *destination = attempt->destination;
	mode_t mode = directory_mode(destination->orders->owner->file_mode);

	choose_name(attempt);
	for (int tries = 0; !attempt->directly && mkdirat(destination->fd, attempt->name, mode) < 0; tries++) {
		if (errno != EEXIST || tries == NAME_TRIES)
			return -errno;
		choose_name(attempt);
	}
	attempt->dir_fd = openat(destination->fd, attempt->directly ? "." : attempt->name,
				 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return attempt->dir_fd < 0 ? -errno : 0;
}

static int remove_if_empty(void *context)
{
	const struct attempt *attempt = context;

	return attempt->directly ? 0 : unlinkat(attempt->destination->fd, attempt->name, AT_REMOVEDIR);
}

static int describe(void *context)
{
	struct attempt *attempt = context;

	attempt->snapshot = capture_describe(attempt->dir_fd, attempt->name);
	return attempt->snapshot ? 0 : -EIO;
}

static void attempt_free(struct attempt *attempt)
{
	free(attempt->name);
	closep(&attempt->dir_fd);
}

int snapshot_take(struct capture *capture, const char *recorder, struct snapshot_series *series,
		  const struct destination *destination, bool directly, Control__Capture **snapshot,
		  struct error *error)
{
	_cleanup_(attempt_free) struct attempt attempt = {
		.destination = destination, .recorder = recorder, .series = series, .directly = directly, .dir_fd = -1};
	const Control__Identity *owner = destination->orders->owner;
	_free_ char *path = NULL;
	int result = destination_check(destination, error);

	if (result < 0)
		return result;
	result = identity_run(owner, open_directory, &attempt);
	if (result < 0)
		return error_set(error, result, "cannot make a directory for the snapshot in %s: %m",
				 destination->path);
	result = capture_snapshot(capture, attempt.dir_fd, attempt.name, error);
	if (result < 0) {
		identity_run(owner, remove_if_empty, &attempt);
		return result;
	}
	path = directly ? xstrdup(destination->path) : xasprintf("%s/%s", destination->path, attempt.name);
	if (identity_run(owner, describe, &attempt) < 0)
		return error_set(error, EIO, "the snapshot in %s cannot be read back", path);
	message_set_text(&attempt.snapshot->path, path);
	attempt.snapshot->in_store = destination->orders->in_store;
	series->count++;
	*snapshot = attempt.snapshot;
	return 0;
}
