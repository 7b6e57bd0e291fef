/* What libbpf and the verifier say while programs are loaded, and the cause of a failure in one line. */
#pragma once

#include "lib/base/error.h"

/* Collects libbpf's warnings on this thread from now on. With TRACERD_DEBUG set, all that it says is printed too. */
void load_log_begin(void);
/* The caller frees it. */
char *load_log_take(void);
/* Says why the program failed with that negative errno. Returns whether it is a bug in tracerd. */
bool load_log_explain(const char *log, const char *program, int code, struct error *why);
/* What the verifier has said of a program, framed for load_log_explain. The caller frees it. */
char *load_log_of_verifier(const char *program, const char *said);
