/* What other hooks need from images.bpf.c. */
#pragma once

#include "bpf/common.h"

#define MAP_ANONYMOUS 0x20

/* Each process's pages of code when it was last looked at. A call that leaves them alone maps or unmaps no image. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 15);
	__type(key, __u32);
	__type(value, __u64);
} code_sizes SEC(".maps") __weak;

/* Records the program and the loader that exec has just mapped. */
extern int record_exec_images(void);
/* Ends the record with the path of that struct file, and returns the size of the data. */
extern int record_file_path(struct scratch *scratch, __u64 file);

static __always_inline __u64 file_of(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = task->files->fdt;
	__u64 file = 0;

	if (fd < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}
