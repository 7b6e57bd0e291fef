/* tracectl export: writes a capture in another tool's format. */
#include "cli/export/export.h"

#include "cli/report/trust.h"
#include "cli/verbs/guard.h"
#include "lib/text/suggest.h"

#define PROFILE_NAMES "heap, alloc, locks, offcpu, cpu, mappings, descriptors, threads or pages"

extern const struct export_format *const __start_export_formats[] __attribute__((weak)), *const __stop_export_formats[]
	__attribute__((weak));

static void print_formats(struct out *out)
{
	out_text(out, "\nFormats:\n");
	for (const struct export_format *const *row = __start_export_formats; row < __stop_export_formats; row++)
		help_print_row(out, (*row)->name, (*row)->summary);
}

/* Prints a usage error if there is none. */
static const struct export_format *find_format(const char *name)
{
	_cleanup_(out_free) struct out all = OUT_TO_MEMORY;
	struct suggestion suggestion = {.typed = name};

	for (const struct export_format *const *row = __start_export_formats; row < __stop_export_formats; row++) {
		if (streq((*row)->name, name))
			return *row;
		suggestion_offer(&suggestion, (*row)->name);
		out_printf(&all, "%s%s", all.used ? ", " : "", (*row)->name);
	}
	if (suggestion.best)
		fail_usage("export", "there is no format \"%s\" (did you mean %s?)", name, suggestion.best);
	else
		fail_usage("export", "there is no format \"%s\"; the formats are %s", name, out_string(&all));
	return NULL;
}

static int option_profile(const struct cli_option *option, const char *text, struct error *error)
{
	for (enum export_profile profile = PROFILE_NONE + 1; profile < PROFILE_COUNT; profile++)
		if (streq(export_profile_name(profile), text)) {
			*(enum export_profile *)option->to = profile;
			return 0;
		}
	return error_set(error, EINVAL, "there is no profile \"%s\"; choose " PROFILE_NAMES, text);
}

static int check_job(const struct export_format *format, const struct export_job *job)
{
	if (!job->output)
		return fail_usage("export", "the output is missing: add -o %s", format->is_directory ? "DIR" : "FILE");
	if (format->takes_profile && job->profile == PROFILE_NONE)
		return fail_usage("export", "%s holds one profile: add --profile " PROFILE_NAMES, format->name);
	if (!format->takes_profile && (job->profile != PROFILE_NONE || job->idle))
		return fail_usage("export", "%s is not a profile, so it takes neither --profile nor --idle",
				  format->name);
	return filter_check(&job->filter, "export");
}

static int run_job(const struct export_format *format, struct export_job *job)
{
	struct error error;

	guard_output(format, job);
	if (export_run(format, job, &error) < 0)
		return fail_with(&error);
	trust_warn(reader_summary(job->source.reader));
	source_warn_of_window(&job->source, &job->filter);
	names_warn(job->source.names);
	return EXIT_DONE;
}

static int run_export(const struct global_options *global, int argc, char **argv)
{
	struct export_job job = {.filter = FILTER_ALL};
	const struct cli_option options[] = {
		{"output", 'o', "OUT", "the file or directory to create; - is standard output", option_string,
		 &job.output},
		OPTIONS_WINDOW(&job.filter),
		{"profile", 0, "PROFILE", "for pprof and folded: " PROFILE_NAMES, option_profile, &job.profile},
		{"idle", 0, NULL, "count idle waits in a profile too", option_flag, &job.idle},
		OPTIONS_NAMES(&job.name_options),
		{0},
	};
	struct command command = {
		.name = "export",
		.usage = "FORMAT CAPTURE -o OUT [OPTIONS]",
		.about = "Writes a capture in a format that other tools open. Nothing is overwritten, and an export "
			 "that "
			 "fails leaves nothing behind.\n" CAPTURE_HELP,
		.more_help = print_formats,
		.groups = {{"Options", options}},
		.examples = "tracectl export perfetto last -o server.pftrace\n"
			    "tracectl export pprof last --profile heap -o heap.pb.gz\n"
			    "tracectl export csv last --from 2s --to 3s -o events.csv",
		.min_operands = 2,
		.max_operands = 2,
	};
	struct error error;

	if (!command_parse(&command, argc, argv))
		return command.status;
	const struct export_format *format = find_format(command.operands[0]);
	if (!format || check_job(format, &job) != EXIT_DONE)
		return EXIT_USAGE;

	int r = source_open(&job.source, global->socket, command.operands[1], &job.name_options, &error);
	int status = r < 0 ? fail_with(&error) : run_job(format, &job);
	source_close(&job.source);
	return status;
}

VERB(.name = "export", .group = VERBS_READ, .summary = "write a capture for Perfetto, Trace Compass, pprof and others",
     .run = run_export);
