#include "lib/trace/tally.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/trace/bounds.h"
#include "proto/events.h"

#define GAP_REASONS_MAX 24
#define OOM_KILLS_MAX 1000
#define REASON_MAX_BYTES 400

static const char *const loss_words[LOSS_CAUSE_COUNT + 1] = {
	[LOSS_RING_FULL] = "the kernel's buffers were full; record fewer zones or fewer stacks",
	[LOSS_NO_THREAD_STATE] =
		"a thread had no state yet, as while its process joins, or the kernel had no memory for it",
	[LOSS_CALLS_TOO_DEEP] = "traced calls were nested too deeply",
	[LOSS_RECURSION] = "the kernel skipped our hook while a task was interrupted inside it on the same CPU",
	[LOSS_DISK_STALL] = "the disk did not keep up; record to a faster one",
	[LOSS_IMPORTED] = "the recorder that made the imported file had dropped them",
};

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_SEC;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* The summing-up at the end is short, and matters too much to be crowded out. */
static void add_warning(struct tally *tally, size_t limit, const char *format, va_list args)
{
	char text[WARNING_MAX_BYTES];

	vsnprintf(text, sizeof(text), format, args);
	VEC_FOREACH(said, &tally->summary.warnings)
		if (streq(*said, text))
			return;
	if (tally->summary.warnings.count < limit)
		vec_push(&tally->summary.warnings, xstrdup(text));
	else
		tally->unsaid_warnings++;
}

void tally_warn(struct tally *tally, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_warning(tally, WARNINGS_MAX, format, args);
	va_end(args);
}

_printf_(2, 3) static void sum_up(struct tally *tally, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_warning(tally, 2 * WARNINGS_MAX, format, args);
	va_end(args);
}

static char *text_of(const struct entry *entry, size_t limit)
{
	return xstrndup(entry->data[0].data, MIN(entry->data[0].size, limit));
}

static void learn_loss(struct tally *tally, const struct entry *entry, const struct hole *hole)
{
	struct loss_tally *loss = &tally->losses[MIN(entry->as.DATA_LOSS.cause, LOSS_CAUSE_COUNT)];
	uint64_t count = entry->as.DATA_LOSS.count;

	if (loss->entries++ == 0 || hole->from_ns < loss->from_ns)
		loss->from_ns = hole->from_ns;
	loss->to_ns = MAX(loss->to_ns, hole->to_ns);
	loss->count += count;
	loss->uncounted |= count == 0;
	loss->zones |= hole->zones;
	tally->summary.lost += count;
	tally->summary.zones_with_losses |= hole->zones;
}

static void warn_of_zone(struct tally *tally, const struct entry *entry)
{
	_free_ char *reason = text_of(entry, REASON_MAX_BYTES);
	const char *state = arg_value_name(ARG_ZONE_STATE, entry->as.ZONE_STATE.state);
	char when[64] = "", cost[64] = "";

	if (tally->resynced)
		snprintf(when, sizeof(when), " from %.3f s", seconds(entry->time_ns));
	if (entry->as.ZONE_STATE.state == ZONE_SHED && entry->as.ZONE_STATE.cost_ppm && !strchr(reason, '%'))
		snprintf(cost, sizeof(cost), " (it cost about %.1f%%)", (double)entry->as.ZONE_STATE.cost_ppm / 1e4);
	/* A warning that has said the same gives way. */
	for (size_t i = tally->summary.warnings.count; reason[0] && i-- > 0;)
		if (streq(tally->summary.warnings.items[i], reason)) {
			free(tally->summary.warnings.items[i]);
			vec_remove(&tally->summary.warnings, i);
		}
	tally_warn(tally, "zone %s was %s%s%s%s%s%s", zone_name(entry->as.ZONE_STATE.zone), state,
		   entry->as.ZONE_STATE.state == ZONE_ON ? " only" : "", when, cost, reason[0] ? ": " : "", reason);
}

static void learn_zone(struct tally *tally, const struct entry *entry)
{
	uint64_t zone = entry->as.ZONE_STATE.zone, state = entry->as.ZONE_STATE.state;

	if (zone >= ZONE_COUNT || state > ZONE_SAMPLED)
		return;
	enum zone_state before = coverage_state(tally->summary.coverage, zone), *worst = &tally->summary.zones[zone];

	if (state == before)
		return;
	if (*worst == ZONE_OFF || (state > ZONE_ON && *worst == ZONE_ON) || state == ZONE_SHED ||
	    state == ZONE_UNAVAILABLE)
		*worst = state;
	tally->times_shed[zone] += state == ZONE_SHED;
	/* Weights make up for sampling, and the figures that it affects say so themselves. */
	if (state == ZONE_SAMPLED || (state == ZONE_ON && (before == ZONE_SAMPLED || !tally->resynced)))
		return;
	/* A shed zone is tried again and again. That is summed up at the end. */
	if ((state == ZONE_SHED || before == ZONE_SHED) && tally->times_shed[zone] > 1)
		return;
	warn_of_zone(tally, entry);
}

static struct gap_tally *find_gap(struct tally *tally, enum zone zone, const char *reason)
{
	VEC_FOREACH(gap, &tally->gaps)
		if (gap->zone == zone && streq(gap->reason, reason))
			return gap;
	return NULL;
}

static void learn_gap(struct tally *tally, const struct entry *entry, const struct hole *hole)
{
	_free_ char *given = text_of(entry, REASON_MAX_BYTES);
	enum zone zone = entry->as.COVERAGE_GAP.zone;
	uint32_t pid = hole->pid;
	const char *reason =
		find_gap(tally, zone, given) || tally->gaps.count < GAP_REASONS_MAX ? given : "other reasons";
	struct gap_tally *gap = find_gap(tally, zone, reason);

	if (!gap) {
		vec_push(&tally->gaps, (struct gap_tally){.zone = zone, .reason = xstrdup(reason), .first_pid = pid});
		gap = &tally->gaps.items[tally->gaps.count - 1];
	}
	gap->count++;
	gap->several_pids |= pid != gap->first_pid;
	gap->longest_ns = MAX(gap->longest_ns, hole->to_ns - hole->from_ns);
}

/* A zone's reason for being unavailable is a note too. */
static bool ends_a_warning(const struct tally *tally, const char *text)
{
	VEC_FOREACH(said, &tally->summary.warnings)
		if (strlen(*said) >= strlen(text) && streq(*said + strlen(*said) - strlen(text), text))
			return true;
	return false;
}

static void learn_note(struct tally *tally, const struct entry *entry)
{
	_free_ char *text = text_of(entry, WARNING_MAX_BYTES);
	char *allocator = tally->summary.allocator;

	if (entry->as.NOTE.kind == NOTE_WARNING && !ends_a_warning(tally, text))
		tally_warn(tally, "%s", text);
	if (entry->as.NOTE.kind == NOTE_ALLOCATOR && !strstr(allocator, text)) {
		size_t used = strlen(allocator);

		snprintf(allocator + used, sizeof(tally->summary.allocator) - used, "%s%s", used ? ", " : "", text);
	}
}

static void learn_settings(struct tally *tally, const struct entry *entry)
{
	if (entry->arg_count && entry->as.SETTINGS.level == LEVEL_OFF)
		tally_warn(tally, "recording was paused with --level off for some or all of the time");
	else
		tally->summary.rate = MAX(tally->summary.rate, MIN(entry->as.SETTINGS.rate, UINT32_MAX));
}

void tally_learn(struct tally *tally, const struct entry *entry)
{
	struct hole hole;

	switch (entry->type) {
	case EV_DATA_LOSS:
		if (hole_of_entry(entry, &hole))
			learn_loss(tally, entry, &hole);
		break;
	case EV_ZONE_STATE:
		learn_zone(tally, entry);
		break;
	case EV_COVERAGE_GAP:
		if (hole_of_entry(entry, &hole))
			learn_gap(tally, entry, &hole);
		break;
	case EV_NOTE:
		learn_note(tally, entry);
		break;
	case EV_SETTINGS:
		learn_settings(tally, entry);
		break;
	case EV_OOM_KILL:
		if (tally->summary.oom_kills.count < OOM_KILLS_MAX)
			vec_push(&tally->summary.oom_kills, oom_kill_of(entry));
		break;
	case EV_SYNC_END:
		tally->resynced = true;
		break;
	default:
		break;
	}
}

static void sum_up_loss(struct tally *tally, const struct loss_tally *loss, const char *cause)
{
	char count[48] = "an unknown number of", when[96] = "", kind[32] = "";

	if (loss->count)
		snprintf(count, sizeof(count), "%s%" PRIu64, loss->uncounted ? "more than " : "", loss->count);
	if (!tally->summary.info.untimed && loss->to_ns - loss->from_ns < NS_PER_MS)
		snprintf(when, sizeof(when), " at %.3f s", seconds(loss->from_ns));
	else if (!tally->summary.info.untimed)
		snprintf(when, sizeof(when), " between %.3f s and %.3f s", seconds(loss->from_ns),
			 seconds(loss->to_ns));
	if (__builtin_popcount(loss->zones) == 1)
		snprintf(kind, sizeof(kind), "%s ", zone_name(__builtin_ctz(loss->zones)));
	sum_up(tally, "lost %s %sevent%s%s: %s", count, kind, plural(loss->count), when,
	       cause ? cause : "this release does not know the cause");
}

static void sum_up_gap(struct tally *tally, const struct gap_tally *gap)
{
	char who[64] = "the target", times[48] = "", length[64] = "";

	if (gap->first_pid || gap->several_pids)
		snprintf(who, sizeof(who), "process %u%s", gap->first_pid, gap->several_pids ? " and others" : "");
	if (gap->count > 1)
		snprintf(times, sizeof(times), " %" PRIu64 " times", gap->count);
	if (gap->longest_ns)
		snprintf(length, sizeof(length), " for %s%.3f ms", gap->count > 1 ? "up to " : "",
			 seconds(gap->longest_ns) * 1e3);
	sum_up(tally, "zone %s did not see %s%s%s%s%s", zone_name(gap->zone), who, times, length,
	       gap->reason[0] ? ": " : "", gap->reason);
}

void tally_finish(struct tally *tally)
{
	struct trace_summary *summary = &tally->summary;

	if (tally->unsaid_warnings)
		sum_up(tally, "%" PRIu64 " more warnings are not shown", tally->unsaid_warnings);
	for (int cause = 0; cause <= LOSS_CAUSE_COUNT; cause++)
		if (tally->losses[cause].entries)
			sum_up_loss(tally, &tally->losses[cause], loss_words[cause]);
	VEC_FOREACH(gap, &tally->gaps)
		sum_up_gap(tally, gap);
	if (summary->rate > 1)
		sum_up(tally, "sampled with --rate %u: one call in %u was recorded", summary->rate, summary->rate);
	if (summary->late)
		sum_up(tally, "%" PRIu64 " event%s arrived late: out of order, but with the true time", summary->late,
		       plural(summary->late));
	if (summary->unknown)
		sum_up(tally,
		       "skipped %" PRIu64 " event%s of a type that this release does not know; use a newer tracectl",
		       summary->unknown, plural(summary->unknown));
	if (summary->unknown_fields)
		sum_up(tally, "skipped %" PRIu64 " field%s that this release does not know; use a newer tracectl",
		       summary->unknown_fields, plural(summary->unknown_fields));
	if (summary->info.untimed)
		sum_up(tally,
		       "the capture has no clock: times give only the order of events, and durations mean nothing");
	for (enum zone zone = 0; zone < ZONE_COUNT; zone++) {
		struct coverage_view view = coverage_view(summary->coverage, zone, 0, UINT64_MAX, 0);

		if (tally->times_shed[zone] > 1)
			sum_up(tally, "zone %s was shed %" PRIu64 " times, and recorded for %.3f s of %.3f s",
			       zone_name(zone), tally->times_shed[zone], seconds(view.recorded_ns),
			       seconds(view.window_ns));
		if (summary->zones[zone] != ZONE_OFF && (tally->damaged || !coverage_is_whole(&view)))
			summary->zones_with_gaps |= ZONE_BIT(zone);
	}
}

void tally_free(struct tally *tally)
{
	VEC_FOREACH(warning, &tally->summary.warnings)
		free(*warning);
	vec_free(&tally->summary.warnings);
	vec_free(&tally->summary.oom_kills);
	VEC_FOREACH(gap, &tally->gaps)
		free(gap->reason);
	vec_free(&tally->gaps);
}
