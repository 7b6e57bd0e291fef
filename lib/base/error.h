/* A failure in words, carried up to the one place that prints it or sends it to a client. */
#pragma once

#include "lib/base/vec.h"

/* One line that names the thing, the cause and the way out. */
struct error {
	char text[768];
};

typedef VEC(struct error) error_list;

/* Fills `error`, which may be NULL, and returns -abs(code). %m stands for `code`. */
int error_format(struct error *error, int code, const char *format, ...) _printf_(3, 4);

/* error_format, in a shape from which compilers can tell that the result is negative. */
#define error_set(error, code, ...) error_negative(error_format(error, code, __VA_ARGS__))

static inline int error_negative(int code)
{
	return code < 0 ? code : -EINVAL;
}
