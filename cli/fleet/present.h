/* What fleet report and fleet diff show alike. Texts are raw, and the caller frees them. */
#pragma once

#include "cli/fleet/query.h"

/* "memcached | 30 captures of 3 hosts | 2026-03-01 02:00 to 2026-03-10 02:00 | 15 min recorded" */
char *view_heading(const struct fleet_view *view);
/* Adds what limits the answer, a sentence each, with `prefix` before it. */
void view_add_notes(const struct fleet_view *view, const char *prefix, word_list *notes);
/* The same facts, with the builds and the counters, into an open object. */
void view_write(const struct fleet_view *view, struct json *json);
/* The mean of a counter; false if no capture has it. */
bool view_counter(const struct fleet_view *view, const char *name, double *mean);

/* The row's value for each nanosecond that the view recorded. */
double row_rate(const struct fleet_view *view, const struct fleet_row *row);
/* A rate in the row's own unit: per second, or for a finding as a share. */
double row_amount(const struct fleet_kind *kind, const struct fleet_row *row, double rate);
/* "410 ms/s", "3.0 MB/s", "12/s" or "40%", without its sign. */
struct range_text row_amount_text(const struct fleet_kind *kind, const struct fleet_row *row, double rate);
/* "stats_lock in get < main" */
char *row_title(const struct fleet_kind *kind, const struct fleet_row *row);
/* The keys that say what the row is, and `open`, into an open object. */
void row_write_names(const struct fleet_kind *kind, const struct fleet_row *row, struct json *json);
void write_time(struct json *json, const char *key, uint64_t seconds);
struct formatted format_time(uint64_t seconds);

/* A table of the captures to open. Rows are numbered from 1, and those that share a capture share a line. */
void print_captures_to_open(const struct fleet_kind *kind, const struct fleet_row *const *rows, size_t count,
			    struct out *out);
/* The end of either answer. */
void print_notes(const word_list *notes, uint64_t hidden_rows, struct out *out);
void write_notes(const word_list *notes, struct json *json);
