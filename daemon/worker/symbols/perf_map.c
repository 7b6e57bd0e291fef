#include "daemon/worker/symbols/perf_map.h"

#include "lib/base/foreign_path.h"
#include "lib/elf/file.h"

#include <ctype.h>
#include <fcntl.h>
#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_BYTES (64 * KIB)
#define TREE_NODE_BYTES 48

struct code {
	uint64_t start, end;
	char name[];
};

struct perf_map {
	void *tree; /* of codes that do not overlap */
	size_t bytes;
	dev_t device;
	ino_t inode;
	uint64_t offset;
	bool in_long_line; /* whose start has been read */
};

struct perf_map *perf_map_new(void)
{
	return xcalloc(1, sizeof(struct perf_map));
}

static void forget_all(struct perf_map *map)
{
	tdestroy(TAKE_PTR(map->tree), free);
	map->bytes = 0;
}

void perf_map_free(struct perf_map *map)
{
	if (map)
		forget_all(map);
	free(map);
}

int perf_map_open(int root_fd, int ns_pid, unsigned uid)
{
	_free_ char *path = xasprintf("/tmp/perf-%d.map", ns_pid);
	_close_ int path_fd = path_in_root(root_fd, path, O_NOFOLLOW);
	struct stat status;

	if (path_fd < 0 || fstat(path_fd, &status) < 0)
		return -errno;
	/* A second link could make any file of root's pass for a map. */
	if ((status.st_uid != uid && status.st_uid != 0) || status.st_nlink != 1)
		return -EPERM;
	return reopen_regular(path_fd);
}

/* Codes that overlap are equal. */
static int compare_codes(const void *left, const void *right)
{
	const struct code *a = left, *b = right;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

static size_t bytes_of_code(const struct code *code)
{
	return sizeof(*code) + strlen(code->name) + 1 + TREE_NODE_BYTES;
}

static void insert(struct perf_map *map, struct code *code)
{
	if (map->bytes > PERF_MAP_MAX_BYTES)
		forget_all(map);
	for (;;) {
		struct code **found = tsearch(code, &map->tree, compare_codes), *old;

		if (!found)
			abort();
		if (*found == code)
			break;
		old = *found;
		tdelete(old, &map->tree, compare_codes);
		map->bytes -= bytes_of_code(old);
		free(old);
	}
	map->bytes += bytes_of_code(code);
}

/* A number, with or without 0x, and the blanks after it. */
static bool take_hex(char **text, uint64_t *value)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	errno = 0;
	*value = strtoull(*text, text, 16);
	if (errno || !isblank((unsigned char)**text))
		return false;
	*text += strspn(*text, " \t");
	return true;
}

static bool add_line(struct perf_map *map, char *line)
{
	uint64_t start, size;
	struct code *code;
	size_t length;

	if (!take_hex(&line, &start) || !take_hex(&line, &size) || !size || size > ~start)
		return false;
	length = MIN(strcspn(line, "\r"), PERF_MAP_MAX_NAME_BYTES);
	while (length && isblank((unsigned char)line[length - 1]))
		length--;
	if (!length)
		return false;
	code = xcalloc(1, sizeof(*code) + length + 1);
	code->start = start;
	code->end = start + size;
	memcpy(code->name, line, length);
	insert(map, code);
	return true;
}

/* Returns how many bytes were used: a line that is still being written is left for the next time. */
static size_t add_lines(struct perf_map *map, char *text, size_t size, int *added)
{
	char *line = text;

	for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
		*end = '\0';
		if (!map->in_long_line)
			*added += add_line(map, line);
		map->in_long_line = false;
	}
	if (line != text || size < CHUNK_BYTES)
		return line - text;
	if (!map->in_long_line)
		*added += add_line(map, line);
	map->in_long_line = true;
	return size;
}

int perf_map_update(struct perf_map *map, int fd)
{
	struct stat status;
	int added = 0;

	if (fstat(fd, &status) < 0)
		return -errno;
	if (status.st_dev != map->device || status.st_ino != map->inode || (uint64_t)status.st_size < map->offset) {
		forget_all(map);
		*map = (struct perf_map){.device = status.st_dev, .inode = status.st_ino};
	}
	uint64_t end = MIN((uint64_t)status.st_size, map->offset + PERF_MAP_READ_BYTES);

	if (map->offset == end)
		return 0;
	_free_ char *chunk = xcalloc(CHUNK_BYTES + 1, 1);

	for (size_t used = 1; used && map->offset < end; map->offset += used) {
		ssize_t size = pread(fd, chunk, CHUNK_BYTES, map->offset);

		if (size < 0)
			return -errno;
		used = add_lines(map, chunk, size, &added);
	}
	return added;
}

bool perf_map_find(const struct perf_map *map, uint64_t address, struct elf_symbol *symbol)
{
	struct code key = {.start = address, .end = address + 1};
	struct code **found = address < UINT64_MAX ? tfind(&key, &map->tree, compare_codes) : NULL;

	if (found)
		*symbol = (struct elf_symbol){.name = (*found)->name,
					      .address = (*found)->start,
					      .size = (*found)->end - (*found)->start,
					      .is_function = true};
	return found;
}
