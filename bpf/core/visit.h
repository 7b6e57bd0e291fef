/* How a task iterator's records reach the worker's read(): each after its size, as in a ring. */
#pragma once

#include "bpf/core/rings.h"

/* False if the record did not fit. The kernel then drops all that this visit has written, and visits the task again. */
static __always_inline bool output(struct seq_file *file, struct scratch *scratch, __u32 data_size)
{
	__u64 size = record_size(scratch, data_size), stored = size;

	scratch->head.cpu = RECORD_NO_CPU;
	scratch->head.time_ns = bpf_ktime_get_boot_ns();
	size = (size + 7) & ~7ULL;
	opaque(size);
	if (size > RECORD_ROOM)
		return false;
	return bpf_seq_write(file, &stored, sizeof(stored)) == 0 && bpf_seq_write(file, scratch, size) == 0;
}
