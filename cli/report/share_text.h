/* The shares of a row, as the lines of its detail and as JSON. */
#pragma once

#include "cli/report/doing.h"

/* "blocked on read of TCP to 127.0.0.1:5432 in query < main, waiting for postgres/840". The caller frees it. */
char *share_root_text(const struct report *report, const struct share *share, uint32_t frames);
/* The root's thread, the keys of doing_write, and `other_end` if the root waits for one that is not traced. */
void share_root_write(const struct report *report, struct json *json, const struct share *share);

/* Each adds a few rows to a table of three columns: the title, the part of `total_ns`, and the text. */
void shares_print_others(const struct report *report, struct table *table, const share_list *shares, uint64_t total_ns,
			 const char *title, const char *wakes_in);
/* What the other ends did, and then the roots of those that were themselves waiting. */
void shares_print_doings(const struct report *report, struct table *table, const share_list *shares, uint64_t total_ns,
			 const char *title);

/* Each writes an array of the longest, with their `wait_ns`. */
void shares_write_others(const struct report *report, struct json *json, const char *key, const share_list *shares);
void shares_write_doings(const struct report *report, struct json *json, const char *key, const share_list *shares);
void shares_write_roots(const struct report *report, struct json *json, const char *key, const share_list *shares);

/* Notes that the report's zone sampled its short waits, if it did. */
void report_note_sampled_waits(struct report *report);
