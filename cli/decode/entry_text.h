/* An entry's arguments and strings, named and formatted as the event table says: for dump and the csv export. */
#pragma once

#include "lib/text/json.h"
#include "lib/trace/entry.h"

/* `size=64 result=0x1000`, `openat(AT_FDCWD, "a", O_RDONLY)` or `openat = 3`, escaped. It may be nothing. */
void entry_print_args(struct out *out, const struct entry *entry);
/* An object with a key for each argument and string that the entry has. */
void entry_write_args(struct json *json, const char *key, const struct entry *entry);
/* The names of the ENTRY_ flags, with this between them. */
void entry_print_flags(struct out *out, uint32_t flags, const char *separator);
