#include "tests/fuzz/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/text/out.h"

#define SEPARATOR "\n--next--\n"

static char root[64];

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind;
	return walk->level ? remove(path) : 0;
}

static void empty_root(void)
{
	nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_root(void)
{
	empty_root();
	rmdir(root);
}

const char *scratch_path(const char *name)
{
	static char paths[4][128];
	static unsigned next;
	char *path = paths[next++ % ARRAY_SIZE(paths)];

	snprintf(path, sizeof(*paths), "%s/%s", root, name);
	return path;
}

void scratch_reset(void)
{
	if (!root[0]) {
		snprintf(root, sizeof(root), "%s/tracerd-fuzz-XXXXXX", access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm");
		if (!mkdtemp(root))
			abort();
		atexit(remove_root);
	}
	empty_root();
}

void scratch_write(const char *name, struct bytes content)
{
	_close_ int fd = open(scratch_path(name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 || write_all(fd, content.data, content.size) < 0)
		abort();
}

static struct bytes take_part(struct bytes *input)
{
	const uint8_t *end = memmem(input->data, input->size, SEPARATOR, strlen(SEPARATOR));
	struct bytes part = {input->data, end ? (size_t)(end - input->data) : input->size};
	size_t taken = part.size + (end ? strlen(SEPARATOR) : 0);

	*input = (struct bytes){input->data + taken, input->size - taken};
	return part;
}

void scratch_write_parts(const char *const *names, struct bytes input)
{
	for (; *names && input.size; names++)
		scratch_write(*names, take_part(&input));
}

void scratch_write_frames(const char *name, struct bytes input)
{
	_cleanup_(out_free) struct out file = OUT_TO_MEMORY;

	while (input.size) {
		struct bytes part = take_part(&input);
		size_t room = ZSTD_compressBound(part.size);

		file.used += ZSTD_compress(out_reserve(&file, room), room, part.data, part.size, 1);
	}
	scratch_write(name, (struct bytes){(uint8_t *)file.data, file.used});
}
