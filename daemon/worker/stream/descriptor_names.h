/* Gives the growth zone's descriptors the kinds and names that resources have. */
#pragma once

#include "daemon/worker/stream/record_list.h"
#include "lib/trace/entry.h"

/* Completes a DESCRIPTOR_MADE or DESCRIPTOR_PEER that was filled from this record. Returns its name, which the caller
 * adds and frees; NULL if it has none. */
char *descriptor_complete(const struct record *record, struct entry *entry);
