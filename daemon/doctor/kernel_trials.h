/* Doctor's trials of the kernel: its features, and the programs of every zone. Nothing is in scope, so nothing is
 * recorded, and uprobes go only into this process and its children. */
#pragma once

#include "daemon/doctor/finding.h"
#include "lib/text/out.h"

/* `log` gets all that was said of each program that failed. */
void doctor_try_kernel(finding_list *findings, struct out *log);
