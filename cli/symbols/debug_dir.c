#include "cli/symbols/debug_dir.h"

#include "lib/elf/file.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

#define TREE_MAX_FILES 200000
#define TREE_MAX_DEPTH 32

/* The best file so far for one build id. */
struct known_file {
	uint8_t build_id[ELF_MAX_BUILD_ID];
	size_t build_id_size;
	char *path;
	int worth;
	bool is_settled, is_fetched, is_dwarf_tried;
	struct elf_file *file;
	struct dwarf_file *dwarf;
	char *shared_path; /* of the part of the DWARF that dwz has moved, if it came from a server */
};

struct debug_dir {
	char *path;
	bool is_searched;
	VEC(struct known_file *) images;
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
		struct known_file *image = dir->images.items[i];

		dwarf_file_free(image->dwarf);
		free(image->shared_path);
		elf_file_free(image->file);
		free(image->path);
		free(image);
	}
	vec_free(&dir->images);
	free(dir->path);
	free(dir);
}

static struct known_file *image_of(struct debug_dir *dir, struct bytes build_id)
{
	struct known_file *image;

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
	if (file_has_dwarf(file))
		return WORTH_LINES;
	return file->layout.has_symtab ? WORTH_SYMBOLS : WORTH_STRIPPED;
}

bool debug_dir_add(struct debug_dir *dir, const char *path)
{
	_cleanup_(elf_file_freep) struct elf_file *file = open_path(path);
	struct known_file *image;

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

static struct known_file *settle(struct debug_dir *dir, struct bytes build_id)
{
	struct known_file *image;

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
	struct known_file *image = settle(dir, build_id);

	return image ? image->file : NULL;
}

void debug_dir_fetch(struct debug_dir *dir, struct bytes build_id, struct debug_servers *servers)
{
	if (!build_id.size || build_id.size > ELF_MAX_BUILD_ID)
		return;
	struct known_file *image = settle(dir, build_id) ?: image_of(dir, build_id);

	if (image->is_fetched || image->worth == WORTH_LINES)
		return;
	image->is_fetched = true;
	_free_ char *path = debug_servers_fetch(servers, build_id);
	_cleanup_(elf_file_freep) struct elf_file *file = path ? open_path(path) : NULL;
	_blob_ struct blob link = {0};

	if (!file || !file_has_build_id(file, build_id) || worth_of(file) <= image->worth)
		return;
	image->shared_path = debug_servers_fetch(servers, file_shared_dwarf_id(file, &link));
	image->worth = worth_of(file);
	elf_file_free(image->file);
	image->file = TAKE_PTR(file);
}

struct dwarf_file *debug_dir_dwarf(struct debug_dir *dir, struct bytes build_id)
{
	struct known_file *image = settle(dir, build_id);

	if (!image || !file_has_dwarf(image->file))
		return NULL;
	if (!image->is_dwarf_tried) {
		_close_ int shared_fd = image->shared_path ? open(image->shared_path, O_RDONLY | O_CLOEXEC) : -1;

		image->dwarf = dwarf_file_open(image->file->fd, shared_fd);
	}
	image->is_dwarf_tried = true;
	return image->dwarf;
}
