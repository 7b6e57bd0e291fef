#include "daemon/worker/attach/debug_log.h"

#include <inttypes.h>

#include "daemon/log.h"
#include "proto/events.h"

void debug_log_decision(const struct decision *decision)
{
	static const struct {
		enum attach_step step;
		const char *text;
	} steps[] = {
		{STEP_SWEEP, "clearing the breakpoints of its untraced children"},
		{STEP_READ_NAMES, "reading its threads' names"},
		{STEP_ADOPT, "adopting its threads"},
		{STEP_SYNC, "looking at its mappings"},
		{STEP_FORGET, "forgetting it"},
	};
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	if (!decision->why || !log_debug_is_on())
		return;
	out_text(&text, decision->why);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (decision->steps & steps[i].step)
			out_printf(&text, "; %s", steps[i].text);
	log_debug("pid %d: %s", decision->pid, out_string(&text));
}

void debug_log_zone_change(struct zone_change change, const char *why)
{
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		if (change.added & ZONE_BIT(zone))
			log_debug("%s: attaching, because %s", zone_name(zone), why);
		if (change.removed & ZONE_BIT(zone))
			log_debug("%s: detaching, because %s", zone_name(zone), why);
	}
}

static void describe_call_site(struct out *text, enum uprobe_program program, union call_cookie cookie)
{
	const struct event *event = event_by_type(cookie.type);

	if (program == PROGRAM_CALL_RETURN)
		out_text(text, "exit by a return probe");
	else if (event)
		out_text(text, "entry");
	else if (cookie.first == POINT_JUMP_TO_MEMSET)
		out_text(text, "exit at a jump to memset");
	else if (cookie.first == POINT_BEFORE_RET || cookie.first == POINT_BRANCH_TO_RET)
		out_text(text, "exit on the way to a ret instruction");
	else if (cookie.first >= POINT_JUMP_TO_ENTRY)
		out_text(text, "jump back to the entry");
	else
		out_text(text, "exit at a ret instruction");
	if (event)
		out_printf(text, " (%s)", event->name);
	if (cookie.stepped && program != PROGRAM_CALL_RETURN)
		out_text(text, ", single-stepped");
}

static void describe_function_site(struct out *text, union function_cookie cookie)
{
	if (cookie.enters)
		out_text(text, cookie.exits ? "entry and exit" : "entry");
	else if (cookie.exits)
		out_text(text, "exit");
	else
		out_text(text, "inside a function");
	if (cookie.hook)
		out_text(text, " at an -finstrument-functions hook");
	else if (cookie.jumps)
		out_text(text, " at a jump");
	if (cookie.stepped)
		out_text(text, ", single-stepped");
}

static void log_site(const struct mapped_file *file, enum zone zone, enum uprobe_program program,
		     const struct uprobe *probe)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	if (program == PROGRAM_FUNCTION_SITE)
		describe_function_site(&text, (union function_cookie){.bits = probe->cookie});
	else if (program == PROGRAM_CALL_SITE || program == PROGRAM_CALL_RETURN)
		describe_call_site(&text, program, (union call_cookie){.bits = probe->cookie});
	else
		out_text(&text, program == PROGRAM_USER_SITE ? "USDT probe" : "memory access");
	log_debug("%s: %s: site at offset 0x%" PRIx64 ": %s", file->path, zone_name(zone), probe->offset,
		  out_string(&text));
}

void debug_log_plan(const struct plan *plan, const struct mapped_file *file, enum zone zone)
{
	if (!log_debug_is_on())
		return;
	if (plan_probe_count(plan))
		log_debug("%s: %s: the plan has %zu probes", file->path, zone_name(zone), plan_probe_count(plan));
	VEC_FOREACH(note, &plan->notes)
		log_debug("%s: %s: %s%s", file->path, zone_name(zone),
			  note->kind == NOTE_ALLOCATOR ? "the allocator is " : "", note->text);
	for (unsigned program = 0; program < PROGRAM_COUNT; program++)
		VEC_FOREACH(probe, &plan->probes[program])
			log_site(file, zone, program, probe);
}

void debug_log_file(pid_t pid, const struct mapped_file *file, enum zone zone, const char *format, ...)
{
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;
	va_list args;

	if (!log_debug_is_on())
		return;
	va_start(args, format);
	out_vprintf(&text, format, args);
	va_end(args);
	if (pid)
		log_debug("pid %d: %s: %s: %s", pid, file->path, zone_name(zone), out_string(&text));
	else
		log_debug("every process: %s: %s: %s", file->path, zone_name(zone), out_string(&text));
}
