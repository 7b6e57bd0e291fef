/* What every file needs: cleanup attributes, allocation, small arithmetic, the one time unit (nanoseconds). */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
/* -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)
#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define _free_ _cleanup_(freep)
#define _close_ _cleanup_(closep)

/* Defines destructor##p, for `_cleanup_(thing_freep) struct thing *thing`. The destructor accepts NULL. */
#define DEFINE_CLEANUP(type, destructor)                          \
	static inline void destructor##p(__typeof__(type) *where) \
	{                                                         \
		destructor(*where);                               \
	}

/* Moves a value out of a variable that has a cleanup attribute. */
#define TAKE(variable, empty)                          \
	({                                             \
		__typeof__(variable) taken = variable; \
		(variable) = (empty);                  \
		taken;                                 \
	})
#define TAKE_PTR(variable) TAKE(variable, NULL)
#define TAKE_FD(variable) TAKE(variable, -1)

/* Bytes that belong to somebody else. They are not text: no terminator, any values. */
struct bytes {
	const uint8_t *data;
	size_t size;
};

static inline struct bytes bytes_of(const char *text)
{
	return (struct bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline void freep(void *where)
{
	free(*(void **)where);
}

/* Closes *fd unless it is negative and sets it to -1. Keeps errno. */
void closep(int *fd);

/* These abort when memory runs out, so a size that comes from outside is checked against a limit first. */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const void *text, size_t size) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) _printf_(1, 2) __attribute__((returns_nonnull));

/* CLOCK_BOOTTIME, CLOCK_REALTIME and so on. */
uint64_t clock_ns(int clock);

/* Writes all of it, across short writes and signals. Returns 0 or a negative errno. */
int write_all(int fd, const void *data, size_t size);

/* The whole file, with a terminator after it, or -EFBIG past `limit`. `size` may be NULL. The caller frees *text. */
int read_file_at(int dir_fd, const char *path, size_t limit, char **text, size_t *size);
/* For small files such as those of /proc. False if it cannot be read. */
bool file_contains(const char *path, const char *word);
