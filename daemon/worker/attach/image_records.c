#include "daemon/worker/attach/image_records.h"

void image_records_add_holes(struct inbox *inbox, pid_t pid, const mapping_list *mappings, uint64_t read_ns)
{
	struct record head = {.type = RECORD_UNMAP, .tid = pid, .pid = pid, .args = RECORD_ARG_COUNT(unmap)};
	union record_args hole = {.unmap.empty_ns = read_ns};

	VEC_FOREACH(mapping, mappings) {
		hole.unmap.end = mapping->start;
		inbox_add(inbox, head, &hole, NULL);
		hole.unmap.start = mapping->end;
	}
	hole.unmap.end = UINT64_MAX;
	inbox_add(inbox, head, &hole, NULL);
}

void image_records_add(struct inbox *inbox, pid_t pid, const mapping_list *mappings, bool all)
{
	/* A file whose first segment is its code is mapped where the kernel likes, which BPF cannot see. */
	VEC_FOREACH(mapping, mappings)
		if (all || mapping->offset == 0 || mapping->is_remapped)
			inbox_add(inbox,
				  (struct record){
					  .type = RECORD_MAP, .tid = pid, .pid = pid, .args = RECORD_ARG_COUNT(map)},
				  &(union record_args){.map = {.start = mapping->start,
							       .end = mapping->end,
							       .offset = mapping->offset,
							       .inode = mapping->inode}},
				  mapping->path);
}
