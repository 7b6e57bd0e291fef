/* Export ctf: LTTng-style traces for Trace Compass and babeltrace, in OUT/kernel and OUT/ust. */
#include "cli/export/ctf.h"

#include "cli/export/export.h"

static struct ctf_field arg_field(const struct event_arg *arg, uint64_t value)
{
	if (arg->kind >= ARG_ZONE)
		return (struct ctf_field)CTF_TEXT(arg->name, arg_value_name(arg->kind, value) ?: "unknown");
	if (arg->kind == ARG_ADDRESS || arg->kind == ARG_HEX)
		return (struct ctf_field)CTF_HEX(arg->name, value);
	return (struct ctf_field){
		.name = arg->name, .type = arg_kind_is_signed(arg->kind) ? CTF_SIGNED : CTF_UNSIGNED, .number = value};
}

size_t ctf_add_fields(struct ctf_field *fields, size_t count, const struct entry *entry, unsigned first_arg)
{
	const struct event *event = &event_table[entry->type];

	for (unsigned i = first_arg; i < MIN(entry->arg_count, event->arg_count); i++)
		fields[count++] = arg_field(&event->args[i], entry->arg[i]);
	for (unsigned i = 0; i < MIN(entry->data_count, event->string_count); i++)
		fields[count++] = (struct ctf_field)CTF_BYTES(event->strings[i], entry->data[i]);
	if (entry->payload.size)
		fields[count++] = (struct ctf_field)CTF_BYTES("entry_payload", entry->payload);
	if (entry->flags)
		fields[count++] = (struct ctf_field)CTF_HEX("entry_flags", entry->flags);
	if (entry->weight)
		fields[count++] = (struct ctf_field)CTF_UINT("entry_weight", entry->weight);
	return count;
}

void ctf_write_generic(struct ctf_trace *trace, const struct ctf_place *place, const struct entry *entry)
{
	struct ctf_field fields[CTF_MAX_FIELDS];

	ctf_write(trace, place,
		  &(struct ctf_event){.prefix = "tracerd:",
				      .name = event_table[entry->type].name,
				      .fields = fields,
				      .field_count = ctf_add_fields(fields, 0, entry, 0)});
}

/* Moves the time on, and opens or closes the window on the way. False once it has closed. */
static bool advance(struct ctf *ctf, const struct filter *window, uint64_t time_ns)
{
	if (!ctf->writing && time_ns >= window->from_ns) {
		ctf->writing = true;
		ctf->now_ns = MAX(window->from_ns, MIN(reader_summary(ctf->reader)->from_ns, time_ns));
		ctf_kernel_open_window(ctf);
		ctf_user_open_window(ctf);
	}
	ctf->now_ns = MIN(MAX(ctf->now_ns, time_ns), window->to_ns);
	return time_ns <= window->to_ns;
}

static int write_ctf(struct export_job *job, struct error *error)
{
	const struct trace_summary *summary = reader_summary(job->source.reader);
	struct directory directory = {.fd = job->dir_fd, .path = job->output};
	_free_ struct ctf *ctf = xcalloc(1, sizeof(*ctf));

	ctf->reader = job->source.reader;
	ctf->kernel = CTF_DOMAIN(true, &directory, summary);
	ctf->user = CTF_DOMAIN(false, &directory, summary);
	ctf_kernel_begin(ctf);
	ctf_user_begin(ctf);
	/* What comes after the window is still read, for its warnings. */
	for (const struct entry *entry; !directory.failure && (entry = export_next(job));) {
		if (!advance(ctf, &job->filter, entry->time_ns))
			continue;
		ctf_user_add(ctf, entry);
		if (!(ZONE_BIT(event_table[entry->type].zone) & ZONES_UPROBE))
			ctf_kernel_add(ctf, entry);
	}
	advance(ctf, &job->filter, summary->to_ns);
	ctf_user_finish(ctf);
	ctf_kernel_finish(ctf);
	return directory_result(&directory, error);
}

EXPORT_FORMAT(ctf, .summary = "LTTng-style kernel and user-space traces, for Trace Compass and babeltrace",
	      .is_directory = true, .write = write_ctf);
