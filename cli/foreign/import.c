#include "cli/foreign/import.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

static void add_note(struct import *import, const char *text)
{
	import_add(import, &(struct entry){.time_ns = import->now_ns,
					   .type = EV_NOTE,
					   .cpu = ENTRY_NO_CPU,
					   .as.NOTE = {.kind = NOTE_WARNING},
					   .arg_count = EVENT_ARG_INDEX(NOTE, kind) + 1,
					   .data = {bytes_of(text)},
					   .data_count = 1});
}

void import_warn(struct import *import, const char *format, ...)
{
	struct error warning;
	va_list args;

	va_start(args, format);
	vsnprintf(warning.text, sizeof(warning.text), format, args);
	va_end(args);
	if (import->builder)
		add_note(import, warning.text);
	else
		vec_push(&import->early_warnings, xstrdup(warning.text));
}

int import_begin(struct import *import, uint32_t zones, struct error *error)
{
	int result = builder_open(import->dir_fd, &import->info, &import->builder, error);

	if (result < 0)
		return result;
	for (uint64_t zone = 0; zone < ZONE_COUNT; zone++)
		if ((zones | ZONE_BIT(ZONE_PROCESS)) & ZONE_BIT(zone))
			import_add(import, &(struct entry){.type = EV_ZONE_STATE,
							   .cpu = ENTRY_NO_CPU,
							   .flags = ENTRY_RESYNC,
							   .as.ZONE_STATE = {.zone = zone, .state = ZONE_ON},
							   .arg_count = EVENT_ARG_INDEX(ZONE_STATE, state) + 1});
	VEC_FOREACH(text, &import->early_warnings)
		add_note(import, *text);
	return 0;
}

void import_add(struct import *import, const struct entry *entry)
{
	import->now_ns = MAX(import->now_ns, entry->time_ns);
	builder_add(import->builder, entry);
}

static void name_capture(struct import *import)
{
	_free_ char *path = xstrdup(import->path);

	snprintf(import->info.name, sizeof(import->info.name), "%s", basename(path));
	import->info.id = trace_id_random();
	if (getrandom(&import->info.uid, sizeof(import->info.uid), GRND_NONBLOCK) < 0)
		import->info.uid = clock_ns(CLOCK_REALTIME);
}

static int import_file(struct import *import, struct error *error)
{
	static const uint8_t zstd_magic[] = {0x28, 0xb5, 0x2f, 0xfd};
	_free_ char *content = NULL;
	size_t size;
	int result = read_file_at(AT_FDCWD, import->path, IMPORT_MAX_BYTES, &content, &size);

	if (result == -EFBIG)
		return error_set(error, result,
				 "it is larger than the limit of 1 GiB; import its beginning, cut with head -c");
	if (result < 0)
		return error_set(error, result, "%m");
	if (size == 0)
		return error_set(error, ENODATA, "it is empty");
	if (size >= sizeof(zstd_magic) && memcmp(content, zstd_magic, sizeof(zstd_magic)) == 0)
		return error_set(error, EINVAL,
				 "it is compressed with zstd; a capture's slice needs no import, and anything else "
				 "needs zstd -d first");
	return import_rtems(import, (struct bytes){(uint8_t *)content, size}, error);
}

int import_run(struct import *import, struct error *error)
{
	_close_ int log_fd = open(import->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct error cause;
	int result;

	name_capture(import);
	if (log_fd >= 0)
		result = import_maple(import, log_fd, &cause);
	else if (errno == ENOTDIR && import->sinfo)
		result = error_set(&cause, EINVAL, "--sinfo goes with a Maple log, which is a directory");
	else
		result = import_file(import, &cause);
	if (result == 0)
		result = builder_finish(import->builder, import->now_ns, &cause);
	if (result == -ENOEXEC)
		return error_set(
			error, result,
			"cannot import %s: it is not an RTEMS record stream, its text form or a Maple log's directory",
			import->path);
	return result < 0 ? error_set(error, result, "cannot import %s: %s", import->path, cause.text) : 0;
}

void import_free(struct import *import)
{
	builder_free(import->builder);
	VEC_FOREACH(text, &import->early_warnings)
		free(*text);
	vec_free(&import->early_warnings);
}
