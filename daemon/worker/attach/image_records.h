/* Tells the capture what /proc shows of a process's code, where no hook has. */
#pragma once

#include "daemon/worker/proc.h"
#include "daemon/worker/stream/inbox.h"

/* Some hook may have missed a library's going. One that is mapped after `read_ns` has a record of its own, and stays.
 */
void image_records_add_holes(struct inbox *inbox, pid_t pid, const mapping_list *mappings, uint64_t read_ns);
/* Without `all`, only those that BPF cannot see. */
void image_records_add(struct inbox *inbox, pid_t pid, const mapping_list *mappings, bool all);
