/* What a report is. To add one, write a file that defines a struct report_kind and ends with REPORT().
 * A report watches the model during one pass over a capture, concludes, and then prints itself as text or JSON. */
#pragma once

#include "cli/model/histogram.h"
#include "cli/model/source.h"
#include "cli/report/estimate.h"
#include "cli/report/finding.h"
#include "cli/report/ledger.h"
#include "cli/symbols/stack_view.h"
#include "cli/term/table.h"
#include "lib/base/id_map.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"

#define REPORT_DEFAULT_TOP 10
#define REPORT_MAX_MEASURES 3

struct report_options {
	struct filter filter;
	uint64_t top;  /* 0 for every row */
	bool for_page; /* the JSON has `top` rows by each figure, and each stack as a line of text too */
	bool idle, tree, full;
	word_list syscalls;        /* by name; empty for all */
	struct name_options names; /* as they were typed, for the commands that a report suggests */
};

/* clang-format off */
#define OPTION_IDLE(options) \
	{"idle", 0, NULL, "locks, waits: count the waits of threads that have nothing to do too", option_flag, &(options)->idle}
/* clang-format on */

/* What the reports of one pass share. */
struct report_input {
	const char *path, *shown_path; /* the second is what the reader is told */
	struct model *model;
	const struct trace_summary *summary;
	const struct dictionary *dictionary;
	struct names *names;
	const struct report_options *options;
	bool findings_only;                 /* no rows will be shown, so what only they have need not be worked out */
	bool is_partial;                    /* the model gets the entries of only some processes */
	struct id_map sites, sites_by_name; /* report_site's */
	struct map sites_by_text;           /* the first site that each line of text has stood for */
	struct wait_graph *wait_graph;      /* each NULL until a report asks for it */
	struct wait_table *wait_table;
	struct growth_table *growth_table;
};

/* The first member of each report's own struct. Its texts are raw and its own. */
struct report {
	const struct report_kind *kind;
	struct report_input *input;
	bool available;  /* the capture has what it needs; if not, `finding` says why */
	char *finding;   /* the answer in a sentence */
	bool stands_out; /* the finding is something to act on */
	char *fact;      /* a few plain figures for the summary, or NULL */
	VEC(char *) notes;
	size_t row_count;             /* before --top */
	uint64_t from_ns;             /* a report that counts from later than the window's start says so here */
	struct span life;             /* of the one process that --pid names, or all zero */
	struct coverage_view covered; /* of the first of its zones that recorded in the window; set before `conclude` */
	bool deadlocked;
	bool is_shrunk;
	id_list awaited_pids; /* processes outside the capture that threads stayed blocked for */
	char *failure;        /* the question cannot be put to this capture */
};

/* One row for diff. `name` may be NULL. Rows that have the same name and frames are one. */
typedef void report_measure_fn(void *context, const char *name, uint32_t site,
			       const struct estimate values[REPORT_MAX_MEASURES]);

struct report_measure {
	const char *key, *title;
	struct formatted (*format)(uint64_t value);
	bool is_level; /* it does not add up over time, so part of a window says nothing of the whole */
};

struct totals;

struct report_kind {
	const char *name, *summary;
	unsigned help_order; /* its place in the help, lowest first */
	unsigned
		summary_order; /* its place in the summary, most urgent first; 0 keeps it out of that and of the page */
	bool takes_syscalls;   /* --syscall */
	bool takes_idle, takes_tree, takes_process; /* --idle, --tree, and -p in place of a capture */
	uint32_t zones;                             /* any one of them will do; the first is the one to ask for */
	bool needs_times, needs_tid;
	bool answers_first; /* `print` has the finding too, and the capture's warnings come last */
	size_t size;
	struct observer observer;             /* its context is the report */
	void (*start)(struct report *report); /* may be NULL */
	/* The next three are called only if the report is available. */
	void (*conclude)(struct report *report);
	void (*print)(struct report *report, struct out *out);
	void (*write)(struct report *report, struct json *json); /* `rows`, and any keys of its own */
	void (*free)(struct report *report);
	/* Adds to the summary what no rule of cli/diagnosis/ can see. After `conclude`; may be NULL. */
	void (*diagnose)(struct report *report, finding_list *findings);
	/* For diff, which ranks by the first. */
	struct report_measure measures[REPORT_MAX_MEASURES];
	void (*measure)(struct report *report, report_measure_fn *each, void *context);
	/* For a fleet's store: its rows, and the same divided by stack. After `conclude`; each may be NULL. */
	void (*totals)(struct report *report, struct totals *totals);
	void (*totals_by_stack)(struct report *report, struct totals *totals);
};

/* The linker gathers the rows into the table that kinds.c reads. */
#define REPORT(kind) \
	static const struct report_kind *const report_row __attribute__((used, section("reports"))) = &(kind)

/* kinds.c */

/* In the order of the help. Ends with NULL. */
const struct report_kind *const *report_kinds(void);
/* `for_diff` takes only those that can be compared. */
int report_kind_find(const char *name, bool for_diff, const struct report_kind **found, struct error *error);

/* summary.c */

extern const struct report_kind summary_report, deadlock_report;

/* The reports that a summary runs, from 0 until NULL. They stay its own. */
struct report *summary_part(const struct report *report, size_t index);
/* Of a concluded summary, and of a concluded deadlock report. */
const struct diagnosis *summary_diagnosis(const struct report *report);
const struct cycles *deadlock_cycles(const struct report *report);
/* One of its `rows`. Without a `shown_path`, the command is null. */
void summary_write_finding(const struct report *report, struct json *json, const struct finding *finding);

/* report.c: running one */

struct report_input report_input_of(const struct source *source, struct model *model,
				    const struct report_options *options);
/* Frees the index of report_site. The sites so far can still be shown, but later ones are not merged with them. */
void report_input_forget_sites(struct report_input *input);
void report_input_free(struct report_input *input);
/* Before the model's first entry. */
struct report *report_new(const struct report_kind *kind, struct report_input *input);
/* After model_finish. */
void report_conclude(struct report *report);
/* The trust header, the finding, the report's own text, and the notes. */
void report_print(struct report *report, struct out *out);
void report_write(struct report *report, struct json *json, const char *key);
void report_free(struct report *report);

/* One report on one capture. For `_cleanup_(report_run_free) struct report_run run = {0}`, which must not move. */
struct report_run {
	struct source source;
	struct report_input input;
	struct report *report;
};

/* Reads run->source, which the caller has opened, and concludes. */
void report_run(struct report_run *run, const struct report_kind *kind, const struct report_options *options);
/* Frees the rows and the model. What struct report itself has stays, and sites can still be shown. */
void report_run_shrink(struct report_run *run);
void report_run_free(struct report_run *run);

/* report.c: for the reports */

void report_find(struct report *report, const char *format, ...) _printf_(2, 3);
void report_note(struct report *report, const char *format, ...) _printf_(2, 3);
/* Notes how to get the name of a frame that the finding shows without one. */
void report_note_unnamed(struct report *report, const struct frame_name *frame);
/* What the zone recorded of the window. */
struct coverage_view report_coverage(const struct report *report, enum zone zone);
/* Whether the zone recorded some of the window, and whether all of it with nothing lost. */
bool report_has_zone(const struct report *report, enum zone zone);
bool report_zone_is_whole(const struct report *report, enum zone zone);
/* Why the zone missed some or all of the window: "heap was off". */
struct formatted report_zone_state(const struct report *report, enum zone zone);
/* Where the window and the capture overlap. */
struct span report_window(const struct report *report);
/* How many rows --top leaves. */
size_t report_shown(const struct report *report);
/* Notes how the zone was sampled, by --rate or to keep the overhead limit, if it was. */
void report_note_rate(struct report *report, enum zone zone);
/* Notes why a count of calls from bursts is only an order of magnitude, if it is. */
void report_note_rough_count(struct report *report, struct range count);

static inline bool report_wants(const struct report *report, const struct thread *thread)
{
	return filter_has_thread(&report->input->options->filter, thread->process->pid, thread->tid);
}

/* A peer is only the other end of the target's waits, unless --pid or --tid asks about it. */
static inline bool report_is_about(const struct report *report, const struct process *process)
{
	const struct filter *filter = &report->input->options->filter;

	if (process->peer_of && filter->pids.count == 0 && filter->tids.count == 0)
		return false;
	return id_list_allows(&filter->pids, process->pid);
}

static inline bool report_is_timed(const struct report *report)
{
	return !report->input->summary->info.untimed;
}

/* present.c: the same thing looks the same in every report */

/* A place in the code: the stack, or the call site if there is none. Those that read the same get one number.
 * 0 is no place. */
uint32_t report_site(const struct report *report, uint32_t stack, uint32_t location);
/* The same for a CPU sample, where it matters which function of a library ran. */
uint32_t report_sample_site(const struct report *report, uint32_t stack, uint32_t location);
struct stack_names site_frames(const struct report *report, uint32_t site);

enum site_style {
	SITE_WHOLE_TOP,
	SITE_WITHOUT_LIBC, /* for a thread in a wait or an unlock, whose innermost frames are always the same */
};

/* "inner < outer < ...", without the kernel's frames, the standard library on top and the frames that start every
 * thread; with --full, all of them. Raw text, which the caller frees. */
char *site_text(const struct report *report, uint32_t site, enum site_style style, uint32_t limit);
/* The same from this frame on. */
char *site_text_at(const struct report *report, uint32_t site, uint32_t first, uint32_t limit);
void site_write(const struct report *report, struct json *json, uint32_t site);
char *report_cause_text(const struct report *report, const struct ledger_key *key);
/* "mutex stats_lock in get < main", with `blocked` before it if it is a reason for blocking. */
char *cause_with_site(const struct report *report, const struct ledger_key *key, const char *blocked, uint32_t limit);

struct label {
	char text[NAME_BYTES + 16];
};

/* "worker/12290"; "12290" if only the id is known; "unknown" if not even that. */
struct label thread_label(const struct thread *thread, uint32_t tid);
/* The keys `tid`, `pid` and `thread`. */
void thread_write(struct json *json, const struct thread *thread, uint32_t tid);

/* "-" and null in a capture without times. */
struct formatted report_duration(const struct report *report, uint64_t ns);
void report_write_ns(const struct report *report, struct json *json, const char *key, uint64_t ns);
/* PREFIXp50_ns, PREFIXp99_ns and PREFIXmax_ns, and the same as three cells. */
void percentiles_write(const struct report *report, struct json *json, const char *prefix,
		       const struct histogram *histogram);
void percentiles_cells(const struct report *report, struct table *table, const struct histogram *histogram);

/* A cell whose text the table frees. */
void table_take(struct table *table, char *text);
/* A line of users' text and ours. */
void print_line(struct out *out, const char *format, ...) _printf_(2, 3);

static inline double share_of(uint64_t part, uint64_t whole)
{
	return whole ? (double)MIN(part, whole) / (double)whole : 0;
}

#define PERCENT(part, whole) (format_percent(share_of(part, whole)).text)
#define PLURAL(count) ((count) == 1 ? "" : "s")
