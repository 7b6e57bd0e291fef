#include "cli/client/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/term/console.h"
#include "lib/base/directory.h"
#include "lib/text/units.h"

static int check_empty(int fd, const char *path, struct error *error)
{
	int r = directory_check_empty(fd);

	if (r == -ENOTEMPTY)
		return error_set(
			error, ENOTEMPTY,
			"%s is not empty, and nothing is overwritten: name a new directory with -o, or remove it",
			path);
	return r < 0 ? error_set(error, r, "cannot read %s: %m; choose another directory with -o", path) : 0;
}

/* The daemon writes for root as the directory's owner. One that is shared, or another user's, stays as it is. */
static void give_to_sudo_caller(int fd)
{
	const char *uid_text = getenv("SUDO_UID"), *gid_text = getenv("SUDO_GID");
	struct stat status;
	uint64_t uid, gid;

	if (geteuid() != 0 || !uid_text || !gid_text || parse_uint(uid_text, 1, UINT32_MAX - 1, &uid, NULL) < 0 ||
	    parse_uint(gid_text, 0, UINT32_MAX - 1, &gid, NULL) < 0)
		return;
	if (fstat(fd, &status) < 0 || status.st_uid != 0 || status.st_mode & S_IWOTH)
		return;
	if (fchown(fd, uid, gid) < 0)
		warning("the capture stays root's, as its directory cannot change owner: %s", strerror(errno));
}

int output_open(const char *path, struct output_directory *output, struct error *error)
{
	bool created = mkdir(path, 0700) == 0;
	_close_ int fd = -1;
	int result;

	if (!created && errno == ENOENT)
		return error_set(
			error, ENOENT,
			"cannot make %s, as its parent does not exist: make that first, or choose another with -o",
			path);
	if (!created && errno != EEXIST)
		return error_set(error, errno, "cannot make %s: %m; choose another directory with -o", path);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (created ? O_NOFOLLOW : 0));
	if (fd < 0 && errno == ENOTDIR)
		return error_set(error, ENOTDIR, "%s is a file, and a capture is a directory: name a new one with -o",
				 path);
	if (fd < 0)
		return error_set(error, errno, "cannot open %s: %m; choose another directory with -o", path);
	*output = (struct output_directory){.path = realpath(path, NULL) ?: xstrdup(path), .created = created};
	result = check_empty(fd, path, error);
	if (result < 0)
		return result;
	give_to_sudo_caller(fd);
	return TAKE_FD(fd);
}

void output_close(struct output_directory *output)
{
	if (output->created)
		rmdir(output->path);
	free(output->path);
	*output = (struct output_directory){0};
}
