/* What an export format gets from the driver. A format is one file that ends with its row:
 * EXPORT_FORMAT(csv, .summary = "...", .write = write_csv). The driver opens the capture, makes the output, prints the
 * capture's warnings, and removes the output if the format fails or the user interrupts it. */
#pragma once

#include "cli/model/source.h"

enum export_profile {
	PROFILE_NONE,
	PROFILE_HEAP,
	PROFILE_ALLOC,
	PROFILE_LOCKS,
	PROFILE_OFFCPU,
	PROFILE_CPU,
	PROFILE_MAPPINGS,
	PROFILE_DESCRIPTORS,
	PROFILE_THREADS,
	PROFILE_PAGES,
	PROFILE_COUNT,
};

/* What of the output is the export's to remove. */
struct export_claim {
	bool made;      /* it created the file or directory */
	bool removable; /* all that it holds is the export's */
};

struct export_job {
	/* Not yet read. A format may open source.path again for a first pass of its own. */
	struct source source;
	struct name_options name_options; /* that the source was opened with */
	/* Only its window is set. The format applies it, since what came before it may matter. */
	struct filter filter;
	enum export_profile profile; /* never PROFILE_NONE for a format that takes one */
	bool idle;
	const char *output;         /* for messages */
	struct out *out;            /* a file format's output; the driver flushes and checks it */
	int dir_fd;                 /* a directory format's output, which is empty */
	struct export_claim *claim; /* where the driver notes that, for another process to see; may be NULL. It stays
				       after a success. */
};

struct export_format {
	const char *name;
	const char *summary;
	bool is_directory;
	bool is_text;       /* it may go to a terminal */
	bool takes_profile; /* --profile is required, and --idle allowed */
	/* Returns 0, or a negative errno with `error` filled in. */
	int (*write)(struct export_job *job, struct error *error);
};

/* The next entry of the whole capture, or NULL. It shows progress, and ends early once `out` has failed. */
const struct entry *export_next(struct export_job *job);

const char *export_profile_name(enum export_profile profile);

/* Makes job->output, which must not exist or else be an empty directory, and has the format fill it. "-" is standard
 * output. The caller has set the job's source, filter, profile and output. */
int export_run(const struct export_format *format, struct export_job *job, struct error *error);
/* Removes what is claimed, and the claim with it. False if nothing is. */
bool export_remove(const struct export_format *format, const char *path, struct export_claim *claim);

/* Defines export_format_NAME. The linker gathers the rows into the table that the verb reads. */
#define EXPORT_FORMAT(id, ...)                                                                                      \
	const struct export_format export_format_##id = {.name = #id, __VA_ARGS__};                                 \
	static const struct export_format *const export_row_##id __attribute__((used, section("export_formats"))) = \
		&export_format_##id
