#include "cli/fleet/reading.h"

#include <stdio.h>
#include <sys/stat.h>

#define WHOLE_SYSTEM "the whole system"

static bool is_peer(const struct model *model, uint32_t pid)
{
	const struct process *process = model_end_process(model, &(struct other_end){.pid = pid});

	return process && process->peer_of;
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct fleet_reading *reading = context;
	uint32_t pid = entry->pid ?: entry->tid;

	(void)thread;
	if (entry->type == EV_PROCESS_EXEC && entry->as.PROCESS_EXEC.pid == reading->first_pid)
		reading->program = 0;
	if (entry->type != EV_IMAGE_LOAD && entry->type != EV_SYNC_IMAGE)
		return;
	uint32_t id = entry->as.IMAGE_LOAD.image;
	const struct image *image = dictionary_image(reading->run.input.dictionary, id);

	if (!image || !image->path)
		return;
	reading->first_pid = reading->first_pid ?: pid;
	if (!reading->program && pid == reading->first_pid && image_path_is_program(image->path))
		reading->program = id;
	if (image->build_id.size == 0 || map_get(&reading->seen_images, id) || is_peer(reading->run.input.model, pid))
		return;
	map_put(&reading->seen_images, id, NULL);
	vec_push(&reading->images, id);
}

/* "nginx" for nginx.service and for nginx@2.service. What runs in a login session or a container is named after its
 * program. */
static void name_service(struct fleet_reading *reading)
{
	const struct trace_info *info = &reading->run.input.summary->info;
	const struct process *first = model_process_at(reading->run.input.model, 0);
	const char *suffix = strrchr(info->unit, '.'), *name = first && first->name[0] ? first->name : info->name;
	size_t length = strlen(name);

	if (starts_with(info->target, WHOLE_SYSTEM)) {
		name = "system";
		length = strlen(name);
	} else if (suffix && streq(suffix, ".service") && !starts_with(info->unit, "user@")) {
		name = info->unit;
		length = MIN(strcspn(name, "@"), (size_t)(suffix - name));
	}
	snprintf(reading->service, sizeof(reading->service), "%.*s", (int)length, name);
}

/* Captures of release 0.1.0 have no id, and the snapshots of one recorder share their uid. */
static struct trace_id_text id_of(const struct trace_summary *summary)
{
	uint64_t halves[] = {summary->info.uid, hash_text(summary->from_ns, summary->info.name)};
	struct trace_id id = summary->info.id;

	if (!trace_id_is_set(id))
		memcpy(id.bytes, halves, sizeof(id.bytes));
	return trace_id_format(id);
}

static int check(const struct source *source, struct error *error)
{
	const struct trace_info *info = &reader_summary(source->reader)->info;
	struct stat status;

	if (stat(source->path, &status) == 0 && !S_ISDIR(status.st_mode))
		return error_set(error, ENOTDIR, "%s is one slice; push the capture's directory", source->path);
	if (info->source[0] || info->untimed || info->realtime_ns == 0)
		return error_set(error, EINVAL,
				 "%s is imported or has no date, so it has no place in a fleet's history",
				 source->path);
	return 0;
}

int fleet_reading_take(struct fleet_reading *reading, const char *socket, const char *capture,
		       const struct name_options *names, struct error *error)
{
	static const struct observer observer = {.entry = on_entry, .entry_zones = ZONE_BIT(ZONE_PROCESS)};
	struct report_run *run = &reading->run;
	const struct report_kind *waits;
	int r = source_open(&run->source, socket, capture, names, error);

	if (r < 0)
		return r;
	r = check(&run->source, error);
	if (r < 0)
		return r;
	r = report_kind_find("waits", false, &waits, error);
	if (r < 0)
		return r;
	struct model *model = model_new(reader_coverage(run->source.reader), 0, UINT64_MAX);

	reading->options.filter = FILTER_ALL;
	reading->seen_images = MAP_OF(bool);
	run->input = report_input_of(&run->source, model, &reading->options);
	run->report = report_new(&summary_report, &run->input);
	reading->waits = report_new(waits, &run->input);
	model_observe(model, &observer, reading);
	for (const struct entry *entry; (entry = source_next(&run->source));)
		model_add(model, entry);
	const struct trace_summary *summary = run->input.summary;

	model_finish(model, summary->to_ns);
	report_conclude(run->report);
	report_conclude(reading->waits);
	if (summary->events == 0 || summary->to_ns <= summary->from_ns)
		return error_set(error, ENODATA, "%s has no events that can be read", run->source.path);
	name_service(reading);
	reading->id = id_of(summary);
	reading->start = (summary->info.realtime_ns + summary->from_ns) / NS_PER_SEC;
	return 0;
}

struct report *fleet_reading_report(const struct fleet_reading *reading, const char *name)
{
	struct report *part;

	for (size_t i = 0; (part = summary_part(reading->run.report, i)); i++)
		if (streq(part->kind->name, name))
			return part;
	return streq(name, reading->waits->kind->name) ? reading->waits : reading->run.report;
}

void fleet_reading_free(struct fleet_reading *reading)
{
	report_free(reading->waits);
	report_run_free(&reading->run);
	vec_free(&reading->images);
	map_free(&reading->seen_images);
}
