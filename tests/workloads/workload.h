/* A workload's side of a live test, for C and C++. Nothing here allocates or locks, so it adds no event but its
 * own read or write. */
#pragma once

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function as a frame of its own, under its own name. Follow its last call with KEEP(0), or that is a jump. */
#ifdef __clang__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE __attribute__((noipa))
#endif
/* Makes the compiler believe that the value is used, so that malloc and free stay. */
#define KEEP(value) __asm__ volatile("" : : "g"(value) : "memory")

/* Prints a line in one write. Lines of the form KEY=VALUE are what truth() reads. */
__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...)
{
	char line[1024];
	va_list arguments;
	int size;

	va_start(arguments, format);
	size = vsnprintf(line, sizeof(line) - 1, format, arguments);
	va_end(arguments);
	if (size < 0 || size >= (int)sizeof(line) - 1)
		abort();
	line[size++] = '\n';
	if (write(STDOUT_FILENO, line, size) != size)
		_exit(1);
}

/* Prints the word, then waits for workload_go() or the end of the input. */
static inline void workload_pause(const char *word)
{
	char byte;

	say("%s", word);
	while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
		continue;
}

/* Where a test attaches. */
static inline void workload_ready(void)
{
	workload_pause("ready");
}

/* Argument number `at` as a number, or `otherwise` if there is none. */
static inline long workload_number(int argc, char **argv, int at, long otherwise)
{
	return at < argc ? strtol(argv[at], NULL, 0) : otherwise;
}

static inline int workload_tid(void)
{
	return (int)syscall(SYS_gettid);
}

/* On the capture's clock. */
static inline uint64_t workload_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
