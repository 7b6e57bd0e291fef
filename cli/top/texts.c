#include "cli/top/texts.h"

#define MAX_STACKS 50
#define FRAME_LEAD "         "

static enum line_style style_of_finding(const struct finding *finding)
{
	return finding->cause <= CAUSE_HANG ? LINE_STUCK : LINE_FINDING;
}

enum line_style style_of_service(const struct service_row *service)
{
	return first_finding(service) ? style_of_finding(first_finding(service)) : LINE_PLAIN;
}

static void add_finding(struct lines *lines, const struct finding *finding, size_t number)
{
	_free_ char *sentence = finding_sentence(finding), *lead = xasprintf("%zu. ", number);
	size_t label_width = 0;

	lines_wrap(lines, style_of_finding(finding), lead, sentence);
	VEC_FOREACH(detail, &finding->details)
		label_width = MAX(label_width, strlen(detail->label));
	VEC_FOREACH(detail, &finding->details) {
		_free_ char *label = xasprintf("     %-*s  ", (int)label_width, detail->label);

		lines_wrap(lines, LINE_PLAIN, label, detail->text);
	}
}

void texts_findings(struct lines *lines, const struct service_row *service, size_t limit)
{
	for (size_t i = 0; i < MIN(service->findings.count, limit); i++)
		add_finding(lines, &service->findings.items[i].finding, i + 1);
	if (service->findings.count == 0)
		lines_wrap(lines, LINE_PLAIN, "", service->verdict);
}

void texts_stacks(struct lines *lines, const struct top_frame *frame, const struct service_row *service,
		  const struct row *row)
{
	for (size_t i = 0; i < MIN(row->stays.count, MAX_STACKS); i++) {
		const struct place *place = &service->places.items[row->stays.items[i].place];
		double load = (double)row->stays.items[i].ns / (double)MAX(frame->window_ns, 1);
		_free_ char *lead =
			xasprintf(load < 0.1 ? "%5.1f%% " : "%5.0f%% ", 100 * (row->service ? load : MIN(load, 1)));
		_free_ char *doing = xasprintf("%s%s", place->class == WAIT_IDLE ? "idle: " : "", place->doing);

		lines_wrap(lines, LINE_HEADING, lead, doing);
		VEC_FOREACH(name, &place->frames)
			lines_wrap(lines, LINE_PLAIN, FRAME_LEAD, *name);
	}
	if (row->stays.count > MAX_STACKS)
		lines_add(lines, LINE_PLAIN, "Not shown: %zu more stacks. A saved capture has them all.",
			  row->stays.count - MAX_STACKS);
	if (row->stays.count == 0)
		lines_add(lines, LINE_PLAIN, "No stack was recorded in this time.");
}

void texts_notes(struct lines *lines, const struct top_frame *frame, const struct service_row *service)
{
	_free_ char *limits =
		xasprintf("In the last %s: %s", format_duration(frame->history_ns).text, frame->limits ?: "");

	lines_wrap(lines, LINE_PLAIN, "", limits);
	VEC_FOREACH(warning, &frame->warnings)
		lines_wrap(lines, LINE_PLAIN, "Warning: ", *warning);
	for (size_t i = 0; service && i < service->notes.count; i++)
		lines_wrap(lines, LINE_PLAIN, "Note: ", service->notes.items[i]);
}

void texts_help(struct lines *lines)
{
	static const struct {
		const char *term, *text;
	} rows[] = {
		{.term = "Keys"},
		{"Up, Down", "select a row, or scroll; also k, j, PgUp, PgDn, Home and End"},
		{"Enter", "open a service's threads, and then a thread's stacks; also Right"},
		{"Esc", "go back; also Left and Backspace"},
		{"s, S", "sort by the next or the previous column; also > and <"},
		{"p", "pause or go on; also Space. Recording goes on meanwhile"},
		{"w", "save the seconds behind the frame on the screen as a capture"},
		{"n", "notes and warnings: what was sampled, lost or not seen"},
		{"q", "quit"},
		{.term = "Columns"},
		{"RUN", "running. Times are in percent of one thread, so 400 is four threads that do nothing else. "
			"Waiting for work is left out"},
		{"NOCPU", "waiting for a CPU"},
		{"THROT", "held back by a cgroup's CPU quota"},
		{"LOCK", "waiting for a lock"},
		{"DISK", "waiting for a disk, or paging"},
		{"PEER", "waiting for another process or host to answer"},
		{"OTHER", "sleeps and children that delay work, waits in the kernel, and being stopped"},
		{"MEMORY", "private memory, resident or swapped"},
		{"GROWTH", "of that, or else of descriptors (fd), threads (thr) or mappings (map)"},
		{"FINDING", "the first finding of `tracectl report summary`"},
		{". and ?", "under 0.5%, and not seen"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		_free_ char *lead = xasprintf("  %-10s", rows[i].term);

		if (rows[i].text)
			lines_wrap(lines, LINE_PLAIN, lead, rows[i].text);
		else
			lines_add(lines, LINE_HEADING, "%s", rows[i].term);
	}
}
