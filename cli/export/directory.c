#include "cli/export/directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

void directory_make(struct directory *directory, const char *name)
{
	if (!directory->failure && mkdirat(directory->fd, name, 0777) < 0)
		directory->failure = -errno;
}

void directory_append(struct directory *directory, const char *name, struct out *content)
{
	size_t size = TAKE(content->used, 0);

	if (directory->failure)
		return;
	int fd = openat(directory->fd, name, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);

	directory->failure = fd < 0 ? -errno : write_all(fd, content->data, size);
	if (fd >= 0 && close(fd) < 0 && !directory->failure)
		directory->failure = -errno;
}

int directory_result(const struct directory *directory, struct error *error)
{
	if (!directory->failure)
		return 0;
	return error_set(error, directory->failure, "cannot write into %s: %m; make room, or give -o another place",
			 directory->path);
}
