/* A checksum around a small protobuf message that is a file of its own. The whole is still such a message: field 2046
 * comes first, with the CRC-32 of all that follows, and field 2047 last, to say that there is one. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/base/base.h"

/* The caller frees the result. */
uint8_t *checksum_pack(const ProtobufCMessage *message, size_t *size);
/* NULL if the file is damaged. One from before there were checksums is taken as it is. */
void *checksum_unpack(const ProtobufCMessageDescriptor *descriptor, struct bytes file);
