/* Reads HotSpot's tables of its types, their fields and its options. */
#include <stdio.h>
#include <unistd.h>

#include "daemon/worker/runtimes/java/java.h"

#define MOST_ROWS 4096
#define LONGEST_ROW 128
#define LONGEST_NAME 128

static const unsigned versions[] = {11, 17, 21, 25};

static const struct item {
	size_t member;
	unsigned first, last;
	const char *name;
} items[] = {
#define ITEM(member, ...) {offsetof(struct java_offsets, member), __VA_ARGS__},
#define AS ITEM
#include "daemon/worker/runtimes/java/offsets.def"
};

static const struct flag {
	size_t member;
	const char *name;
} flags[] = {
	{offsetof(struct java_flags, narrow_objects), "UseCompressedOops"},
	{offsetof(struct java_flags, narrow_classes), "UseCompressedClassPointers"},
	{offsetof(struct java_flags, compact_headers), "UseCompactObjectHeaders"},
	{offsetof(struct java_flags, z), "UseZGC"},
	{offsetof(struct java_flags, generational_z), "ZGenerational"},
	{offsetof(struct java_flags, g1), "UseG1GC"},
	{offsetof(struct java_flags, serial), "UseSerialGC"},
	{offsetof(struct java_flags, parallel), "UseParallelGC"},
	{offsetof(struct java_flags, places_everywhere), "DebugNonSafepoints"},
};

uint64_t java_read(const struct runtime *runtime, uint64_t address, size_t size)
{
	uint64_t value = 0;

	return runtime_read(runtime, address, &value, size) ? value : 0;
}

bool java_read_text(const struct runtime *runtime, uint64_t address, char *text, size_t size)
{
	/* It may end just before memory that cannot be read. */
	ssize_t count = address ? pread(runtime->memory_fd, text, size - 1, (off_t)address) : 0;

	text[MAX(count, 0)] = '\0';
	for (const char *at = text; *at; at++)
		if (*at < ' ' || *at > '~')
			text[0] = '\0';
	return text[0] != '\0';
}

static uint64_t column(const uint8_t *row, uint64_t offset, size_t size)
{
	struct cursor cursor = cursor_at(row, LONGEST_ROW, offset);

	return cursor_uint(&cursor, size);
}

/* Keys are the hashes of "Type" or "Type::field". */
static void read_table(const struct runtime *runtime, const struct java_table *table, struct map *values)
{
	uint8_t row[LONGEST_ROW] = {};
	char type[LONGEST_NAME] = "", field[LONGEST_NAME], name[2 * LONGEST_NAME + 2];
	uint64_t type_at = 0;

	for (size_t i = 0; i < MOST_ROWS && table->stride <= sizeof(row); i++) {
		if (!runtime_read(runtime, table->rows + i * table->stride, row, table->stride))
			return;
		uint64_t last_type_at = TAKE(type_at, column(row, table->type, sizeof(uint64_t)));

		if (!type_at)
			return;
		if (type_at != last_type_at)
			java_read_text(runtime, type_at, type, sizeof(type));
		bool is_field = table->address != 0;
		bool is_static = is_field && column(row, table->is_static, sizeof(uint32_t));

		java_read_text(runtime, is_field ? column(row, table->field, sizeof(uint64_t)) : 0, field,
			       sizeof(field));
		snprintf(name, sizeof(name), "%s%s%s", type, is_field ? "::" : "", field);
		*(uint64_t *)map_put(values, hash_text(0, name), NULL) =
			column(row, is_static ? table->address : table->offset, sizeof(uint64_t));
	}
}

static const uint64_t *value_of(const struct map *values, const char *name)
{
	return map_get(values, hash_text(0, name));
}

static int read_version(struct runtime *runtime, const struct map *values, struct error *why)
{
	const uint64_t *major = value_of(values, "Abstract_VM_Version::_vm_major_version");

	if (!major)
		return error_set(why, EAGAIN, "its tables of types are not recognised");
	/* Up to Java 8, HotSpot had numbers of its own, and none for security updates. */
	bool is_old = !value_of(values, "Abstract_VM_Version::_vm_security_version");
	unsigned version = java_read(runtime, *major, sizeof(uint32_t));

	for (size_t i = 0; !is_old && i < ARRAY_SIZE(versions); i++)
		if (versions[i] == version) {
			java_of(runtime)->version = version;
			return 0;
		}
	if (is_old)
		return error_set(why, ENOTSUP, "only HotSpot 11, 17, 21 and 25 can be read, and this one is older");
	return error_set(why, version ? ENOTSUP : EAGAIN,
			 "only HotSpot 11, 17, 21 and 25 can be read, and this one is %u", version);
}

static int read_offsets(struct java *java, const struct map *values, struct error *why)
{
	const uint64_t *paused = value_of(values, "CollectedHeap::_is_stw_gc_active")
					 ?: value_of(values, "CollectedHeap::_is_gc_active");

	for (const struct item *item = items; item < items + ARRAY_SIZE(items); item++) {
		const uint64_t *value = value_of(values, item->name);

		if (java->version < item->first || java->version > item->last)
			continue;
		if (!value)
			return error_set(why, ENOTSUP, "this build of HotSpot %u does not describe %s", java->version,
					 item->name);
		memcpy((char *)&java->at + item->member, value, sizeof(*value));
	}
	java->at.heap_is_paused = paused ? *paused : 0;
	return 0;
}

static void read_flags(struct runtime *runtime)
{
	struct java *java = java_of(runtime);
	uint64_t flag = runtime_read_word(runtime, java->at.flags);
	uint64_t count = runtime_read_word(runtime, java->at.flag_count);
	char name[LONGEST_NAME];

	for (uint64_t number = 0; number < MIN(count, MOST_ROWS); number++, flag += java->at.flag_bytes) {
		java_read_text(runtime, runtime_read_word(runtime, flag + java->at.flag_name), name, sizeof(name));
		for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
			if (streq(flags[i].name, name))
				*((bool *)&java->flags + flags[i].member) =
					java_read(runtime, runtime_read_word(runtime, flag + java->at.flag_value), 1);
	}
}

int java_read_tables(struct runtime *runtime, const struct java_table *fields, const struct java_table *types,
		     struct error *why)
{
	struct java *java = java_of(runtime);
	_cleanup_(map_free) struct map values = MAP_OF(uint64_t);

	read_table(runtime, fields, &values);
	int r = read_version(runtime, &values, why);

	if (r < 0)
		return r;
	read_table(runtime, types, &values);
	r = read_offsets(java, &values, why);
	if (r < 0)
		return r;
	/* The JVM starts its second thread once it has settled its options, and made its heap and its interpreter. */
	if (java_read(runtime, java->at.thread_count, sizeof(uint32_t)) < 2)
		return error_set(why, EAGAIN, "the JVM has not been started");
	read_flags(runtime);
	return 0;
}
