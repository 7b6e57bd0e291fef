#include "cli/model/locate.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/control/client.h"
#include "lib/trace/writer.h"

#define DEFAULT_STORE STATE_DIR_DEFAULT "/captures"

struct newest {
	char *path;
	uint64_t started_ns;
	int refused; /* the errno of a place that we may not look into */
};

static void newest_offer(struct newest *newest, const char *path, uint64_t started_ns)
{
	if (newest->path && started_ns < newest->started_ns)
		return;
	free(newest->path);
	newest->path = xstrdup(path);
	newest->started_ns = started_ns;
}

/* What is known to be a capture competes even if it cannot be read, by its directory's time: an error about the right
 * capture is better than a report on an older one. So does an import, whose own clock says nothing of when it was made.
 */
static void offer_matches(struct newest *newest, const char *pattern, bool are_captures)
{
	glob_t found = {0};

	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];
		struct trace_progress progress;
		struct trace_info info;
		struct stat status;

		if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
			continue;
		_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		bool readable = fd >= 0 && meta_read(fd, &info, &progress, NULL) == 0;

		if (readable && !info.source[0])
			newest_offer(newest, path, info.realtime_ns + progress.from_ns);
		else if (readable || are_captures)
			newest_offer(newest, path, status.st_mtim.tv_sec * NS_PER_SEC + status.st_mtim.tv_nsec);
	}
	globfree(&found);
}

/* The daemon knows where its store is. Without one, the default store may still hold what it recorded. */
static void offer_store(struct newest *newest, const char *socket, const char *name)
{
	_free_ char *path = NULL;
	uint64_t started_ns = 0;
	int r = control_locate(socket, name, &path, &started_ns, NULL);

	if (r == 0) {
		newest_offer(newest, path, started_ns);
		return;
	}
	if (r == -EACCES || r == -EPERM || (access(DEFAULT_STORE, R_OK | X_OK) < 0 && errno == EACCES))
		newest->refused = EACCES;
	if (!streq(socket, CONTROL_SOCKET_DEFAULT))
		return;

	_free_ char *pattern = xasprintf(DEFAULT_STORE "/%s", name ? name : "*");
	offer_matches(newest, pattern, true);
}

int locate_capture(const char *socket, const char *capture, char **path, struct error *error)
{
	bool last = streq(capture, "last");
	struct newest newest = {0};
	struct stat status;

	if (!last && (stat(capture, &status) == 0 || errno != ENOENT)) {
		*path = xstrdup(capture); /* the reader says what is wrong with it, if anything */
		return 0;
	}
	if (last) {
		offer_matches(&newest, "*.trace", true);
		offer_matches(&newest, "*", false);
	}
	if (last || name_check(capture, NULL) == 0)
		offer_store(&newest, socket, last ? NULL : capture);
	if (newest.path) {
		*path = newest.path;
		return 0;
	}

	const char *store = newest.refused ? "the daemon's store is only for root and the group tracerd"
					   : "the daemon's store has none";
	if (last)
		return error_set(error, ENOENT,
				 "there is no last capture: none is in this directory, and %s; give a capture's "
				 "path, or make one with tracectl record",
				 store);
	if (strchr(capture, '/'))
		return error_set(error, ENOENT, "cannot read %s: %m; give a capture's directory or one of its slices",
				 capture);
	return error_set(
		error, ENOENT,
		"there is no capture \"%s\": no such file is here, and %s; give its path, or see tracectl list",
		capture, newest.refused ? store : "the daemon's store has none of that name");
}
