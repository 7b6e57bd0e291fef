/* The actions of `tracectl fleet`. Each is called as a verb is. */
#pragma once

#include "cli/fleet/clickhouse.h"
#include "cli/verbs/verb.h"

int fleet_push(const struct global_options *global, int argc, char **argv);
int fleet_report(const struct global_options *global, int argc, char **argv);
int fleet_diff(const struct global_options *global, int argc, char **argv);

/* Prints the failure of a function of clickhouse.h, and returns its exit status. */
int fleet_fail(const char *verb, int code, const struct error *error);
