/* Durations, sizes, counts and percentages, as people write and read them. */
#pragma once

#include "lib/base/error.h"

/* Returned by value, so that printf("%s", format_size(bytes).text) needs no buffer. The text of a temporary lasts only
 * to the end of the statement. */
struct formatted {
	char text[32];
};

/* "410 us", "1.7 ms", "58 s", "12 min", "2.5 h", "7.0 d" */
struct formatted format_duration(uint64_t ns);
/* "512 B", "900 KB", "2.9 MB", in powers of 1000 */
struct formatted format_size(uint64_t bytes);
/* "68,000" */
struct formatted format_count(uint64_t count);
/* "88%", "1.1%", "<0.1%" for 0.88, 0.011, 0.0001. Only the whole is "100%", and only nothing "0%". */
struct formatted format_percent(double share);

/* An estimated slowdown: "about 4.5%", or above 500%, where it tends to be too low, "870% or more". */
struct formatted format_cost(uint32_t ppm);

/* Without rounding, so that parsing gives the value back: "90s", "7d"; "2GB", "64MiB"; "0.25%" */
struct formatted format_duration_exact(uint64_t ns);
struct formatted format_size_exact(uint64_t bytes);
struct formatted format_percent_exact(uint32_t ppm);

/* Each returns 0, or -EINVAL or -ERANGE with an error that quotes the text. The caller adds which setting it was.
 * -ENOTUNIQ is for text that people mean in two ways: "1M" for a duration, "2Gb", "0.05" for a percentage. */

/* "5s", "1.5 ms", "7d", "1m30s", "2 hours". Only 0 needs no unit. */
int parse_duration(const char *text, uint64_t *ns, struct error *error);
/* "4096"; "2G" and "2GiB" in powers of 1024; "2 GB" in powers of 1000 */
int parse_size(const char *text, uint64_t *bytes, struct error *error);
/* The same for an amount of disk, where a small bare number is more likely to mean megabytes than bytes. */
int parse_disk_size(const char *text, uint64_t *bytes, struct error *error);
/* "5", "5%", "0.5 %", in millionths. It may be over 100%. */
int parse_percent(const char *text, uint32_t *ppm, struct error *error);
/* A whole decimal number from `min` to `max`. */
int parse_uint(const char *text, uint64_t min, uint64_t max, uint64_t *value, struct error *error);
