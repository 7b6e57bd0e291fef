/* tracectl dump: a capture's entries, a line each. */
#include <unistd.h>

#include "cli/decode/entry_text.h"
#include "cli/decode/types.h"
#include "cli/model/source.h"
#include "cli/model/thread_names.h"
#include "cli/report/trust.h"
#include "cli/verbs/verb.h"
#include "lib/base/map.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"

#define MOST_STACK_BYTES (64 * MIB)
#define STACK_OVERHEAD_BYTES 64

/* As wide as SYSCALL_ENTRY, so that a syscall's two lines align. */
#define TYPE_COLUMNS 13
#define NO_DURATION UINT64_MAX
#define FRAMES_ALL UINT64_MAX

struct open_syscall {
	uint64_t number, begin_ns;
	uint64_t stretch; /* of its entry; 0 if none is open */
};

struct dump {
	struct source source;
	struct filter filter;
	struct type_set types;
	uint64_t frames;
	bool as_json;

	struct out *out;
	struct map syscalls; /* tid -> struct open_syscall */
	uint64_t holes;      /* in the syscall zone, so far */
	struct map stacks;   /* stack id -> char *, as it is printed */
	size_t stack_bytes;
};

/* Returns how long the syscall took that this entry ends. */
static uint64_t pair_syscall(struct dump *dump, const struct entry *entry)
{
	if (coverage_interrupts(reader_coverage(dump->source.reader), ZONE_SYSCALL))
		dump->holes++;
	if (entry->type == EV_THREAD_EXIT)
		map_remove(&dump->syscalls, entry->tid);
	if (entry->type != EV_SYSCALL_ENTRY && entry->type != EV_SYSCALL_EXIT)
		return NO_DURATION;

	/* Nothing is paired across a place where entries may be missing. */
	const struct trace_summary *summary = reader_summary(dump->source.reader);
	struct open_syscall *open = map_put(&dump->syscalls, entry->tid, NULL);
	uint64_t stretch = 1 + dump->holes;

	if (entry->type == EV_SYSCALL_ENTRY) {
		*open = (struct open_syscall){
			.number = entry->as.SYSCALL_ENTRY.number, .begin_ns = entry->time_ns, .stretch = stretch};
		return NO_DURATION;
	}
	bool paired = TAKE(open->stretch, 0) == stretch && open->number == entry->as.SYSCALL_EXIT.number &&
		      open->begin_ns <= entry->time_ns && !(entry->flags & ENTRY_UNPAIRED);
	return paired && !summary->info.untimed ? entry->time_ns - open->begin_ns : NO_DURATION;
}

static void write_frames(struct json *json, struct stack_names frames, uint32_t limit)
{
	for (uint32_t i = 0; i < MIN(frames.count, limit); i++)
		json_text(json, NULL, frames.frames[i]);
}

/* In JSON this is the inside of the array "stack" and all but the end of "stack_kinds". */
static void format_stack(const struct dump *dump, struct out *text, struct stack_names stack)
{
	uint32_t limit = MIN(dump->frames, UINT32_MAX);

	if (!dump->as_json) {
		stack_names_print(text, stack, limit);
		return;
	}
	write_frames(&(struct json){.out = text, .depth = 1}, stack, limit);
	out_text(text, "],\"stack_kinds\":[");
	stack_names_write_kinds(&(struct json){.out = text, .depth = 1}, stack, limit);
}

static void forget_stacks(struct dump *dump)
{
	MAP_FOREACH(char *, text, &dump->stacks)
		free(*text);
	map_free(&dump->stacks);
	dump->stack_bytes = 0;
}

/* A stack is formatted once, unless a frame is unknown: a later slice may define it again. */
static void put_stack(struct dump *dump, uint32_t id)
{
	char **cached = map_get(&dump->stacks, id);

	if (cached) {
		out_text(dump->out, *cached);
		return;
	}
	_cleanup_(out_free) struct out text = OUT_TO_MEMORY;

	format_stack(dump, &text, names_stack(dump->source.names, id));
	out_bytes(dump->out, text.data, text.used);
	if (strstr(out_string(&text), FRAME_UNKNOWN))
		return;
	if (dump->stack_bytes > MOST_STACK_BYTES)
		forget_stacks(dump);
	dump->stack_bytes += text.used + STACK_OVERHEAD_BYTES;
	*(char **)map_put(&dump->stacks, id, NULL) = xstrdup(out_string(&text));
}

static void write_location(struct dump *dump, struct json *json, uint32_t id)
{
	struct stack_names frames = names_location(dump->source.names, id);
	const struct frame_name *outermost = frames.details[frames.count - 1];

	json_text(json, "location", outermost->text);
	json_text(json, "location_kind", frame_kind_name(outermost->kind));
	if (frames.count == 1)
		return;
	json_begin_array(json, "location_inlined");
	write_frames(json, frames, frames.count - 1);
	json_end_array(json);
}

static void print_thread(struct dump *dump, const struct entry *entry)
{
	const char *name = reader_thread_name(dump->source.reader, entry->tid);

	if (entry->tid == 0 && !*name) {
		out_char(dump->out, '-');
		return;
	}
	out_escaped(dump->out, *name ? name : "?");
	out_char(dump->out, '/');
	out_uint(dump->out, entry->tid);
}

static void print_place(struct dump *dump, const struct entry *entry)
{
	if (dump->frames == 0 || (!entry->stack && !entry->location))
		return;
	out_text(dump->out, " at ");
	if (entry->stack)
		put_stack(dump, entry->stack);
	else
		stack_names_print(dump->out, names_location(dump->source.names, entry->location),
				  MIN(dump->frames, UINT32_MAX));
}

static void print_entry(struct dump *dump, const struct entry *entry, uint64_t duration_ns)
{
	const struct event *event = &event_table[entry->type];
	size_t length = strlen(event->name);
	struct out *out = dump->out;

	out_seconds(out, entry->time_ns);
	out_text(out, " cpu");
	if (entry->cpu == ENTRY_NO_CPU)
		out_char(out, '-');
	else
		out_uint(out, entry->cpu);
	out_char(out, ' ');
	print_thread(dump, entry);
	out_char(out, ' ');
	out_bytes(out, event->name, length);
	if (entry->arg_count || entry->data_count || entry->payload.size) {
		out_repeat(out, ' ', 1 + TYPE_COLUMNS - MIN(length, TYPE_COLUMNS));
		entry_print_args(out, entry);
	}
	if (duration_ns != NO_DURATION) {
		out_text(out, " (");
		out_text(out, format_duration(duration_ns).text);
		out_char(out, ')');
	}
	if (entry->flags) {
		out_text(out, " [");
		entry_print_flags(out, entry->flags, " ");
		out_char(out, ']');
	}
	if (entry->weight) {
		out_text(out, " weight=");
		out_uint(out, entry->weight);
	}
	print_place(dump, entry);
	out_char(out, '\n');
}

static void write_entry(struct dump *dump, const struct entry *entry, uint64_t duration_ns)
{
	struct json json = JSON_TO(dump->out);

	json_begin_object(&json, NULL);
	json_uint(&json, "time", entry->time_ns);
	if (entry->cpu == ENTRY_NO_CPU)
		json_none(&json, "cpu");
	else
		json_uint(&json, "cpu", entry->cpu);
	json_uint(&json, "pid", entry->pid);
	json_uint(&json, "tid", entry->tid);
	json_begin_value(&json, "thread");
	out_json_string(json.out, bytes_of(reader_thread_name(dump->source.reader, entry->tid)));
	json_end_value(&json);
	json_word(&json, "type", event_table[entry->type].name);
	entry_write_args(&json, "args", entry);
	if (duration_ns != NO_DURATION)
		json_uint(&json, "duration_ns", duration_ns);
	if (entry->flags) {
		json_begin_value(&json, "flags");
		out_text(json.out, "[\"");
		entry_print_flags(json.out, entry->flags, "\",\"");
		out_text(json.out, "\"]");
		json_end_value(&json);
	}
	if (entry->weight)
		json_uint(&json, "weight", entry->weight);
	if (entry->location)
		write_location(dump, &json, entry->location);
	json_begin_array(&json, "stack");
	put_stack(dump, entry->stack);
	json_end_array(&json);
	json_end_object(&json);
}

static int dump_entries(struct dump *dump)
{
	uint64_t shown = 0;

	dump->source.quiet = isatty(STDOUT_FILENO);
	for (const struct entry *entry; !dump->out->error && (entry = source_next(&dump->source));) {
		uint64_t duration_ns = pair_syscall(dump, entry);

		if (!type_set_has(&dump->types, entry->type) || !filter_has_time(&dump->filter, entry->time_ns) ||
		    !filter_has_thread(&dump->filter, entry->pid, entry->tid))
			continue;
		(dump->as_json ? write_entry : print_entry)(dump, entry, duration_ns);
		shown++;
	}
	if (dump->out->error)
		return EXIT_FAILED;

	const struct trace_summary *summary = reader_summary(dump->source.reader);
	trust_warn(summary);
	source_warn_of_window(&dump->source, &dump->filter);
	names_warn(dump->source.names);
	if (shown == 0 && summary->events > 0)
		notice("No entry matches; `tracectl info` lists the capture's zones and types.");
	return EXIT_DONE;
}

static void dump_free(struct dump *dump)
{
	forget_stacks(dump);
	map_free(&dump->syscalls);
	filter_free(&dump->filter);
	source_close(&dump->source);
}

static int run_dump(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(dump_free) struct dump dump = {
		.filter = FILTER_ALL,
		.frames = FRAMES_ALL,
		.out = console_out(),
		.syscalls = MAP_OF(struct open_syscall),
		.stacks = MAP_OF(char *),
	};
	struct name_options name_options = {0};
	const struct cli_option filters[] = {
		OPTIONS_TYPES(&dump.types), OPTIONS_THREADS(&dump.filter), OPTIONS_WINDOW(&dump.filter), {0}};
	const struct cli_option output[] = {
		{"json", 0, NULL, "print a JSON object a line", option_flag, &dump.as_json},
		{"frames", 0, "N", "show at most this many frames of a stack; 0 for none", option_uint, &dump.frames},
		OPTIONS_NAMES(&name_options),
		{0},
	};
	struct command command = {
		.name = "dump",
		.usage = "CAPTURE [OPTIONS]",
		.about = "Prints a capture's entries, a line each: seconds since the capture began, CPU, thread, type, "
			 "arguments and stack.\n" CAPTURE_HELP,
		.groups = {{"Filters", filters}, {"Output", output}},
		.examples = "tracectl dump last --type 'SYSCALL_*'\n"
			    "tracectl dump last --tid 1234 --from 2s --to 2.1s --lines\n"
			    "tracectl dump last --type AFTER_MALLOC --json | jq .args.size",
		.min_operands = 1,
		.max_operands = 1,
	};
	struct error error;

	if (!command_parse(&command, argc, argv))
		return command.status;
	if (filter_check(&dump.filter, "dump") != EXIT_DONE)
		return EXIT_USAGE;
	if (source_open(&dump.source, global->socket, command.operands[0], &name_options, &error) < 0)
		return fail_with(&error);
	if (thread_names_resolve(&dump.filter, dump.source.path, &error) < 0)
		return fail_usage("dump", "%s", error.text);
	return dump_entries(&dump);
}

VERB(.name = "dump", .group = VERBS_READ, .summary = "print a capture's entries, as text or JSON", .run = run_dump);
