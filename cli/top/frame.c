#include "cli/top/frame.h"

#define BRIEF_FRAMES 4

char *finding_sentence(const struct finding *finding)
{
	return xasprintf("%s: %s", finding_cause_title(finding->cause), finding->text);
}

const struct finding *first_finding(const struct service_row *service)
{
	return service->findings.count > 0 ? &service->findings.items[0].finding : NULL;
}

struct builder {
	struct service_row *service;
	const struct report *report;
	struct map thread_rows; /* from a thread's index to its row's */
};

/* Takes `doing` over. */
static uint32_t add_place(struct builder *builder, char *doing, uint32_t site, enum wait_class class)
{
	struct stack_names names = site_frames(builder->report, site);
	struct place place = {.doing = doing, .class = class};

	if (site)
		place.brief = site_text(builder->report, site, class == WAIT_NONE ? SITE_WHOLE_TOP : SITE_WITHOUT_LIBC,
					BRIEF_FRAMES);
	for (uint32_t i = 0; i < names.count; i++)
		vec_push(&place.frames, xstrdup(names.frames[i]));
	vec_push(&builder->service->places, place);
	vec_push(&builder->service->row.stays, (struct stay){.place = builder->service->places.count - 1});
	return builder->service->places.count - 1;
}

static void add_stay(struct builder *builder, const struct thread *thread, struct stay stay)
{
	const size_t *index = map_get(&builder->thread_rows, thread->index);

	if (!index)
		return;
	vec_push(&builder->service->threads.items[*index].stays, stay);
	builder->service->row.stays.items[stay.place].ns += stay.ns;
}

static void add_threads(struct builder *builder, const struct evidence *evidence)
{
	_cleanup_(map_free) struct map pids = MAP_OF(bool), running = MAP_OF(uint32_t);
	struct service_row *service = builder->service;
	bool is_new;

	THREADS_FOREACH(known, evidence)
	{
		const struct thread *thread = known->thread;

		*(size_t *)map_put(&builder->thread_rows, thread->index, NULL) = service->threads.count;
		vec_push(&service->threads, (struct row){.key = thread->tid,
							 .name = xstrdup(thread_label(thread, 0).text),
							 .pid = thread->process->pid,
							 .tid = thread->tid,
							 .time = known->time});
		memcpy(service->threads.items[service->threads.count - 1].thread_name, thread->name, NAME_BYTES);
		map_put(&pids, thread->process->index, &is_new);
		if (is_new && !thread->process->exited)
			vec_push(&service->pids, thread->process->pid);
		VEC_FOREACH(item, &known->samples.items) {
			uint32_t *place = map_put(&running, item->key.site, &is_new);

			if (is_new)
				*place = add_place(builder, xstrdup("running"), item->key.site, WAIT_NONE);
			/* The samples divide the running time, which is known better than they would tell. */
			double ns = share_of(item->ns, known->samples.ns) * (double)known->time.running_ns;

			add_stay(builder, thread, (struct stay){.place = *place, .ns = (uint64_t)ns});
		}
	}
}

static void add_waits(struct builder *builder, const struct evidence *evidence)
{
	VEC_FOREACH(each, &evidence->waits->rows) {
		const struct wait_row *row = *each;

		if (!evidence_of(evidence, row->doing.thread))
			continue;
		uint32_t place = add_place(builder, doing_text(builder->report, &row->doing), row->doing.stack,
					   evidence_class_of(evidence, row));

		VEC_FOREACH(item, &row->threads.items)
			add_stay(builder, item->key.thread, (struct stay){.place = place, .ns = item->ns});
	}
}

static int most_telling_first(const void *a, const void *b, void *places)
{
	const struct stay *x = a, *y = b;
	const struct place *all = places;

	return COMPARE(all[x->place].class == WAIT_IDLE, all[y->place].class == WAIT_IDLE) ?: COMPARE(y->ns, x->ns) ?: COMPARE(x->place, y->place);
}

static void sort_stays(const struct service_row *service, struct row *row)
{
	if (row->stays.count > 1)
		qsort_r(row->stays.items, row->stays.count, sizeof(*row->stays.items), most_telling_first,
			service->places.items);
}

/* The whole history tells growth from a sawtooth or a warm-up, which a few seconds cannot. But it is slow to see growth
 * that has just begun, and calls that too short to tell. Returns whether there is any such. */
static bool add_levels(struct service_row *service, const struct growth_table *recent, const struct growth_table *whole)
{
	bool has_begun = false;

	service->has_levels = whole->process_count > 0;
	for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
		const struct growth_level *level = &whole->levels[gauge];

		if (level->shape == TREND_TOO_SHORT && recent->levels[gauge].shape == TREND_GROWING) {
			level = &recent->levels[gauge];
			has_begun = true;
		}
		service->levels[gauge] = (struct shown_level){
			.value = level->last, .per_second = level->per_second, .shape = level->shape};
	}
	return has_begun;
}

static void add_finding(struct service_row *service, const struct report *report, const struct finding *finding,
			bool for_json)
{
	_cleanup_(out_free) struct out json = OUT_TO_MEMORY;
	struct shown_finding shown = {.finding = {.cause = finding->cause,
						  .text = xstrdup(finding->text),
						  .ns = finding->ns,
						  .share = finding->share}};

	VEC_FOREACH(detail, &finding->details)
		finding_detail(&shown.finding, detail->label, "%s", detail->text);
	if (for_json) {
		summary_write_finding(report, &JSON_TO(&json), finding);
		json.used--; /* its newline */
		shown.json = out_take(&json);
	}
	vec_push(&service->findings, shown);
}

static void add_findings(struct service_row *service, const struct report *recent, const struct report *whole,
			 bool for_json)
{
	bool takes_recent_growth = add_levels(service, growth_table_of(recent), growth_table_of(whole));

	VEC_FOREACH(finding, &summary_diagnosis(whole)->findings) {
		if (finding_is_growth(finding) || finding->cause == CAUSE_OOM_KILL)
			add_finding(service, whole, finding, for_json);
		if (finding_is_growth(finding))
			takes_recent_growth = false;
	}
	VEC_FOREACH(finding, &summary_diagnosis(recent)->findings)
		if (finding_is_growth(finding) ? takes_recent_growth : finding->cause != CAUSE_OOM_KILL)
			add_finding(service, recent, finding, for_json);
	/* A shown finding begins with its finding. */
	vec_sort(&service->findings, finding_compare_urgency);
}

static void row_free(struct row *row)
{
	free(row->name);
	vec_free(&row->stays);
}

static void service_row_free(struct service_row *service)
{
	row_free(&service->row);
	VEC_FOREACH(thread, &service->threads)
		row_free(thread);
	vec_free(&service->threads);
	VEC_FOREACH(place, &service->places) {
		free(place->doing);
		free(place->brief);
		string_list_free(&place->frames);
	}
	vec_free(&service->places);
	VEC_FOREACH(shown, &service->findings) {
		finding_free(&shown->finding);
		free(shown->json);
	}
	vec_free(&service->findings);
	vec_free(&service->pids);
	string_list_free(&service->notes);
	free(service->verdict);
	free(service->cgroup);
	free(service);
}

static void add_times(struct service_row *service, const struct report *report)
{
	const struct evidence *evidence = &summary_diagnosis(report)->evidence;
	struct builder builder = {.service = service, .report = report, .thread_rows = MAP_OF(size_t)};

	service->row.time = evidence->time;
	service->row.time.waiting_ns[WAIT_PEER] += evidence->request_ns;
	add_threads(&builder, evidence);
	add_waits(&builder, evidence);
	map_free(&builder.thread_rows);
	sort_stays(service, &service->row);
	VEC_FOREACH(thread, &service->threads)
		sort_stays(service, thread);
}

void top_frame_add(struct top_frame *frame, const struct service *service, const struct report *recent,
		   const struct report *whole, bool for_json)
{
	if (!recent->available || !whole->available)
		return;
	struct service_row *shown = xcalloc(1, sizeof(*shown));

	shown->row = (struct row){.key = service->key, .name = xstrdup(service->name), .service = shown};
	shown->cgroup = service->cgroup ? xstrdup(service->cgroup) : NULL;
	/* The summary's own sentence is of growth, if the whole history has not borne that out. */
	shown->verdict = xstrdup(recent->stands_out ? "No problem found." : recent->finding);
	VEC_FOREACH(note, &recent->notes)
		vec_push(&shown->notes, xstrdup(*note));
	add_times(shown, recent);
	add_findings(shown, recent, whole, for_json);
	/* It had ended before the window. */
	if (shown->threads.count == 0 && shown->findings.count == 0)
		service_row_free(shown);
	else
		vec_push(&frame->services, shown);
}

void top_frame_free(struct top_frame *frame)
{
	VEC_FOREACH(service, &frame->services)
		service_row_free(*service);
	vec_free(&frame->services);
	string_list_free(&frame->warnings);
	free(frame->limits);
	free(frame->capture_json);
	*frame = (struct top_frame){0};
}
