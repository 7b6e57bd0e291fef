/* A direct encoder and decoder for LogEntryProto. protobuf-c does every other message, and is the reference for this.
 */
#pragma once

#include "lib/trace/entry.h"

enum slice_field {
	SLICE_UID = 1,
	SLICE_NO,
	SLICE_ENTRY,
	SLICE_HEADER,
	SLICE_IMAGE,
	SLICE_LOCATION,
	SLICE_STACK,
	SLICE_TRAILER,
};

/* entry_encode needs no more room than this. */
size_t entry_encoded_bound(const struct entry *entry);
/* Writes the entry as a field of LogSliceProto, cutting strings at STRING_MAX_BYTES. Returns the end. */
uint8_t *entry_encode(uint8_t *at, const struct entry *entry);
/* Fills `entry`, whose strings then point into `message`, after which WIRE_PADDING bytes must be readable. It leaves
 * `pid` and the arguments past arg_count alone. Returns the number of fields that it passed over, or -EBADMSG. */
int entry_decode(struct bytes message, struct entry *entry);
