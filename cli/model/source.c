#include "cli/model/source.h"

#include "cli/term/console.h"
#include "lib/text/units.h"

bool image_path_is_program(const char *path)
{
	const char *suffix = strstr(basename(path), ".so");

	return path[0] == '/' && !(suffix && (suffix[3] == '\0' || suffix[3] == '.'));
}

/* A linker map has no build id, and on the wrong image it would give wrong names. So it goes to the image that it is
 * named after, or else to the capture's only program. */
static int find_mapped_program(struct source *source, const char *map, struct error *error)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	const char *name = basename(map), *extension = strrchr(name, '.');
	_free_ char *stem = xstrndup(name, extension ? (size_t)(extension - name) : strlen(name));
	_free_ char *only = NULL, *other = NULL;
	int r = reader_open(source->path, &reader, error);

	if (r < 0)
		return r;
	for (const struct entry *entry; (entry = reader_next(reader));) {
		if ((entry->type != EV_IMAGE_LOAD && entry->type != EV_SYNC_IMAGE) || entry->data_count == 0)
			continue;
		_free_ char *path = xstrndup(entry->data[0].data, entry->data[0].size);

		if (streq(basename(path), stem)) {
			source->map_program = TAKE_PTR(path);
			return 0;
		}
		if (!image_path_is_program(path))
			continue;
		if (!only)
			only = TAKE_PTR(path);
		else if (!other && !streq(path, only))
			other = TAKE_PTR(path);
	}
	if (other)
		return error_set(
			error, EINVAL,
			"cannot tell which program %s describes: the capture has %s and %s; name the map after "
			"its program, such as %s.map",
			map, only, other, basename(other));
	source->map_program = TAKE_PTR(only);
	return 0;
}

int source_open(struct source *source, const char *socket, const char *capture, const struct name_options *options,
		struct error *error)
{
	struct name_options naming = options ? *options : (struct name_options){0};
	int r = locate_capture(socket, capture, &source->path, error);

	if (r < 0)
		return r;
	r = reader_open(source->path, &source->reader, error);
	if (r < 0)
		return r;
	r = naming.map ? find_mapped_program(source, naming.map, error) : 0;
	if (r < 0)
		return r;
	naming.map_program = source->map_program;
	return names_open(reader_dictionary(source->reader), &naming, &source->names, error);
}

void source_close(struct source *source)
{
	progress_clear();
	names_close(source->names);
	reader_free(source->reader);
	free(source->path);
	free(source->map_program);
	*source = (struct source){0};
}

void source_show_progress(struct source *source)
{
	if (!source->quiet)
		progress_show("reading: %.0f%% of %s", 100 * reader_progress(source->reader), source->path);
}

void source_warn_of_window(const struct source *source, const struct filter *filter)
{
	const struct trace_summary *summary = reader_summary(source->reader);

	if (filter->from_ns > summary->to_ns || filter->to_ns < summary->from_ns)
		warning("--from and --to select nothing: the capture runs from %s to %s",
			format_duration(summary->from_ns).text, format_duration(summary->to_ns).text);
}
