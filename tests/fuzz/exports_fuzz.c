/* What comes after the reader: an input is the frames of a slice, which goes through the model into an export. The
 * page holds every report. */
#include "cli/export/export.h"
#include "tests/fuzz/scratch.h"

extern const struct export_format export_format_ctf, export_format_html, export_format_maple, export_format_perfetto,
	export_format_pprof;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct export_format *const formats[] = {&export_format_ctf, &export_format_html,
							      &export_format_maple, &export_format_perfetto,
							      &export_format_pprof};
	struct error error;

	scratch_reset();
	scratch_write_frames("slice", (struct bytes){data, size});
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct export_job job = {.filter = size % 4 ? FILTER_ALL : (struct filter){25, 65},
					 .profile = formats[i]->takes_profile ? 1 + size % (PROFILE_COUNT - 1)
									      : PROFILE_NONE};

		if (source_open(&job.source, NULL, scratch_path("slice"), NULL, &error) == 0) {
			job.output = scratch_path(formats[i]->name);
			export_run(formats[i], &job, &error);
		}
		source_close(&job.source);
	}
	return 0;
}
