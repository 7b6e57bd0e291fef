#include "cli/launch/program_traits.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define INTERPRETER_DEPTH_LIMIT 5 /* the kernel's */

struct loader loader_find(const char *maps, uint64_t entry)
{
	_free_ char *copy = xstrdup(maps);
	struct loader loader = {0};
	const char *entry_file = NULL, *first_file = NULL;
	bool several_files = false;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		const char *file = strchr(line, '/');
		uint64_t start, end;

		if (!file || sscanf(line, "%" SCNx64 "-%" SCNx64, &start, &end) != 2)
			continue;
		first_file = first_file ?: file;
		several_files |= !streq(file, first_file);
		if (entry >= start && entry < end) {
			loader = (struct loader){.start = start, .end = end, .is_libc = strstr(file, "musl") != NULL};
			entry_file = file;
		}
	}
	loader.maps_all_first = several_files && entry_file && starts_with(strrchr(entry_file, '/'), "/ld-linux");
	/* exec maps the program and its loader. One file alone is a static program, or a loader that was run by name.
	 */
	if (entry_file && (several_files || starts_with(strrchr(entry_file, '/'), "/ld-")))
		return loader;
	return (struct loader){0};
}

/* Looks for the runtime's own complaint, which is there however it was linked, and also in a stripped file. */
static bool constants_mention_ptrace(Elf *elf)
{
	static const char complaint[] = "LeakSanitizer does not work under ptrace";
	size_t names;

	if (elf_getshdrstrndx(elf, &names) < 0)
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
		const Elf_Data *data = name && streq(name, ".rodata") ? elf_rawdata(section, NULL) : NULL;

		if (data && data->d_buf)
			return memmem(data->d_buf, data->d_size, complaint, sizeof(complaint) - 1);
	}
	return false;
}

bool program_checks_leaks(struct map *cache, int dir_fd, const char *path)
{
	struct stat status;
	bool added;

	if (fstatat(dir_fd, path, &status, 0) < 0 || !S_ISREG(status.st_mode))
		return false;

	uint64_t changed_ns = status.st_ctim.tv_sec * NS_PER_SEC + status.st_ctim.tv_nsec;
	bool *answer =
		map_put(cache, hash_mix(hash_mix(hash_mix(0, status.st_dev), status.st_ino), changed_ns), &added);
	if (added) {
		_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		Elf *elf = fd >= 0 && elf_version(EV_CURRENT) != EV_NONE ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;

		*answer = elf && constants_mention_ptrace(elf);
		elf_end(elf);
	}
	return *answer;
}

bool program_gains_privileges(const char *path)
{
	char head[257];

	for (int depth = 0; path && depth <= INTERPRETER_DEPTH_LIMIT; depth++) {
		struct stat status;
		char *rest;

		if (stat(path, &status) < 0)
			return false;
		if (status.st_mode & (S_ISUID | S_ISGID) || getxattr(path, "security.capability", NULL, 0) > 0)
			return true;

		_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		ssize_t size = fd < 0 ? 0 : read(fd, head, sizeof(head) - 1);
		head[MAX(size, 0)] = '\0';
		path = starts_with(head, "#!") ? strtok_r(head + 2, " \t\n", &rest) : NULL;
	}
	return false;
}
