/* tracectl import: makes a capture of an RTEMS recording or a Maple log. */
#include "cli/foreign/import.h"

#include <inttypes.h>

#include "cli/export/export.h"
#include "cli/report/trust.h"
#include "cli/verbs/guard.h"

/* An import is run as an export, whose driver sees to it that the output is either whole or gone. */
struct import_job {
	struct export_job export;
	struct import import;
};

static int write_capture(struct export_job *export, struct error *error)
{
	struct import *import = &((struct import_job *)export)->import;

	import->dir_fd = export->dir_fd;
	return import_run(import, error);
}

static int describe(const char *path)
{
	_cleanup_(reader_freep) struct reader *reader = NULL;
	struct error error;

	if (reader_open(path, &reader, &error) < 0)
		return fail_with(&error);
	while (reader_next(reader))
		;
	trust_warn(reader_summary(reader));
	notice("imported %" PRIu64 " events into %s", reader_summary(reader)->events, path);
	return EXIT_DONE;
}

static int run_import(const struct global_options *global, int argc, char **argv)
{
	static const struct export_format capture = {.name = "a capture", .is_directory = true, .write = write_capture};
	struct import_job job = {};
	const struct cli_option options[] = {
		{"output", 'o', "DIR", "the capture to create", option_string, &job.export.output},
		{"sinfo", 0, "FILE", "a Maple log's sinfo.db, unless it is in the log's directory", option_string,
		 &job.import.sinfo},
		{0},
	};
	struct command command = {
		.name = "import",
		.usage = "FILE -o DIR [OPTIONS]",
		.about = "Makes an ordinary capture of an RTEMS record stream, its text form or a Maple log's "
			 "directory. The format is "
			 "recognised by content. Nothing is overwritten, and an import that fails leaves nothing "
			 "behind.",
		.groups = {{"Options", options}},
		.examples = "tracectl import records.bin -o board.trace\n"
			    "tracectl import trace-log --sinfo sinfo.db -o maple.trace",
		.min_operands = 1,
		.max_operands = 1,
	};
	struct error error;

	(void)global;
	if (!command_parse(&command, argc, argv))
		return command.status;
	if (!job.export.output)
		return fail_usage("import", "the output is missing: add -o DIR");
	job.import.path = streq(command.operands[0], "-") ? "/dev/stdin" : command.operands[0];
	guard_output(&capture, &job.export);
	int result = export_run(&capture, &job.export, &error);

	import_free(&job.import);
	return result < 0 ? fail_with(&error) : describe(job.export.output);
}

VERB(.name = "import", .group = VERBS_READ, .summary = "make a capture of an RTEMS recording or a Maple log",
     .run = run_import);
