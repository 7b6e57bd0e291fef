/* These files are the user's own, read without privileges, so libdw reads their DWARF. */
#include "cli/symbols/debug_dir.h"

#include "lib/elf/file.h"

#include <elfutils/libdw.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

#define TREE_MAX_FILES 200000
#define TREE_MAX_DEPTH 32

/* Code of one compilation unit. clang writes no .debug_aranges, on which libdw's own search depends. */
struct unit_range {
	uint64_t start, end;
	Dwarf_Die unit;
};

/* The best file so far for one build id. */
struct image {
	uint8_t build_id[ELF_MAX_BUILD_ID];
	size_t build_id_size;
	char *path;
	int worth;
	bool is_settled, has_ranges;
	struct elf_file *file;
	Elf *elf;
	Dwarf *dwarf;
	VEC(struct unit_range) ranges;
};

struct debug_dir {
	char *path;
	bool is_searched;
	VEC(struct image *) images;
};

struct debug_dir *debug_dir_new(void)
{
	return xcalloc(1, sizeof(struct debug_dir));
}

int debug_dir_open(const char *path, struct debug_dir **dir, struct error *error)
{
	_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_set(
			error, errno,
			"cannot read debug directory %s: %m; name a directory of debug files or unstripped binaries",
			path);
	*dir = debug_dir_new();
	(*dir)->path = xstrdup(path);
	return 0;
}

void debug_dir_free(struct debug_dir *dir)
{
	if (!dir)
		return;
	for (size_t i = 0; i < dir->images.count; i++) {
		struct image *image = dir->images.items[i];

		vec_free(&image->ranges);
		dwarf_end(image->dwarf);
		elf_end(image->elf);
		elf_file_free(image->file);
		free(image->path);
		free(image);
	}
	vec_free(&dir->images);
	free(dir->path);
	free(dir);
}

static struct image *image_of(struct debug_dir *dir, struct bytes build_id)
{
	struct image *image;

	for (size_t i = 0; i < dir->images.count; i++) {
		image = dir->images.items[i];
		if (image->build_id_size == build_id.size && memcmp(image->build_id, build_id.data, build_id.size) == 0)
			return image;
	}
	image = xcalloc(1, sizeof(*image));
	memcpy(image->build_id, build_id.data, build_id.size);
	image->build_id_size = build_id.size;
	vec_push(&dir->images, image);
	return image;
}

static struct elf_file *open_path(const char *path)
{
	_close_ int fd = open(path, O_PATH | O_CLOEXEC);

	return file_open_regular(fd);
}

enum {
	WORTH_STRIPPED = 1,
	WORTH_SYMBOLS,
	WORTH_LINES
};

static int worth_of(const struct elf_file *file)
{
	if (file_section(file, ".debug_line") || file_section(file, ".zdebug_line"))
		return WORTH_LINES;
	return file->layout.has_symtab ? WORTH_SYMBOLS : WORTH_STRIPPED;
}

bool debug_dir_add(struct debug_dir *dir, const char *path)
{
	_cleanup_(elf_file_freep) struct elf_file *file = open_path(path);
	struct image *image;

	if (!file || !file->layout.build_id.size)
		return false;
	image = image_of(dir, file->layout.build_id);
	if (!image->file && worth_of(file) > image->worth) {
		free(image->path);
		image->path = xstrdup(path);
		image->worth = worth_of(file);
	}
	return true;
}

static void search_tree(struct debug_dir *dir)
{
	char *roots[] = {dir->path, NULL};
	FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	size_t files = 0;

	dir->is_searched = true;
	if (!tree)
		return;
	for (FTSENT *entry; files < TREE_MAX_FILES && (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_D && (entry->fts_level > TREE_MAX_DEPTH ||
						 (entry->fts_level == 1 && streq(entry->fts_name, ".build-id"))))
			fts_set(tree, entry, FTS_SKIP);
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL) {
			debug_dir_add(dir, entry->fts_path);
			files++;
		}
	}
	fts_close(tree);
}

static struct image *settle(struct debug_dir *dir, struct bytes build_id)
{
	struct image *image;

	if (!build_id.size || build_id.size > ELF_MAX_BUILD_ID)
		return NULL;
	image = image_of(dir, build_id);
	if (!image->is_settled && dir->path) {
		_free_ char *path = build_id_path(dir->path, build_id);

		if (path)
			debug_dir_add(dir, path);
		if (image->worth < WORTH_LINES && !dir->is_searched)
			search_tree(dir);
	}
	image->is_settled = true;
	if (!image->file && image->path) {
		_free_ char *path = TAKE_PTR(image->path);

		image->file = open_path(path);
		if (image->file && !file_has_build_id(image->file, build_id))
			elf_file_free(TAKE_PTR(image->file));
	}
	return image->file ? image : NULL;
}

struct elf_file *debug_dir_find(struct debug_dir *dir, struct bytes build_id)
{
	struct image *image = settle(dir, build_id);

	return image ? image->file : NULL;
}

static int compare_ranges(const void *a, const void *b)
{
	return COMPARE(((const struct unit_range *)a)->start, ((const struct unit_range *)b)->start);
}

static int compare_to_range(const void *key, const void *item)
{
	const struct unit_range *range = item;
	uint64_t address = *(const uint64_t *)key;

	return address < range->start ? -1 : address >= range->end;
}

static void read_ranges(struct image *image)
{
	struct unit_range range;
	Dwarf_Addr base;

	image->has_ranges = true;
	image->elf = elf_begin(image->file->fd, ELF_C_READ, NULL);
	image->dwarf = image->elf ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
	if (!image->dwarf)
		return;
	for (Dwarf_CU *unit = NULL; dwarf_get_units(image->dwarf, unit, &unit, NULL, NULL, &range.unit, NULL) == 0;)
		for (ptrdiff_t at = 0; (at = dwarf_ranges(&range.unit, at, &base, &range.start, &range.end)) > 0;)
			if (range.start < range.end && range.start > 1 && file_is_code(image->file, range.start))
				vec_push(&image->ranges, range);
	vec_sort(&image->ranges, compare_ranges);
}

bool debug_dir_line(struct debug_dir *dir, struct bytes build_id, uint64_t address, struct source_line *line)
{
	struct image *image = settle(dir, build_id);
	struct unit_range *range;
	Dwarf_Line *row;
	const char *path;
	int number;

	if (image && !image->has_ranges)
		read_ranges(image);
	if (!image || !image->ranges.count)
		return false;
	range = bsearch(&address, image->ranges.items, image->ranges.count, sizeof(*range), compare_to_range);
	row = range ? dwarf_getsrc_die(&range->unit, address) : NULL;
	path = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
	if (!path || dwarf_lineno(row, &number) < 0 || number <= 0)
		return false;
	*line = (struct source_line){path, number};
	return true;
}
