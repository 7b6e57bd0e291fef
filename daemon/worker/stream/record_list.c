#include "daemon/worker/stream/record_list.h"

struct bytes record_string(const struct record *record, unsigned index)
{
	struct bytes data = record_data(record);
	size_t length = strnlen((const char *)data.data, data.size);

	if (index == 0)
		return (struct bytes){data.data, length};
	if (length + 1 >= data.size)
		return (struct bytes){data.data, 0};
	data.data += length + 1;
	return (struct bytes){data.data, strnlen((const char *)data.data, data.size - length - 1)};
}

char *record_path(const struct record *record)
{
	struct bytes data = record_data(record);

	if ((record->marks & RECORD_DATA_MASK) != RECORD_PATH)
		return xstrndup(data.data, data.size);
	char *path = xcalloc(data.size + 2, 1);
	size_t end = data.size;

	for (size_t at = 0; at < data.size;) {
		size_t length = strnlen((const char *)data.data + at, data.size - at - 1);

		end -= length + 1;
		path[end] = '/';
		memcpy(path + end + 1, data.data + at, length);
		at += length + 1;
	}
	return path;
}

static void *append(record_list *list, uint32_t size)
{
	size_t stride = RECORD_STRIDE(size);

	vec_reserve(list, stride);
	uint8_t *at = memset(list->items + list->count, 0, stride);

	memcpy(at, &size, sizeof(size));
	list->count += stride;
	return at + RECORD_PREFIX;
}

void record_add(record_list *list, const struct record *head, const union record_args *args, const char *string)
{
	size_t arg_bytes = head->args * sizeof(uint64_t), string_bytes = string ? strlen(string) + 1 : 0;
	struct record *record = append(list, sizeof(*head) + arg_bytes + string_bytes);

	*record = *head;
	if (arg_bytes)
		memcpy(record + 1, args, arg_bytes);
	if (string) {
		memcpy((uint8_t *)(record + 1) + arg_bytes, string, string_bytes);
		record->marks |= RECORD_STRING;
	}
}

void record_add_with_frames(record_list *list, const struct record *head, const union record_args *args,
			    const uint64_t *frames)
{
	struct record *record = append(list, sizeof(*head) + (head->args + head->frames) * sizeof(uint64_t));

	*record = *head;
	memcpy(record + 1, args, head->args * sizeof(uint64_t));
	memcpy((uint64_t *)(record + 1) + head->args, frames, head->frames * sizeof(*frames));
}

void record_add_copy(record_list *list, const struct record *record)
{
	memcpy(append(list, record_size(record)), record, record_size(record));
}
