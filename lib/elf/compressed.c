#include "lib/elf/compressed.h"

#include <lzma.h>
#include <sys/mman.h>
#include <zlib.h>
#include <zstd.h>

#include "lib/elf/cursor.h"

/* Debian 12's <elf.h> lacks it. */
#define COMPRESSED_BY_ZSTD 2
#define MOST_EXPANSION 4096
#define XZ_MAX_MEMORY_BYTES (128 * MIB)

static bool expand(uint32_t method, struct cursor from, struct blob *to)
{
	uLongf size = to->size;

	if (method == COMPRESSED_BY_ZSTD)
		return ZSTD_decompress(to->data, to->size, from.at, from.left) == to->size;
	return method == ELFCOMPRESS_ZLIB && uncompress(to->data, &size, from.at, from.left) == Z_OK &&
	       size == to->size;
}

struct blob section_expand(struct bytes section, bool is_class64, uint64_t limit)
{
	struct cursor cursor = cursor_at(section.data, section.size, 0);
	size_t word = is_class64 ? 8 : 4;
	uint32_t method = cursor_uint(&cursor, word);
	struct blob blob = {.size = cursor_uint(&cursor, word)};

	cursor_take(&cursor, word);
	if (cursor.failed || !blob.size || blob.size > limit || blob.size / MOST_EXPANSION > cursor.left)
		return (struct blob){0};
	blob.data = xcalloc(blob.size + 1, 1);
	if (!expand(method, cursor, &blob))
		blob_free(&blob);
	return blob;
}

static bool expand_xz_to(const struct blob *packed, int fd)
{
	_cleanup_(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, XZ_MAX_MEMORY_BYTES, 0);
	uint8_t chunk[32 * KIB];

	stream.next_in = packed->data;
	stream.avail_in = packed->size;
	while (status == LZMA_OK && stream.total_out <= ELF_MAX_TABLE_BYTES) {
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = lzma_code(&stream, LZMA_FINISH);
		if (write_all(fd, chunk, sizeof(chunk) - stream.avail_out) < 0)
			return false;
	}
	return status == LZMA_STREAM_END;
}

struct elf_file *file_open_mini_debug(const struct elf_file *file)
{
	_blob_ struct blob packed = file_load_section(file, file_section(file, ".gnu_debugdata"));
	_close_ int fd = packed.size ? memfd_create("gnu_debugdata", MFD_CLOEXEC) : -1;
	struct elf_file *mini = NULL;

	return fd >= 0 && expand_xz_to(&packed, fd) && elf_file_open(fd, &mini, NULL) == 0 ? mini : NULL;
}
