#include "lib/base/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/base.h"

static DIR *open_listing(int dir_fd, const char *name)
{
	_close_ int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (dir)
		(void)TAKE_FD(fd);
	return dir;
}

static const char *next_name(DIR *dir)
{
	for (const struct dirent *file; (file = readdir(dir));)
		if (!streq(file->d_name, ".") && !streq(file->d_name, ".."))
			return file->d_name;
	return NULL;
}

int directory_check_empty(int dir_fd)
{
	DIR *dir = open_listing(dir_fd, ".");

	if (!dir)
		return -errno;
	int r = next_name(dir) ? -ENOTEMPTY : 0;

	closedir(dir);
	return r;
}

void directory_clear(int dir_fd, const char *name)
{
	DIR *dir = open_listing(dir_fd, name);

	if (!dir)
		return;
	for (const char *file; (file = next_name(dir));)
		if (unlinkat(dirfd(dir), file, 0) < 0) {
			directory_clear(dirfd(dir), file);
			unlinkat(dirfd(dir), file, AT_REMOVEDIR);
		}
	closedir(dir);
}
