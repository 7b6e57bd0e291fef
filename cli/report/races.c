/* report races: accesses to one byte by two threads, one of them a write, that no recorded synchronisation orders. */
#include "cli/report/races/shadow.h"
#include "cli/report/races/survey.h"
#include "cli/report/report.h"
#include "cli/report/trust.h"
#include "proto/events.h"

#define ACCESS_MAX_BYTES 4096
#define STACK_FRAMES 4

/* One process between execs. */
struct space {
	struct ordering ordering;
	struct shadow shadow;
	size_t next_hole;
	uint64_t sound_from_ns;
};

/* All the races between two instructions, with one of them as the example. */
struct race {
	const struct object *variable;
	struct memory_access accesses[2]; /* in order */
	uint64_t count;
};

struct races {
	struct report report;
	struct survey survey;
	bool surveyed;
	struct map spaces;   /* by pid */
	struct map by_place; /* the two locations -> struct race */
	VEC(struct race) rows;
	uint64_t compared, atomic, skipped;
	uint64_t forgotten; /* holes that parted accesses */
};

static void space_free(struct space *space)
{
	ordering_free(&space->ordering);
	shadow_free(&space->shadow);
}

static void end_space(struct races *races, uint64_t pid)
{
	struct space *space = map_get(&races->spaces, pid);

	if (space)
		space_free(space);
	map_remove(&races->spaces, pid);
}

/* NULL while the process is in a hole. */
static struct space *space_now(struct races *races, const struct process *process)
{
	uint64_t now_ns = model_now(races->report.input->model);
	bool added;
	struct space *space = map_put(&races->spaces, process->pid, &added);

	if (added)
		*space = (struct space){.ordering = ordering_new(), .shadow = shadow_new()};
	for (; space->next_hole < races->survey.holes.count; space->next_hole++) {
		const struct hole *hole = &races->survey.holes.items[space->next_hole];

		if (hole->from_ns > now_ns)
			break;
		if (hole->pid && hole->pid != process->pid)
			continue;
		space->sound_from_ns = MAX(space->sound_from_ns, hole->to_ns + (hole->to_ns < UINT64_MAX));
		races->forgotten += space->shadow.regions.count > 0;
		shadow_free(&space->shadow);
		ordering_interrupt(&space->ordering);
	}
	return now_ns >= space->sound_from_ns ? space : NULL;
}

static unsigned writes_in(const struct race *race)
{
	return race->accesses[0].is_write + race->accesses[1].is_write;
}

/* Two writes make the clearer example. */
static void add_to_race(struct race *sum, const struct race *race)
{
	uint64_t count = sum->count + race->count;

	if (sum->count == 0 || writes_in(race) > writes_in(sum))
		*sum = *race;
	sum->count = count;
}

static uint64_t pair_key(uint32_t a, uint32_t b)
{
	return (uint64_t)MIN(a, b) << 32 | MAX(a, b);
}

static void on_race(void *context, uint64_t address, const struct memory_access *earlier,
		    const struct memory_access *later)
{
	struct races *races = context;

	if (!report_wants(&races->report, earlier->thread) && !report_wants(&races->report, later->thread))
		return;
	struct race *sum = map_put(&races->by_place, pair_key(earlier->location, later->location), NULL);
	struct race race = {.variable = NULL, .accesses = {*earlier, *later}, .count = 1};

	add_to_race(sum, &race);
	if (!sum->variable)
		sum->variable = model_object(races->report.input->model, later->thread, address);
}

static void add_access(struct races *races, struct space *space, const struct entry *entry, const struct thread *thread)
{
	const vector_clock *seen;
	struct memory_access access = {
		.thread = thread,
		.time_ns = entry->time_ns,
		.epoch = ordering_access(&space->ordering, entry->tid, &seen),
		.location = entry->location,
		.stack = entry->stack,
		.size = MIN(entry->as.BEFORE_MEM_READ.size ?: 1, ACCESS_MAX_BYTES),
		.is_write = entry->type == EV_BEFORE_MEM_WRITE,
	};

	races->compared++;
	shadow_add(&space->shadow, entry->as.BEFORE_MEM_READ.address, &access, seen, on_race, races);
}

/* An allocator and the kernel hand memory from one thread to another under locks of their own. */
static void renew_memory(struct space *space, const struct entry *entry)
{
	if (entry->type == EV_AFTER_MALLOC || entry->type == EV_AFTER_VALLOC)
		shadow_forget(&space->shadow, entry->as.AFTER_MALLOC.result,
			      entry->as.AFTER_MALLOC.result ? entry->as.AFTER_MALLOC.size : 0);
	else if (entry->type == EV_AFTER_REALLOC || entry->type == EV_AFTER_MEMALIGN)
		shadow_forget(&space->shadow, entry->as.AFTER_REALLOC.result,
			      entry->as.AFTER_REALLOC.result ? entry->as.AFTER_REALLOC.size : 0);
	else if (entry->type == EV_AFTER_CALLOC)
		shadow_forget(&space->shadow, entry->as.AFTER_CALLOC.result,
			      entry->as.AFTER_CALLOC.result ? entry->as.AFTER_CALLOC.count * entry->as.AFTER_CALLOC.size
							    : 0);
	else if (entry->type == EV_VM_MAP || entry->type == EV_VM_REMAP)
		shadow_forget(&space->shadow, entry->as.VM_MAP.address, entry->as.VM_MAP.size);
}

static bool is_access(uint32_t type)
{
	return type == EV_BEFORE_MEM_READ || type == EV_BEFORE_MEM_WRITE;
}

/* Nothing before the first access matters, so a capture without the zone costs nothing. */
static bool has_begun(struct races *races, enum zone zone)
{
	struct error error;

	if (races->surveyed ||
	    (zone != ZONE_MEMORY && !coverage_was_on(races->report.input->summary->coverage, ZONE_MEMORY)))
		return races->surveyed;
	if (survey_read(&races->survey, races->report.input->path, &error) < 0)
		races->report.failure = xstrdup(error.text);
	return races->surveyed = true;
}

static void on_entry(void *context, const struct entry *entry, const struct thread *thread)
{
	struct races *races = context;
	enum zone zone = event_table[entry->type].zone;

	if (!has_begun(races, zone) || (entry->flags & ENTRY_RESYNC))
		return;
	if (entry->type == EV_PROGRAM_START || entry->type == EV_PROCESS_EXEC || entry->type == EV_PROGRAM_EXIT)
		end_space(races, entry->as.PROGRAM_START.pid);
	if (!thread || (zone == ZONE_PROCESS && entry->type != EV_THREAD_START))
		return;
	struct space *space = space_now(races, thread->process);

	if (!space) {
		races->skipped += is_access(entry->type);
	} else if (zone == ZONE_HEAP || zone == ZONE_VM) {
		renew_memory(space, entry);
	} else if (zone != ZONE_MEMORY ||
		   survey_is_atomic(&races->survey, entry->pid, entry->as.BEFORE_MEM_READ.address)) {
		races->atomic += is_access(entry->type) || entry->type == EV_BEFORE_ATOMIC_INST;
		ordering_add(&space->ordering, entry);
	} else if (is_access(entry->type)) {
		add_access(races, space, entry, thread);
	}
	uint64_t written = space ? survey_unseen_write(&races->survey, entry) : 0;

	if (written && survey_is_atomic(&races->survey, entry->pid, written))
		ordering_add(&space->ordering,
			     &(struct entry){ENTRY_OF(BEFORE_ATOMIC_INST, .address = written), .tid = entry->tid});
}

static void start(struct report *report)
{
	((struct races *)report)->spaces = MAP_OF(struct space);
	((struct races *)report)->by_place = MAP_OF(struct race);
}

static uint32_t site_of(const struct report *report, const struct memory_access *access)
{
	return report_site(report, access->stack, access->location);
}

static int worst_first(const void *a, const void *b)
{
	const struct race *x = a, *y = b;

	return COMPARE(y->count, x->count) ?: COMPARE(x->accesses[1].time_ns, y->accesses[1].time_ns);
}

/* The load and the store of `count++` are one race to a reader. */
static void gather_rows(struct races *races)
{
	struct map merged = MAP_OF(struct race);

	MAP_FOREACH(struct race, race, &races->by_place) {
		uint64_t sites = pair_key(site_of(&races->report, &race->accesses[0]),
					  site_of(&races->report, &race->accesses[1]));

		add_to_race(map_put(&merged, hash_mix(hash_mix(0, sites), race->variable->index), NULL), race);
	}
	MAP_FOREACH(struct race, race, &merged)
		vec_push(&races->rows, *race);
	map_free(&merged);
	vec_sort(&races->rows, worst_first);
}

static const char *verb_of(const struct memory_access *access)
{
	return access->is_write ? "write" : "read";
}

static const char *function_of(const struct report *report, const struct memory_access *access)
{
	return names_frame(report->input->names, access->location)->text;
}

static void add_notes(struct races *races)
{
	struct report *report = &races->report;

	if (races->skipped > 0 || races->forgotten > 0)
		report_note(report,
			    "Synchronisation went unrecorded at times. Nothing is compared across those, and the %s "
			    "accesses within them are left out.",
			    format_count(races->skipped).text);
	if (races->atomic > 0)
		report_note(report, "Not compared: %s access%s to variables that an atomic instruction touches.",
			    format_count(races->atomic).text, races->atomic == 1 ? "" : "es");
	if (report->row_count == 0)
		return;
	report_note(report, "Only pthread calls and probed atomic instructions give an order: not a pipe, a flag that "
			    "is only loaded and stored, or a spinlock outside the probed code.");
	if (!report_zone_is_whole(report, ZONE_HEAP) || report_coverage(report, ZONE_HEAP).sampled_ns > 0)
		report_note(report, "The heap zone was not on throughout, so a block that was freed and allocated "
				    "again can look like a race.");
}

static void refuse(struct races *races)
{
	struct report *report = &races->report;

	report->available = false;
	if (report_has_zone(report, ZONE_PTHREAD))
		report_find(report,
			    "No answer: every access fell where synchronisation was lost, shed or sampled. "
			    "Record with pthread in --zones, which removes the overhead limit, and without --rate.");
	else
		report_find(
			report,
			"No answer: %s, so no access can be ordered. Record with pthread in --zones (" NO_LIMIT_CAVEAT
			").",
			report_zone_state(report, ZONE_PTHREAD).text);
}

static void conclude(struct report *report)
{
	struct races *races = (struct races *)report;
	uint64_t seen = races->compared + races->atomic;

	if (seen == 0 && races->skipped > 0) {
		refuse(races);
		return;
	}
	gather_rows(races);
	report->row_count = races->rows.count;
	report->stands_out = report->row_count > 0;
	report->fact = xasprintf("%s access%s", format_count(seen).text, seen == 1 ? "" : "es");
	if (report->stands_out) {
		const struct race *worst = &races->rows.items[0];

		report_find(report, "%zu data race%s: nothing orders the %s of %s in %s and its %s in %s.",
			    report->row_count, report->row_count == 1 ? "" : "s; the commonest",
			    verb_of(&worst->accesses[0]), object_name(worst->variable),
			    function_of(report, &worst->accesses[0]), verb_of(&worst->accesses[1]),
			    function_of(report, &worst->accesses[1]));
	} else if (seen == 0) {
		report_find(report, "No access was recorded: the probed code did not run.");
	} else {
		report_find(report, "No race in %s.", report->fact);
	}
	add_notes(races);
}

/* "count+0x12": the instruction, since a function may touch the variable in several places. The caller frees it. */
static char *place_of(const struct report *report, const struct memory_access *access)
{
	const struct location *location = dictionary_location(report->input->dictionary, access->location);
	const struct frame_name *frame = names_frame(report->input->names, access->location);

	if (!location || !location->symbol || frame->file)
		return xstrdup(frame->text);
	return xasprintf("%s+0x%jx", frame->function, (uintmax_t)location->symbol_offset);
}

static void print_access(const struct report *report, struct table *table, const struct memory_access *access)
{
	_cleanup_(out_free) struct out time = OUT_TO_MEMORY;
	_free_ char *place = place_of(report, access);
	_free_ char *stack =
		access->stack ? site_text(report, site_of(report, access), SITE_WHOLE_TOP, STACK_FRAMES) : NULL;
	const char *callers = stack ? strstr(stack, " < ") : NULL;

	if (report_is_timed(report))
		out_seconds(&time, access->time_ns);
	table_cell(table, out_string(&time));
	table_cell(table, thread_label(access->thread, 0).text);
	table_cellf(table, "%ss %u byte%s", verb_of(access), access->size, PLURAL(access->size));
	table_cellf(table, "at %s%s", place, callers ?: "");
}

static void print(struct report *report, struct out *out)
{
	struct races *races = (struct races *)report;

	for (size_t row = 0; row < report_shown(report); row++) {
		_cleanup_(table_free) struct table table = table_new("|||");
		const struct race *race = &races->rows.items[row];

		out_char(out, '\n');
		print_line(out, "%s, %s time%s", object_name(race->variable), format_count(race->count).text,
			   PLURAL(race->count));
		print_access(report, &table, &race->accesses[0]);
		print_access(report, &table, &race->accesses[1]);
		table.indent = 2;
		table_print(&table, out);
	}
}

static void write_access(const struct report *report, struct json *json, const struct memory_access *access)
{
	_free_ char *place = place_of(report, access);

	json_begin_object(json, NULL);
	thread_write(json, access->thread, 0);
	json_text(json, "kind", verb_of(access));
	json_uint(json, "size_bytes", access->size);
	report_write_ns(report, json, "time_ns", access->time_ns);
	json_text(json, "location", place);
	site_write(report, json, site_of(report, access));
	json_end_object(json);
}

static void write_rows(struct report *report, struct json *json)
{
	struct races *races = (struct races *)report;

	json_uint(json, "compared", races->compared);
	json_uint(json, "atomic", races->atomic);
	json_uint(json, "skipped", races->skipped);
	json_begin_array(json, "rows");
	for (size_t row = 0; row < report_shown(report); row++) {
		const struct race *race = &races->rows.items[row];

		json_begin_object(json, NULL);
		json_text(json, "name", object_name(race->variable));
		json_hex(json, "address", race->variable->address);
		json_uint(json, "count", race->count);
		json_begin_array(json, "accesses");
		write_access(report, json, &race->accesses[0]);
		write_access(report, json, &race->accesses[1]);
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static void free_races(struct report *report)
{
	struct races *races = (struct races *)report;

	MAP_FOREACH(struct space, space, &races->spaces)
		space_free(space);
	map_free(&races->spaces);
	map_free(&races->by_place);
	vec_free(&races->rows);
	survey_free(&races->survey);
}

static void diagnose(struct report *report, finding_list *findings)
{
	if (report->stands_out)
		finding_add(findings, CAUSE_RACE, report->kind->name, "%s", report->finding);
}

const struct report_kind races_report = {
	.name = "races",
	.summary = "data races: unsynchronised accesses by two threads, from --memory or --watch",
	.help_order = 100,
	.summary_order = 20,
	.zones = ZONE_BIT(ZONE_MEMORY),
	.size = sizeof(struct races),
	.observer = {.entry = on_entry,
		     .entry_zones = ZONE_BIT(ZONE_PROCESS) | ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP) |
				    ZONE_BIT(ZONE_VM) | ZONE_BIT(ZONE_MEMORY)},
	.start = start,
	.conclude = conclude,
	.diagnose = diagnose,
	.print = print,
	.write = write_rows,
	.free = free_races,
};
REPORT(races_report);
