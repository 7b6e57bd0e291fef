/* What to call a resource. It makes no system call. */
#pragma once

#include "daemon/worker/stream/record_list.h"

/* The owner frees both texts, which are never NULL. */
struct resource_name {
	enum resource_kind kind; /* the name can tell more than BPF could */
	char *name, *address;
};

/* `record` is the one that the facts came with. */
struct resource_name resource_name_of(const struct resource_facts *facts, const struct record *record);
