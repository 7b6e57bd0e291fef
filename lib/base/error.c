#include "lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>

int error_format(struct error *error, int code, const char *format, ...)
{
	struct error made; /* the arguments may include the old text */
	va_list args;

	if (error) {
		errno = abs(code);
		va_start(args, format);
		vsnprintf(made.text, sizeof(made.text), format, args);
		va_end(args);
		*error = made;
	}
	return -abs(code);
}
