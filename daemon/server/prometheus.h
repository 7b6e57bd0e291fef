/* Prometheus's text format, in a file for node_exporter's textfile collector. */
#pragma once

#include "lib/text/out.h"

/* Begins a metric, all of whose samples must follow. It is a counter if its name ends in _total, and else a gauge. */
void prometheus_describe(struct out *out, const char *name, const char *help);
/* `labels` are names and values in turn, up to a NULL. A value may be any bytes. */
void prometheus_sample(struct out *out, const char *name, const char *const *labels, double value);
/* Replaces the file atomically, as the owner of its directory. Anybody may read it. */
int prometheus_write(const char *path, const struct out *out);
