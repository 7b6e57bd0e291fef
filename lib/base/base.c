#include "lib/base/base.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

void closep(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static void *allocated(void *memory)
{
	if (!memory) {
		fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
		abort();
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return allocated(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return allocated(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

char *xstrdup(const char *text)
{
	return allocated(strdup(text));
}

char *xstrndup(const void *text, size_t size)
{
	return allocated(strndup(size ? text : "", size));
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return allocated(text);
}

uint64_t clock_ns(int clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, (const char *)data + done, size - done);

		if (written < 0 && errno != EINTR)
			return -errno;
		done += MAX(written, 0);
	}
	return 0;
}

int read_file_at(int dir_fd, const char *path, size_t limit, char **text, size_t *size)
{
	_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	_free_ char *data = NULL;
	size_t used = 0, room = 0;

	if (fd < 0)
		return -errno;
	for (;;) {
		if (used == room) {
			room = MAX(2 * room, 4 * KIB);
			data = xreallocarray(data, room + 1, 1);
		}
		ssize_t got = read(fd, data + used, room - used);

		if (got == 0)
			break;
		if (got < 0 && errno != EINTR)
			return -errno;
		used += MAX(got, 0);
		if (used > limit)
			return -EFBIG;
	}
	data[used] = '\0';
	*text = TAKE_PTR(data);
	if (size)
		*size = used;
	return 0;
}

bool file_contains(const char *path, const char *word)
{
	_free_ char *text = NULL;

	read_file_at(AT_FDCWD, path, 64 * KIB, &text, NULL);
	return text && strstr(text, word);
}
