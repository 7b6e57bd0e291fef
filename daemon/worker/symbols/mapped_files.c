#include "daemon/worker/symbols/mapped_files.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/worker/clock.h"
#include "lib/base/foreign_path.h"
#include "lib/base/map.h"

/* A script runs the same programs again and again, so a few files that nobody maps are kept for a while. */
#define MAX_SPARE_FILES 32
#define SPARE_NS (5 * NS_PER_SEC)

struct files {
	pthread_mutex_t lock;
	VEC(struct mapped_file *) all; /* in the order of their ids */
	struct map by_content;         /* device, inode, size and modification time */
	struct map by_name;            /* inode and path as the mapping has them, for when the process is gone */
	struct mapped_file *vdso;
	uint32_t last_id;
	_Atomic uint64_t closed;
	_Atomic uint64_t stream_ns; /* from files_advance */
};

struct files *files_new(void)
{
	struct files *files = xcalloc(1, sizeof(*files));

	files->by_content = files->by_name = MAP_OF(struct mapped_file *);
	return files;
}

void mapped_file_free(const struct mapped_file *file)
{
	struct mapped_file *own = (struct mapped_file *)file;

	elf_file_free(own->elf);
	closep(&own->fd);
	free(own->path);
	free(own);
}

void files_free(struct files *files)
{
	if (!files)
		return;
	VEC_FOREACH(file, &files->all)
		mapped_file_free(*file);
	vec_free(&files->all);
	map_free(&files->by_content);
	map_free(&files->by_name);
	free(files);
}

static struct mapped_file *add(struct files *files, int fd, const char *path, int root_fd)
{
	struct mapped_file *file = xcalloc(1, sizeof(*file));

	*file = (struct mapped_file){.id = ++files->last_id, .fd = fd, .path = xstrdup(path)};
	if (fd >= 0 && elf_file_open(fd, &file->elf, NULL) == 0 && root_fd >= 0)
		elf_file_find_debug(file->elf, root_fd, path);
	vec_push(&files->all, file);
	return file;
}

/* Every 64-bit process has the vDSO that we have. */
static int copy_vdso(void)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	_close_ int fd = memfd_create("vdso", MFD_CLOEXEC);

	if (!header || fd < 0)
		return -ENOENT;
	int r = write_all(fd, header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);

	return r < 0 ? r : TAKE_FD(fd);
}

/* These give O_PATH descriptors: what a target has mapped or put at a path may be a device, which an open would touch.
 */
static int locate_by_mapping(int dir_fd, const struct mapping *mapping)
{
	char name[64], target[PATH_MAX] = "";
	struct stat status;

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
	_close_ int fd = openat(dir_fd, name, O_PATH | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	/* The addresses may hold another file by now. On overlayfs and btrfs the inode numbers need not agree. */
	if (status.st_ino != mapping->inode &&
	    (readlinkat(dir_fd, name, target, sizeof(target) - 1) < 0 || !strstr(target, mapping->path)))
		return -ESTALE;
	return TAKE_FD(fd);
}

static int locate_by_path(int root_fd, const struct mapping *mapping)
{
	_close_ int fd = path_in_root(root_fd, mapping->path, 0);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	return status.st_ino == mapping->inode ? TAKE_FD(fd) : -ESTALE;
}

static uint64_t stamp_of(const struct stat *status)
{
	uint64_t stamp = hash_mix(hash_mix(hash_mix(status->st_dev, 0), status->st_ino), status->st_size);

	return hash_mix(stamp, status->st_mtim.tv_sec * NS_PER_SEC + status->st_mtim.tv_nsec);
}

bool mapped_file_has_changed(const struct mapped_file *file)
{
	struct stat status;

	return fstat(file->fd, &status) == 0 && stamp_of(&status) != file->stamp;
}

static struct mapped_file *get_located(struct files *files, int located, const char *path, int root_fd)
{
	struct stat status = {};

	fstat(located, &status);
	struct mapped_file **file = map_put(&files->by_content, stamp_of(&status), NULL);

	if (!*file) {
		*file = add(files, reopen_regular(located), path, root_fd);
		(*file)->stamp = stamp_of(&status);
	}
	return *file;
}

static struct mapped_file *find_located(struct files *files, int located)
{
	struct stat status;
	struct mapped_file **file = fstat(located, &status) < 0 ? NULL : map_get(&files->by_content, stamp_of(&status));

	return file ? *file : NULL;
}

static uint64_t name_key(const struct mapping *mapping)
{
	uint64_t key = hash_mix(0, mapping->inode);

	for (const char *at = mapping->path; *at; at++)
		key = hash_mix(key, (uint8_t)*at);
	return key;
}

static struct mapped_file *get_locked(struct files *files, int dir_fd, const struct mapping *mapping)
{
	if (streq(mapping->path, VDSO_PATH)) {
		if (!files->vdso)
			files->vdso = add(files, copy_vdso(), VDSO_PATH, -1);
		return files->vdso;
	}
	struct mapped_file **known = map_put(&files->by_name, name_key(mapping), NULL);
	_close_ int located = dir_fd < 0 ? dir_fd : locate_by_mapping(dir_fd, mapping);

	if (located < 0 && *known && (*known)->fd >= 0)
		return *known;
	if (located >= 0 && *known && *known == find_located(files, located))
		return *known;
	_close_ int root_fd = dir_fd < 0 ? -1 : openat(dir_fd, "root", O_PATH | O_CLOEXEC);

	if (root_fd < 0)
		root_fd = open("/", O_PATH | O_CLOEXEC);
	if (located < 0)
		located = locate_by_path(root_fd, mapping);
	if (located >= 0)
		*known = get_located(files, located, mapping->path, root_fd);
	else if (!*known)
		*known = add(files, located, mapping->path, -1);
	return *known;
}

const struct mapped_file *files_get_held(struct files *files, int dir_fd, const struct mapping *mapping)
{
	pthread_mutex_lock(&files->lock);
	const struct mapped_file *file = get_locked(files, dir_fd, mapping);

	mapped_file_hold(file);
	pthread_mutex_unlock(&files->lock);
	return file;
}

const struct mapped_file *files_get(struct files *files, int dir_fd, const struct mapping *mapping)
{
	const struct mapped_file *file = files_get_held(files, dir_fd, mapping);

	mapped_file_release(file);
	return file;
}

void mapped_file_hold(const struct mapped_file *file)
{
	((struct mapped_file *)file)->holds++;
}

void mapped_file_release(const struct mapped_file *file)
{
	struct mapped_file *own = (struct mapped_file *)file;

	own->used_ns = kernel_now_ns();
	own->holds--;
}

void files_advance(struct files *files, uint64_t kernel_ns)
{
	files->stream_ns = kernel_ns;
}

/* The prober sees a file first. It must stay until the stream has come that far, for it may be deleted by then. */
static bool is_unused(const struct files *files, const struct mapped_file *file)
{
	return file != files->vdso && file->holds == 0 && file->used_ns < files->stream_ns;
}

static bool is_deleted(const struct mapped_file *file)
{
	struct stat status;

	return file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_nlink == 0;
}

static int latest_first(const void *a, const void *b)
{
	const struct mapped_file *x = *(const struct mapped_file *const *)a, *y = *(const struct mapped_file *const *)b;

	return COMPARE(y->used_ns, x->used_ns);
}

mapped_file_list files_list_unused(struct files *files)
{
	mapped_file_list unused = {};
	size_t spare = 0, due = 0;

	pthread_mutex_lock(&files->lock);
	VEC_FOREACH(file, &files->all)
		if (is_unused(files, *file))
			vec_push(&unused, *file);
	vec_sort(&unused, latest_first);
	pthread_mutex_unlock(&files->lock);
	VEC_FOREACH(file, &unused) {
		if (spare < MAX_SPARE_FILES && (*file)->used_ns + SPARE_NS > files->stream_ns && !is_deleted(*file))
			spare++;
		else
			unused.items[due++] = *file;
	}
	unused.count = due;
	return unused;
}

static void remove_from_index(struct map *index, const struct mapped_file *file)
{
	VEC(uint64_t) keys = {};

	MAP_FOREACH(struct mapped_file *, known, index)
		if (*known == file)
			vec_push(&keys, map_key(known));
	VEC_FOREACH(key, &keys)
		map_remove(index, *key);
	vec_free(&keys);
}

bool files_take_unused(struct files *files, const struct mapped_file *file)
{
	pthread_mutex_lock(&files->lock);
	bool is_taken = is_unused(files, file);

	if (is_taken) {
		remove_from_index(&files->by_content, file);
		remove_from_index(&files->by_name, file);
		for (size_t i = files->all.count; i-- > 0;)
			if (files->all.items[i] == file)
				vec_remove(&files->all, i);
		files->closed++;
	}
	pthread_mutex_unlock(&files->lock);
	return is_taken;
}

uint64_t files_closed(const struct files *files)
{
	return files->closed;
}

static int compare_with_id(const void *id, const void *file)
{
	return COMPARE(*(const uint32_t *)id, (*(struct mapped_file *const *)file)->id);
}

bool files_have(struct files *files, uint32_t id)
{
	pthread_mutex_lock(&files->lock);
	bool is_in = files->all.count > 0 &&
		     bsearch(&id, files->all.items, files->all.count, sizeof(struct mapped_file *), compare_with_id);

	pthread_mutex_unlock(&files->lock);
	return is_in;
}

const struct mapped_file *files_get_recorded(struct files *files, const struct record *record, struct mapping *mapping)
{
	const union record_args *args = record_args(record);
	_close_ int dir_fd = proc_open(record->pid, NULL);

	*mapping = (struct mapping){.start = args->map.start,
				    .end = args->map.end,
				    .offset = args->map.offset,
				    .inode = args->map.inode,
				    .path = record_path(record)};
	return files_get(files, dir_fd, mapping);
}

bool mapped_file_bias(const struct mapped_file *file, const struct mapping *mapping, uint64_t *bias)
{
	uint64_t address;

	/* A 32-bit process has another vDSO than ours. */
	if (streq(file->path, VDSO_PATH) && mapping->start <= UINT32_MAX)
		return false;
	if (!file->elf || !elf_file_code_address(file->elf, mapping->offset, &address))
		return false;
	*bias = mapping->start - address;
	return true;
}
