/* The files that targets have mapped, each opened and parsed once. Any thread may ask for one.
 *
 * A capture can stand for days, so a file that nobody maps is closed again. The stream holds each file for as long as a
 * process has it mapped. The prober drops those that nobody holds, with their probes and unwind rules. If one is mapped
 * again after that, it is a new file with a new id. */
#pragma once

#include <stdatomic.h>

#include "daemon/worker/proc.h"
#include "daemon/worker/stream/record_list.h"
#include "lib/elf/elf.h"

struct mapped_file {
	uint32_t id; /* from 1, and never used again */
	int fd;      /* negative if the file could not be opened: the errno */
	char *path;
	struct elf_file *elf; /* NULL if it could not be opened, or is no ELF file */
	uint64_t stamp;       /* of its inode, size and modification time when it was opened */
	atomic_uint holds;
	atomic_uint runtime;      /* 1 more than its enum runtime_kind, once that has been looked for */
	_Atomic uint64_t used_ns; /* when it was last asked for or released, on the kernel's clock */
};

typedef VEC(const struct mapped_file *) mapped_file_list;

struct files;

struct files *files_new(void);
void files_free(struct files *files);

/* The file behind a mapping, even if its path now names another or the process has ended. `dir_fd` is from proc_open,
 * and may be its error. The result is good for as long as the caller has the prober's lock, or on the stream's thread
 * until the next record. To keep it longer, hold it. */
const struct mapped_file *files_get(struct files *files, int dir_fd, const struct mapping *mapping);
/* The same for a RECORD_MAP, which it turns into `mapping`. The caller frees that one's path. */
const struct mapped_file *files_get_recorded(struct files *files, const struct record *record, struct mapping *mapping);
/* For any other thread: files_get and mapped_file_hold in one step. */
const struct mapped_file *files_get_held(struct files *files, int dir_fd, const struct mapping *mapping);
void mapped_file_hold(const struct mapped_file *file);
void mapped_file_release(const struct mapped_file *file);

/* The stream has taken every record up to this time, so it holds all that was mapped then and still is. */
void files_advance(struct files *files, uint64_t kernel_ns);
/* Under the prober's lock: those that are due to be dropped. The caller frees the list. */
mapped_file_list files_list_unused(struct files *files);
/* Takes one of them out of the cache, unless it has been asked for since. Then the caller frees it. */
bool files_take_unused(struct files *files, const struct mapped_file *file);
void mapped_file_free(const struct mapped_file *file);
/* For those who keep something by a file's id: how many files have been taken out so far, and whether this one is in.
 */
uint64_t files_closed(const struct files *files);
bool files_have(struct files *files, uint32_t id);

bool mapped_file_has_changed(const struct mapped_file *file);
/* What to add to the file's addresses to get the process's. Fails if the mapping is none of its code. */
bool mapped_file_bias(const struct mapped_file *file, const struct mapping *mapping, uint64_t *bias);
