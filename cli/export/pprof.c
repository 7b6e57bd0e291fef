/* tracectl export pprof. Protobuf messages merge when they are joined, so the profile goes out a member at a time. */
#define ZLIB_CONST
#include <zlib.h>

#include "cli/export/callpath.h"
#include "cli/export/pass.h"
#include "cli/export/profile.h"
#include "cli/report/trust.h"
#include "lib/text/escape.h"
#include "proto/pprof.pb-c.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
#define GZIP_CHUNK_BYTES (16 * KIB)

struct pprof {
	struct export_job *job;
	const struct dictionary *dictionary;
	z_stream gzip;
	struct out packed;
	struct texts texts;
	struct map mappings, locations, functions; /* those that are written */
};

static void compress_packed(struct pprof *pprof, int flush)
{
	pprof->gzip.next_in = (const Bytef *)pprof->packed.data;
	pprof->gzip.avail_in = TAKE(pprof->packed.used, 0);
	do {
		pprof->gzip.next_out = (Bytef *)out_reserve(pprof->job->out, GZIP_CHUNK_BYTES);
		pprof->gzip.avail_out = GZIP_CHUNK_BYTES;
		deflate(&pprof->gzip, flush);
		pprof->job->out->used += GZIP_CHUNK_BYTES - pprof->gzip.avail_out;
	} while (pprof->gzip.avail_out == 0);
}

static void write_part(struct pprof *pprof, const Pprof__Profile *part)
{
	uint8_t *room = (uint8_t *)out_reserve(&pprof->packed, pprof__profile__get_packed_size(part));

	pprof->packed.used += pprof__profile__pack(part, room);
	if (pprof->packed.used >= GZIP_CHUNK_BYTES)
		compress_packed(pprof, Z_NO_FLUSH);
}

/* Adds one to a repeated member of the profile. */
#define WRITE_ONE(pprof, member, value)                     \
	do {                                                \
		Pprof__Profile part = PPROF__PROFILE__INIT; \
		__typeof__(*part.member) one = (value);     \
                                                            \
		part.n_##member = 1;                        \
		part.member = &one;                         \
		write_part(pprof, &part);                   \
	} while (0)

/* pprof prints text as it finds it, so it is escaped here. */
static int64_t text_index(struct pprof *pprof, const char *raw)
{
	bool added;
	uint32_t index = texts_number(&pprof->texts, raw, &added);

	if (added) {
		_free_ char *text = escaped(raw);

		WRITE_ONE(pprof, texts, text);
	}
	return index;
}

static uint64_t mapping_id(struct pprof *pprof, uint32_t image_id)
{
	const struct image *image = dictionary_image(pprof->dictionary, image_id);
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	bool added;

	if (!image)
		return 0;
	map_put(&pprof->mappings, image_id, &added);
	if (added) {
		_free_ char *build_id = image_build_id_text(image);

		mapping.id = image_id;
		mapping.limit = INT64_MAX; /* addresses are the file's own, so nothing is taken off them */
		mapping.path_text = text_index(pprof, image->path);
		mapping.build_id_text = text_index(pprof, build_id);
		mapping.has_functions = true;
		WRITE_ONE(pprof, mappings, &mapping);
	}
	return image_id;
}

static uint64_t function_id(struct pprof *pprof, const char *name, const char *file)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.name_text = text_index(pprof, name);
	function.file_text = text_index(pprof, file ?: "");

	uint64_t *id = map_put(&pprof->functions, (uint64_t)function.name_text << 32 | function.file_text, NULL);

	if (!*id) {
		function.id = *id = pprof->functions.count;
		WRITE_ONE(pprof, functions, &function);
	}
	return *id;
}

/* A location's frames: those of its inlined functions, and then its own. */
static uint64_t location_id(struct pprof *pprof, const struct frame_name *const *frames, uint32_t count)
{
	const struct frame_name *outermost = frames[count - 1];
	const struct location *known = dictionary_location(pprof->dictionary, outermost->location);
	uint64_t *id = map_put(&pprof->locations, callpath_frame_key(outermost), NULL);
	Pprof__Location location = PPROF__LOCATION__INIT;

	if (*id)
		return *id;
	_free_ Pprof__Location__Line *lines = xcalloc(count, sizeof(*lines));
	_free_ Pprof__Location__Line **pointers = xcalloc(count, sizeof(void *));

	location.id = *id = pprof->locations.count;
	if (known) {
		location.mapping_id = mapping_id(pprof, known->image);
		location.address = known->offset - known->is_return;
	}
	for (uint32_t i = 0; i < count; i++) {
		pprof__location__line__init(&lines[i]);
		lines[i].function_id = function_id(pprof, frames[i]->function, frames[i]->file);
		lines[i].number = frames[i]->line;
		pointers[i] = &lines[i];
	}
	location.n_lines = count;
	location.lines = pointers;
	WRITE_ONE(pprof, locations, &location);
	return location.id;
}

/* pprof takes the first mapping for the program. */
static void write_program_mapping(struct pprof *pprof, const struct profile *profile)
{
	VEC_FOREACH(sample, &profile->samples) {
		struct callpath path;

		callpath_of(pprof->job->source.names, sample->stack, sample->call_site, &path);
		while (path.depth > 0) {
			const struct location *at =
				dictionary_location(pprof->dictionary, path.frames[--path.depth]->location);
			const struct image *image = at ? dictionary_image(pprof->dictionary, at->image) : NULL;

			if (image && image->path[0] == '/' && !strstr(image->path, ".so")) {
				mapping_id(pprof, at->image);
				return;
			}
		}
	}
}

static void write_sample(struct pprof *pprof, const struct profile *profile, const struct sample *sample)
{
	Pprof__Sample written = PPROF__SAMPLE__INIT;
	Pprof__Label label = PPROF__LABEL__INIT, *labels = &label;
	int64_t values[] = {sample->count, sample->amount};
	struct callpath path;
	uint64_t ids[ARRAY_SIZE(path.frames)];

	callpath_of(pprof->job->source.names, sample->stack, sample->call_site, &path);
	for (uint32_t i = 0, count; i < path.depth; i += count) {
		count = path.frames[i]->inline_depth + 1;
		ids[written.n_location_ids++] = location_id(pprof, &path.frames[i], count);
	}
	label.key_text = text_index(pprof, profile->kind->group_name);
	label.value_text = text_index(pprof, profile->groups.all.items[sample->group]);
	written.location_ids = ids;
	written.n_values = ARRAY_SIZE(values);
	written.values = values;
	written.n_labels = 1;
	written.labels = &labels;
	WRITE_ONE(pprof, samples, &written);
}

static void write_measure(struct pprof *pprof, const char *name, const char *unit)
{
	Pprof__Measure measure = PPROF__MEASURE__INIT;

	measure.name_text = text_index(pprof, name);
	measure.unit_text = text_index(pprof, unit);
	WRITE_ONE(pprof, measures, &measure);
}

static void write_warning(void *context, const char *text)
{
	struct pprof *pprof = context;
	_free_ char *comment = xasprintf("Warning: %s", text);

	WRITE_ONE(pprof, comment_texts, text_index(pprof, comment));
}

/* pprof prints the comments above each of its reports. */
static void write_trust(struct pprof *pprof, const struct profile *profile)
{
	const char *sampling = profile_sampling_text(profile, pprof->job);
	const struct trace_summary *summary = reader_summary(pprof->job->source.reader);
	struct span window = pass_window(pprof->job);
	_free_ char *line = pass_trust_line(pprof->job);
	Pprof__Profile times = PPROF__PROFILE__INIT;

	WRITE_ONE(pprof, comment_texts, text_index(pprof, line));
	if (sampling)
		write_warning(pprof, sampling);
	trust_each_caveat(summary, write_warning, pprof);
	if (summary->info.untimed)
		return;
	times.unix_time_ns = summary->info.realtime_ns ? summary->info.realtime_ns + window.begin_ns : 0;
	/* pprof divides by this for its rates. */
	times.duration_ns = profile_coverage(profile, pprof->job).recorded_ns;
	write_part(pprof, &times);
}

static int write_pprof(struct export_job *job, struct error *error)
{
	_cleanup_(profile_free) struct profile profile = {0};
	struct pprof pprof = {
		.job = job,
		.dictionary = reader_dictionary(job->source.reader),
		.packed = OUT_TO_MEMORY,
		.texts = TEXTS_EMPTY,
		.mappings = MAP_OF(bool),
		.locations = MAP_OF(uint64_t),
		.functions = MAP_OF(uint64_t),
	};
	int r = profile_read(&profile, job, error);

	if (r < 0)
		return r;
	if (deflateInit2(&pprof.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return error_set(error, ENOMEM, "cannot compress %s: %m", job->output);

	text_index(&pprof, "");
	write_measure(&pprof, profile.kind->count_name, "count");
	write_measure(&pprof, profile.kind->amount_name, profile.kind->unit);
	write_trust(&pprof, &profile);
	write_program_mapping(&pprof, &profile);
	VEC_FOREACH(sample, &profile.samples)
		write_sample(&pprof, &profile, sample);
	compress_packed(&pprof, Z_FINISH);

	deflateEnd(&pprof.gzip);
	out_free(&pprof.packed);
	texts_free(&pprof.texts);
	map_free(&pprof.mappings);
	map_free(&pprof.locations);
	map_free(&pprof.functions);
	return 0;
}

EXPORT_FORMAT(pprof, .summary = "a profile for go tool pprof", .takes_profile = true, .write = write_pprof);
