/* Finding a file's separate debug file inside a target's root. */
#include "lib/base/foreign_path.h"
#include "lib/elf/cursor.h"
#include "lib/elf/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEBUG_ROOT "/usr/lib/debug"
/* A file without a build id is matched by a checksum of all of it. */
#define CHECKSUM_MAX_BYTES (256 * MIB)

struct elf_file *file_open_regular(int path_fd)
{
	_close_ int fd = path_fd < 0 ? -1 : reopen_regular(path_fd);
	struct elf_file *file = NULL;

	return fd >= 0 && elf_file_open(fd, &file, NULL) == 0 ? file : NULL;
}

char *build_id_path(const char *directory, struct bytes build_id)
{
	char hex[2 * ELF_MAX_BUILD_ID + 1] = "";

	if (build_id.size < 2 || build_id.size > ELF_MAX_BUILD_ID)
		return NULL;
	for (size_t i = 0; i < build_id.size; i++)
		snprintf(hex + 2 * i, 3, "%02x", build_id.data[i]);
	return xasprintf("%s/.build-id/%.2s/%s.debug", directory, hex, hex + 2);
}

bool file_has_build_id(const struct elf_file *file, struct bytes build_id)
{
	return build_id.size && file->layout.build_id.size == build_id.size &&
	       memcmp(file->build_id, build_id.data, build_id.size) == 0;
}

static bool has_checksum(const struct elf_file *file, uint32_t expected)
{
	uint32_t table[256], crc = UINT32_MAX;
	uint8_t chunk[16 * KIB];

	if (file->size > CHECKSUM_MAX_BYTES)
		return false;
	for (uint32_t i = 0; i < ARRAY_SIZE(table); i++) {
		table[i] = i;
		for (int bit = 0; bit < 8; bit++)
			table[i] = (table[i] >> 1) ^ (table[i] & 1 ? 0xedb88320 : 0);
	}
	for (uint64_t at = 0; at < file->size; at += sizeof(chunk)) {
		size_t size = MIN(sizeof(chunk), file->size - at);

		if (!file_read(file, at, chunk, size))
			return false;
		for (size_t i = 0; i < size; i++)
			crc = table[(crc ^ chunk[i]) & 0xff] ^ (crc >> 8);
	}
	return ~crc == expected;
}

/* Frees `path`. */
static bool try_path(struct elf_file *file, int root_fd, char *path, uint32_t checksum)
{
	_close_ int fd = path ? path_in_root(root_fd, path, 0) : -1;
	_cleanup_(elf_file_freep) struct elf_file *debug = file_open_regular(fd);
	struct bytes build_id = file->layout.build_id;

	free(path);
	if (!debug || !debug->layout.has_symtab ||
	    !(build_id.size ? file_has_build_id(debug, build_id) : has_checksum(debug, checksum)))
		return false;
	file->debug = TAKE_PTR(debug);
	file->layout.has_symtab = true;
	return true;
}

static bool follow_debuglink(struct elf_file *file, int root_fd, const char *path)
{
	_blob_ struct blob link = file_load_section(file, file_section(file, ".gnu_debuglink"));
	struct cursor cursor = cursor_at(link.data, link.size, 0);
	const char *name = cursor_string(&cursor), *slash = strrchr(path, '/');
	int length = slash ? slash - path : 0;
	uint32_t checksum;

	cursor_take(&cursor, -(strlen(name) + 1) & 3);
	checksum = cursor_uint(&cursor, 4);
	if (cursor.failed || strchr(name, '/'))
		return false;
	return try_path(file, root_fd, xasprintf("%.*s/%s", length, path, name), checksum) ||
	       try_path(file, root_fd, xasprintf("%.*s/.debug/%s", length, path, name), checksum) ||
	       try_path(file, root_fd, xasprintf(DEBUG_ROOT "/%.*s/%s", length, path, name), checksum);
}

bool file_has_dwarf(const struct elf_file *file)
{
	const struct section *lines = file_section(file, ".debug_line") ?: file_section(file, ".zdebug_line");

	return lines && lines->header.sh_type != SHT_NOBITS;
}

struct bytes file_shared_dwarf_id(const struct elf_file *file, struct blob *link)
{
	*link = file_load_section(file, file_section(file, ".gnu_debugaltlink"));
	struct cursor cursor = cursor_at(link->data, link->size, 0);

	cursor_string(&cursor);
	return (struct bytes){.data = cursor.at, .size = cursor.left};
}

static const struct elf_file *dwarf_holder(const struct elf_file *file)
{
	return file->debug && file_has_dwarf(file->debug) ? file->debug : file;
}

static int open_in_root(int root_fd, const char *path)
{
	_close_ int fd = path ? path_in_root(root_fd, path, 0) : -1;

	return fd < 0 ? -1 : reopen_regular(fd);
}

/* Whoever reads it compares its build id. A relative path is tried from the file's own directory. */
static void find_shared_dwarf(struct elf_file *file, int root_fd, const char *path)
{
	_blob_ struct blob link = {0};
	struct bytes build_id = file_shared_dwarf_id(dwarf_holder(file), &link);

	if (!build_id.size || file->shared_dwarf_fd >= 0)
		return;
	const char *name = (const char *)link.data, *slash = path && name[0] != '/' ? strrchr(path, '/') : NULL;
	_free_ char *by_id = build_id_path(DEBUG_ROOT, build_id);
	_free_ char *by_name = slash ? xasprintf("%.*s/%s", (int)(slash - path), path, name) : xstrdup(name);

	file->shared_dwarf_fd = open_in_root(root_fd, by_id);
	if (file->shared_dwarf_fd < 0)
		file->shared_dwarf_fd = open_in_root(root_fd, by_name);
}

bool elf_file_find_debug(struct elf_file *file, int root_fd, const char *path)
{
	bool is_found = file->debug || try_path(file, root_fd, build_id_path(DEBUG_ROOT, file->layout.build_id), 0) ||
			(path && follow_debuglink(file, root_fd, path));

	find_shared_dwarf(file, root_fd, path);
	return is_found;
}

bool elf_file_dwarf(const struct elf_file *file, int fds[2])
{
	fds[0] = dwarf_holder(file)->fd;
	fds[1] = file->shared_dwarf_fd;
	return file_has_dwarf(dwarf_holder(file));
}
