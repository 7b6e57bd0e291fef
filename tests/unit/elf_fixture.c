#include "tests/unit/elf_fixture.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

const char *fixture_path(const char *name)
{
	static char path[PATH_MAX];
	char self[PATH_MAX] = "";

	if (name[0] == '/')
		return name;
	assert_true(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
	snprintf(path, sizeof(path), "%s/fixtures/%s", dirname(dirname(self)), name);
	return path;
}

struct elf_file *fixture_open(const char *name)
{
	_close_ int fd = open(fixture_path(name), O_RDONLY | O_CLOEXEC);
	struct elf_file *file = NULL;
	struct error error;

	if (elf_file_open(fd, &file, &error) < 0)
		fail_msg("%s: %s", name, error.text);
	return file;
}

struct elf_symbol fixture_symbol(struct elf_file *file, const char *name)
{
	struct elf_symbol symbol = {0};

	if (!elf_file_lookup(file, name, &symbol))
		fail_msg("no symbol %s", name);
	return symbol;
}

uint64_t fixture_address(struct elf_file *file, const char *name)
{
	return fixture_symbol(file, name).address;
}

struct extent fixture_function(struct elf_file *file, const char *name)
{
	struct elf_symbol symbol = fixture_symbol(file, name);

	return (struct extent){symbol.address, symbol.address + symbol.size};
}

int fixture_memfd(const void *data, size_t size)
{
	int fd = memfd_create("fixture", MFD_CLOEXEC);

	assert_int_equal(write_all(fd, data, size), 0);
	return fd;
}

int fixture_copy(const char *name)
{
	_free_ char *data = NULL;
	size_t size = 0;

	assert_int_equal(read_file_at(AT_FDCWD, fixture_path(name), 64 * MIB, &data, &size), 0);
	return fixture_memfd(data, size);
}

static char scratch[] = "/tmp/tracerd-elf-XXXXXX";

static void remove_scratch(void)
{
	_free_ char *command = xasprintf("rm -rf %s", scratch);

	if (system(command) != 0)
		fprintf(stderr, "cannot remove %s\n", scratch);
}

const char *fixture_scratch(const char *name)
{
	static char path[PATH_MAX];

	if (!*path) {
		assert_non_null(mkdtemp(scratch));
		atexit(remove_scratch);
		_free_ char *command = xasprintf("ln -s '%s'* %s", fixture_path(""), scratch);

		assert_int_equal(system(command), 0);
	}
	snprintf(path, sizeof(path), "%s/%s", scratch, name);
	return path;
}

void fixture_shell(const char *format, ...)
{
	_free_ char *command = NULL;
	va_list arguments;

	va_start(arguments, format);
	assert_true(vasprintf(&command, format, arguments) > 0);
	va_end(arguments);
	_free_ char *whole = xasprintf("cd '%s' && %s", fixture_scratch(""), command);

	assert_int_equal(system(whole), 0);
}
