/* The files that targets have mapped, each opened and parsed once. Any thread may ask for one. */
#pragma once

#include "daemon/worker/proc.h"
#include "daemon/worker/stream/record_list.h"
#include "lib/elf/elf.h"

/* It lives as long as the cache. */
struct mapped_file {
	uint32_t id; /* from 1 */
	int fd;      /* negative if the file could not be opened: the errno */
	char *path;
	struct elf_file *elf; /* NULL if it could not be opened, or is no ELF file */
	uint64_t stamp;       /* of its inode, size and modification time when it was opened */
};

struct files;

struct files *files_new(void);
void files_free(struct files *files);

/* The file behind a mapping, even if its path now names another or the process has ended. `dir_fd` is from proc_open,
 * and may be its error. */
const struct mapped_file *files_get(struct files *files, int dir_fd, const struct mapping *mapping);
/* The same for a RECORD_MAP, which it turns into `mapping`. The caller frees that one's path. */
const struct mapped_file *files_get_recorded(struct files *files, const struct record *record, struct mapping *mapping);
bool mapped_file_has_changed(const struct mapped_file *file);
/* What to add to the file's addresses to get the process's. Fails if the mapping is none of its code. */
bool mapped_file_bias(const struct mapped_file *file, const struct mapping *mapping, uint64_t *bias);
