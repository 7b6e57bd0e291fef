#include "cli/common/source.h"

#include "cli/common/console.h"
#include "lib/text/units.h"

int source_open(struct source *source, const char *socket, const char *capture, const struct name_options *options,
		struct error *error)
{
	int r = locate_capture(socket, capture, &source->path, error);

	if (r >= 0)
		r = reader_open(source->path, &source->reader, error);
	if (r >= 0)
		r = names_open(reader_dictionary(source->reader), options, &source->names, error);
	return r;
}

void source_close(struct source *source)
{
	progress_clear();
	names_free(source->names);
	reader_free(source->reader);
	free(source->path);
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
