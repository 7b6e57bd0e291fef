/* Code that a process has copied to huge pages, at the addresses where its file was mapped. /proc then shows anonymous
 * memory there, or a file of hugetlbfs. */
#pragma once

#include "daemon/worker/symbols/mapped_files.h"

/* As proc_read_mappings, with such code as a mapping of the file that it came from. */
int mappings_read_with_remapped(struct files *files, int dir_fd, mapping_list *mappings);
