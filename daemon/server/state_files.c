#include "daemon/server/state_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/checksum.h"

#define TEMPORARY_NAME ".new"

int make_directories(const char *path)
{
	_free_ char *copy = xasprintf("%s/", path);

	for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(copy, 0755) < 0 && errno != EEXIST)
			return -errno;
		*slash = '/';
	}
	return 0;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

int directory_names(int dir_fd, string_list *names)
{
	_free_ struct dirent **entries = NULL;
	int count = scandirat(dir_fd, ".", &entries, is_visible, alphasort);

	if (count < 0)
		return -errno;
	for (int i = 0; i < count; i++) {
		vec_push(names, xstrdup(entries[i]->d_name));
		free(entries[i]);
	}
	return 0;
}

int message_save(int dir_fd, const char *name, const ProtobufCMessage *message, bool durable)
{
	size_t size;
	_free_ uint8_t *data = checksum_pack(message, &size);
	_close_ int fd = openat(dir_fd, TEMPORARY_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	int result = fd < 0 ? -errno : write_all(fd, data, size);

	if (result < 0)
		return result;
	if ((durable && fsync(fd) < 0) || renameat(dir_fd, TEMPORARY_NAME, dir_fd, name) < 0 ||
	    (durable && fsync(dir_fd) < 0))
		return -errno;
	return 0;
}

void *message_load(int dir_fd, const char *name, const ProtobufCMessageDescriptor *descriptor)
{
	_free_ char *data = NULL;
	size_t size;

	if (read_file_at(dir_fd, name, CONTROL_REPLY_LIMIT, &data, &size) < 0)
		return NULL;
	return checksum_unpack(descriptor, (struct bytes){(uint8_t *)data, size});
}
