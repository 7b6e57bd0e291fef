#include "cli/top/columns.h"

#include <math.h>

/* Less than this would be shown as 0%. */
#define LEAST_LOAD 0.005
/* From here on a percentage has more digits than its column. */
#define MANY_THREADS 99.995

const struct column_info columns[COLUMN_COUNT] = {
	[COLUMN_NAME] = {.title = "SERVICE", .sorted_by = "name"},
	[COLUMN_THREADS] =
		{.title = "THREADS", .sorted_by = "threads", .width = 7, .of_services = true, .is_dispensable = true},
	[COLUMN_RUNNING] = {.title = "RUN", .key = "running", .sorted_by = "running", .width = 4},
	[COLUMN_NO_CPU] = {.title = "NOCPU", .key = "no-cpu", .sorted_by = "waiting for a CPU", .width = 5},
	[COLUMN_THROTTLED] = {.title = "THROT", .key = "throttled", .sorted_by = "throttling", .width = 5},
	[COLUMN_LOCK] = {.title = "LOCK", .key = "lock", .sorted_by = "locks", .width = 4},
	[COLUMN_DISK] = {.title = "DISK", .key = "disk", .sorted_by = "disk", .width = 4},
	[COLUMN_PEER] = {.title = "PEER", .key = "peer", .sorted_by = "peers", .width = 4},
	[COLUMN_OTHER] = {.title = "OTHER", .key = "other", .sorted_by = "other waits", .width = 5},
	[COLUMN_MEMORY] =
		{.title = "MEMORY", .sorted_by = "memory", .width = 7, .of_services = true, .is_dispensable = true},
	[COLUMN_GROWTH] = {.title = "GROWTH", .sorted_by = "growth", .width = 10, .of_services = true},
	[COLUMN_FINDING] = {.title = "FINDING", .sorted_by = "finding"},
};

/* The levels that the column of growth tells of, the most telling first. */
static const struct {
	enum gauge gauge;
	const char *unit; /* NULL for bytes */
} growths[] = {
	{.gauge = GAUGE_MEMORY},
	{.gauge = GAUGE_DESCRIPTORS, .unit = "fd"},
	{.gauge = GAUGE_THREADS, .unit = "thr"},
	{.gauge = GAUGE_MAPPINGS, .unit = "map"},
};

static uint64_t column_ns(const struct time_spent *time, enum column column)
{
	const uint64_t *waiting_ns = time->waiting_ns;

	switch (column) {
	case COLUMN_RUNNING:
		return time->running_ns;
	case COLUMN_NO_CPU:
		return waiting_ns[WAIT_NO_CPU];
	case COLUMN_THROTTLED:
		return waiting_ns[WAIT_THROTTLED];
	case COLUMN_LOCK:
		return waiting_ns[WAIT_LOCK];
	case COLUMN_DISK:
		return waiting_ns[WAIT_DISK] + waiting_ns[WAIT_PAGING];
	case COLUMN_PEER:
		return waiting_ns[WAIT_PEER];
	default:
		return time_useful_ns(time) - time_demand_ns(time) - waiting_ns[WAIT_LOCK] - waiting_ns[WAIT_DISK] -
		       waiting_ns[WAIT_PAGING] - waiting_ns[WAIT_PEER];
	}
}

double column_load(const struct top_frame *frame, const struct row *row, enum column column)
{
	if (frame->window_ns == 0 || !(column == COLUMN_RUNNING ? frame->has_running : frame->has_waits))
		return NAN;
	double load = (double)column_ns(&row->time, column) / (double)frame->window_ns;

	/* Only an estimate can come to more than all of one thread's time. */
	return row->service ? load : MIN(load, 1);
}

static char *load_text(double load)
{
	if (isnan(load))
		return xstrdup("?");
	if (load >= MANY_THREADS)
		return xasprintf("%.0fk", load / 10);
	return load < LEAST_LOAD ? xstrdup(".") : xasprintf("%.0f", 100 * load);
}

static char *growth_text(const struct service_row *service)
{
	enum trend_shape shape = TREND_LEVEL;

	if (!service->has_levels)
		return xstrdup("?");
	for (size_t i = 0; i < ARRAY_SIZE(growths); i++) {
		const struct shown_level *level = &service->levels[growths[i].gauge];

		if (level->per_second > 0 && growths[i].unit)
			return xasprintf("+%s %s/s", growth_amount(level->per_second, false).text, growths[i].unit);
		if (level->per_second > 0)
			return xasprintf("+%s/s", growth_amount(level->per_second, true).text);
		shape = MAX(shape, level->shape);
	}
	static const char *const words[] = {
		[TREND_LEVEL] = "level",       [TREND_FALLING] = "falling",
		[TREND_SWINGING] = "swinging", [TREND_LEVELLING_OFF] = "levelling",
		[TREND_TOO_SHORT] = "rose",    [TREND_GROWING] = "growing",
	};

	return xstrdup(words[shape]);
}

static char *main_place_text(const struct service_row *service, const struct row *thread)
{
	if (thread->stays.count == 0)
		return xstrdup("");
	const struct stay *stay = &thread->stays.items[0], *idle = stay;

	/* A thread that only looks up now and then is better described by where it waits for work. */
	while (idle < thread->stays.items + thread->stays.count - 1 &&
	       service->places.items[idle->place].class != WAIT_IDLE)
		idle++;
	if ((double)time_useful_ns(&thread->time) < LEAST_LOAD * (double)idle->ns)
		stay = idle;
	const struct place *place = &service->places.items[stay->place];

	return xasprintf("%s%s%s%s", place->class == WAIT_IDLE ? "idle: " : "", place->doing,
			 place->brief ? " in " : "", place->brief ?: "");
}

char *column_text(const struct top_frame *frame, const struct service_row *service, const struct row *row,
		  enum column column)
{
	switch (column) {
	case COLUMN_NAME:
		return xstrdup(row->name);
	case COLUMN_THREADS:
		return xstrdup(service->has_levels ? format_count(service->levels[GAUGE_THREADS].value).text : "?");
	case COLUMN_MEMORY:
		return xstrdup(service->has_levels ? format_size(service->levels[GAUGE_MEMORY].value).text : "?");
	case COLUMN_GROWTH:
		return growth_text(service);
	case COLUMN_FINDING:
		if (!row->service)
			return main_place_text(service, row);
		return first_finding(service) ? finding_sentence(first_finding(service)) : xstrdup("");
	default:
		return load_text(column_load(frame, row, column));
	}
}

static int compare_growth(const struct service_row *x, const struct service_row *y)
{
	int order = 0;

	for (size_t i = 0; i < ARRAY_SIZE(growths) && order == 0; i++)
		order = COMPARE(y->levels[growths[i].gauge].per_second, x->levels[growths[i].gauge].per_second);
	return order;
}

/* Shares are of each service's own time, and so do not rank one service against another. */
static unsigned gravity_of(const struct service_row *service)
{
	const struct finding *finding = first_finding(service);

	return !finding ? 0 : finding->cause <= CAUSE_HANG ? 2 : 1;
}

static int compare_services(const struct service_row *x, const struct service_row *y, enum column column)
{
	switch (column) {
	case COLUMN_THREADS:
		return COMPARE(y->levels[GAUGE_THREADS].value, x->levels[GAUGE_THREADS].value);
	case COLUMN_MEMORY:
		return COMPARE(y->levels[GAUGE_MEMORY].value, x->levels[GAUGE_MEMORY].value);
	case COLUMN_GROWTH:
		return compare_growth(x, y);
	case COLUMN_FINDING:
		return COMPARE(gravity_of(y), gravity_of(x));
	default:
		return 0;
	}
}

static int compare_rows(const void *a, const void *b, void *context)
{
	const struct row *x = *(const struct row *const *)a, *y = *(const struct row *const *)b;
	enum column column = *(enum column *)context;
	int order = x->service ? compare_services(x->service, y->service, column) : 0;

	if (columns[column].key)
		order = COMPARE(column_ns(&y->time, column), column_ns(&x->time, column));
	if (order == 0 && column != COLUMN_NAME)
		order = COMPARE(time_useful_ns(&y->time), time_useful_ns(&x->time));
	return order ?: strverscmp(x->name, y->name) ?: COMPARE(x->key, y->key);
}

static row_list sorted(row_list rows, enum column by)
{
	if (rows.count > 1)
		qsort_r(rows.items, rows.count, sizeof(const struct row *), compare_rows, &by);
	return rows;
}

row_list sorted_services(const struct top_frame *frame, enum column by)
{
	row_list rows = {0};

	VEC_FOREACH(service, &frame->services)
		vec_push(&rows, &(*service)->row);
	return sorted(rows, by);
}

row_list sorted_threads(const struct service_row *service, enum column by)
{
	row_list rows = {0};

	VEC_FOREACH(thread, &service->threads)
		vec_push(&rows, thread);
	return sorted(rows, by);
}
