/* A program's own events, for tracerd's user zone: `tracectl record --zones user -- PROGRAM`.
 *
 * For C and C++; there is nothing to link. Each call is a USDT probe: a one-byte no-op instruction, and whatever it
 * takes to have the arguments at hand. It is safe in a signal handler, except for tracerd_printf. Texts are cut after
 * 255 bytes. With TRACERD_DISABLE defined, or on anything but x86-64 Linux, the calls leave no trace in the program. */
#ifndef TRACERD_H
#define TRACERD_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum tracerd_element {
	TRACERD_CHAR,
	TRACERD_UCHAR,
	TRACERD_WCHAR,
	TRACERD_INT16,
	TRACERD_UINT16,
	TRACERD_INT32,
	TRACERD_UINT32,
	TRACERD_INT64,
	TRACERD_UINT64,
	TRACERD_FLOAT,
	TRACERD_DOUBLE
};

#define TRACERD_INLINE_ static __inline__ __attribute__((always_inline, no_instrument_function, unused))

#if defined(__x86_64__) && defined(__LP64__) && defined(__linux__) && !defined(TRACERD_DISABLE)

/* The kernel counts here the probes that are attached in this program or library. It finds the place by file offset,
 * so this begins a page: lld maps the page before the data twice. */
extern volatile unsigned short tracerd_semaphore __asm__("tracerd_semaphore") __attribute__((visibility("hidden")));
__asm__(".ifndef tracerd_semaphore\n"
	".pushsection .probes, \"awG\", \"progbits\", tracerd_semaphore, comdat\n"
	".balign 4096\n"
	".weak tracerd_semaphore\n"
	".hidden tracerd_semaphore\n"
	"tracerd_semaphore: .short 0\n"
	".popsection\n"
	".endif");

/* A SystemTap note. "?" lets the linker drop it with the code, where that is a duplicate of an inline function. The
 * clobber makes sure that what the arguments point at has been stored. */
#define TRACERD_PROBE_(name, places, ...)                                                                \
	__asm__ __volatile__("990: nop\n"                                                                \
			     ".pushsection .note.stapsdt, \"?\", \"note\"\n"                             \
			     ".balign 4\n"                                                               \
			     ".long 992f - 991f, 994f - 993f, 3\n"                                       \
			     "991: .asciz \"stapsdt\"\n"                                                 \
			     "992: .balign 4\n"                                                          \
			     "993: .quad 990b, _.stapsdt.base, tracerd_semaphore\n"                      \
			     ".asciz \"tracerd\", \"" name "\", \"" places "\"\n"                        \
			     "994: .balign 4\n"                                                          \
			     ".popsection\n"                                                             \
			     ".ifndef _.stapsdt.base\n"                                                  \
			     ".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n" \
			     ".weak _.stapsdt.base\n"                                                    \
			     ".hidden _.stapsdt.base\n"                                                  \
			     "_.stapsdt.base: .space 1\n"                                                \
			     ".popsection\n"                                                             \
			     ".endif"                                                                    \
			     :                                                                           \
			     : __VA_ARGS__                                                               \
			     : "memory")
#define TRACERD_NUMBER_(value) "er"(value)
#define TRACERD_POINTER_(value) "r"(value)
#define TRACERD_ATTACHED_ __builtin_expect(tracerd_semaphore != 0, 0)

#else

#define TRACERD_PROBE_(name, places, ...) (__VA_ARGS__)
#define TRACERD_NUMBER_(value) (void)(value)
#define TRACERD_POINTER_(value) (void)(value)
#define TRACERD_ATTACHED_ 0

#endif

/* Whether the calls in this program or library are being recorded: for arguments that are costly to work out. */
TRACERD_INLINE_ int tracerd_enabled(void)
{
	return TRACERD_ATTACHED_ != 0;
}

TRACERD_INLINE_ void tracerd_mark(const char *name)
{
	TRACERD_PROBE_("mark", "8@%0", TRACERD_POINTER_(name));
}

/* A span belongs to a thread. tracerd_end ends its latest one of that name. */
TRACERD_INLINE_ void tracerd_begin(const char *name)
{
	TRACERD_PROBE_("begin", "8@%0", TRACERD_POINTER_(name));
}

TRACERD_INLINE_ void tracerd_end(const char *name)
{
	TRACERD_PROBE_("end", "8@%0", TRACERD_POINTER_(name));
}

/* The value that the process's counter of that name has from now on. */
TRACERD_INLINE_ void tracerd_counter(const char *name, int64_t value)
{
	TRACERD_PROBE_("counter", "-8@%0 8@%1", TRACERD_NUMBER_(value), TRACERD_POINTER_(name));
}

TRACERD_INLINE_ void tracerd_message(const char *text)
{
	TRACERD_PROBE_("message", "8@%0", TRACERD_POINTER_(text));
}

/* One word under an id of your choice. */
TRACERD_INLINE_ void tracerd_value(uint32_t id, uint64_t value)
{
	TRACERD_PROBE_("value", "4@%0 8@%1", TRACERD_NUMBER_(id), TRACERD_NUMBER_(value));
}

/* An array of `count` elements, with an id and a flag of your choice. `--level data` records its first 256 bytes. */
TRACERD_INLINE_ void tracerd_data(uint32_t id, uint32_t flag, enum tracerd_element element, const void *array,
				  size_t count)
{
	TRACERD_PROBE_("data", "4@%0 4@%1 4@%2 8@%3 8@%4", TRACERD_NUMBER_(id), TRACERD_NUMBER_(flag),
		       TRACERD_NUMBER_(element), TRACERD_NUMBER_(count), TRACERD_POINTER_(array));
}

/* One byte more than is recorded, so that a longer text is marked as cut. */
#define TRACERD_TEXT_BYTES_ 257

static __inline__ __attribute__((format(printf, 2, 3), no_instrument_function, unused)) const char *
tracerd_format_(char *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, TRACERD_TEXT_BYTES_, format, arguments);
	va_end(arguments);
	return text;
}

/* A message. While no one records, it is a test and a branch, and its arguments are not evaluated. */
#define tracerd_printf(...)                                                           \
	do {                                                                          \
		if (tracerd_enabled()) {                                              \
			char tracerd_text_[TRACERD_TEXT_BYTES_];                      \
			tracerd_message(tracerd_format_(tracerd_text_, __VA_ARGS__)); \
		}                                                                     \
	} while (0)

#endif
