#include "lib/base/checksum.h"

#include <endian.h>
#include <zlib.h>

static const uint8_t checksum_tag[] = {0xf5, 0x7f};     /* field 2046, fixed32 */
static const uint8_t last_field[] = {0xf8, 0x7f, 0x01}; /* field 2047, true */

#define HEAD_BYTES (sizeof(checksum_tag) + sizeof(uint32_t))
#define ADDED_BYTES (HEAD_BYTES + sizeof(last_field))

static uint32_t checksum_of(const uint8_t *file, size_t size)
{
	return htole32(crc32_z(0, file + HEAD_BYTES, size - HEAD_BYTES));
}

uint8_t *checksum_pack(const ProtobufCMessage *message, size_t *size)
{
	*size = protobuf_c_message_get_packed_size(message) + ADDED_BYTES;
	uint8_t *file = xcalloc(*size, 1);

	memcpy(file, checksum_tag, sizeof(checksum_tag));
	protobuf_c_message_pack(message, file + HEAD_BYTES);
	memcpy(file + *size - sizeof(last_field), last_field, sizeof(last_field));
	memcpy(file + sizeof(checksum_tag), &(uint32_t){checksum_of(file, *size)}, sizeof(uint32_t));
	return file;
}

static bool has_tag_at(struct bytes file, size_t offset)
{
	return memcmp(file.data + offset, checksum_tag, sizeof(checksum_tag)) == 0;
}

void *checksum_unpack(const ProtobufCMessageDescriptor *descriptor, struct bytes file)
{
	if (file.size < ADDED_BYTES)
		return protobuf_c_message_unpack(descriptor, NULL, file.size, file.data);
	size_t size = file.size - ADDED_BYTES;

	if (has_tag_at(file, 0)) {
		uint32_t checksum = checksum_of(file.data, file.size);

		if (memcmp(file.data + sizeof(checksum_tag), &checksum, sizeof(checksum)) != 0)
			return NULL;
		return protobuf_c_message_unpack(descriptor, NULL, size, file.data + HEAD_BYTES);
	}
	if (memcmp(file.data + file.size - sizeof(last_field), last_field, sizeof(last_field)) != 0)
		return protobuf_c_message_unpack(descriptor, NULL, file.size, file.data);
	/* An older release that rewrites the file keeps both fields, which it does not know, and puts them last. */
	return has_tag_at(file, size) ? protobuf_c_message_unpack(descriptor, NULL, size, file.data) : NULL;
}
