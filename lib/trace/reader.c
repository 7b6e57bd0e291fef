/* The path that every entry takes: decode it, count it, and find its process. */
#include "lib/trace/reader.h"

#include "lib/trace/codec.h"
#include "lib/trace/slices.h"
#include "lib/trace/threads.h"
#include "lib/trace/wire.h"
#include "proto/events.h"

struct reader {
	const uint8_t *at, *end; /* what is left of the frame */
	struct entry entry;
	struct thread_table threads;
	struct dictionary *dictionary;
	struct slices *slices;
	struct coverage *coverage;
	uint32_t damages; /* those that the coverage has been told of */
	bool finished;
	struct tally tally;
};

int reader_open(const char *path, struct reader **reader, struct error *error)
{
	_cleanup_(reader_freep) struct reader *made = xcalloc(1, sizeof(*made));

	made->threads = THREAD_TABLE_EMPTY;
	made->dictionary = dictionary_new();
	made->tally.summary.rate = 1;
	made->tally.summary.zones[ZONE_PROCESS] = ZONE_ON;
	made->coverage = coverage_new();
	made->tally.summary.coverage = made->coverage;
	int result = slices_open(path, &made->tally, made->dictionary, &made->slices, error);

	if (result < 0)
		return result;
	*reader = TAKE_PTR(made);
	return 0;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	slices_free(reader->slices);
	dictionary_free(reader->dictionary);
	thread_table_free(&reader->threads);
	tally_free(&reader->tally);
	coverage_free(reader->coverage);
	free(reader);
}

/* Whether something was passed over since the last call. */
static bool take_damage(struct reader *reader)
{
	bool is_new = reader->damages != reader->tally.summary.damages;

	reader->damages = reader->tally.summary.damages;
	return is_new;
}

void reader_stop(struct reader *reader)
{
	const struct trace_info *info = &reader->tally.summary.info;

	if (reader->finished)
		return;
	reader->at = reader->end;
	if (reader->threads.overflowed)
		tally_warn(&reader->tally,
			   "the capture has more thread ids than Linux does; the rest have no process or name");
	if (info->processor == PROCESSOR_UNKNOWN && info->architecture[0])
		tally_warn(&reader->tally,
			   "it was recorded on %s, whose syscalls this release cannot name; use a newer tracectl",
			   info->architecture);
	/* A capture that is still being written has no trailer yet, but lacks nothing up to its end. */
	coverage_finish(reader->coverage, reader->tally.summary.from_ns, reader->tally.summary.to_ns,
			take_damage(reader) && reader->tally.damaged);
	tally_finish(&reader->tally);
	reader->finished = true;
}

static bool next_frame(struct reader *reader)
{
	struct bytes frame;

	if (reader->finished)
		return false;
	if (slices_next_frame(reader->slices, &frame)) {
		reader->at = frame.data;
		reader->end = frame.data + frame.size;
		return true;
	}
	reader_stop(reader);
	return false;
}

static void count_entry(struct reader *reader, const struct entry *entry)
{
	struct trace_summary *summary = &reader->tally.summary;

	summary->events++;
	summary->counts[entry->type]++;
	summary->late += entry->flags & ENTRY_LATE;
	summary->to_ns = MAX(summary->to_ns, entry->time_ns);
	if (entry->stack) {
		summary->stacks++;
		summary->incomplete_stacks += !dictionary_stack_is_whole(reader->dictionary, entry->stack);
	}
}

/* False if the entry is passed over. */
static bool take_entry(struct reader *reader, struct bytes message)
{
	struct entry *entry = &reader->entry;
	int passed = entry_decode(message, entry);

	if (passed < 0) {
		slices_malformed(reader->slices);
		return false;
	}
	const struct event *event = event_by_type(entry->type);

	if (!event) {
		reader->tally.summary.unknown++;
		return false;
	}
	reader->tally.summary.unknown_fields += passed;
	for (unsigned i = entry->arg_count; i < event->arg_count; i++)
		entry->arg[i] = 0;
	if (event->zone == ZONE_PROCESS) {
		thread_table_learn(&reader->threads, entry);
		tally_learn(&reader->tally, entry);
	}
	entry->processor = reader->tally.summary.info.processor;
	coverage_add(reader->coverage, entry, take_damage(reader));
	entry->pid = thread_table_pid(&reader->threads, entry->tid);
	count_entry(reader, entry);
	return true;
}

const struct entry *reader_next(struct reader *reader)
{
	while (reader->at != reader->end || next_frame(reader)) {
		struct wire_field field = {};

		reader->at = wire_get_field(reader->at, reader->end, &field);
		if (field.tag == WIRE_TAG(SLICE_ENTRY, WIRE_BYTES) && take_entry(reader, field.bytes))
			return &reader->entry;
	}
	return NULL;
}

const struct trace_summary *reader_summary(const struct reader *reader)
{
	return &reader->tally.summary;
}

const struct coverage *reader_coverage(const struct reader *reader)
{
	return reader->coverage;
}

const struct dictionary *reader_dictionary(const struct reader *reader)
{
	return reader->dictionary;
}

const char *reader_thread_name(const struct reader *reader, uint32_t tid)
{
	return thread_table_name(&reader->threads, tid);
}

double reader_progress(const struct reader *reader)
{
	return reader->finished ? 1 : slices_progress(reader->slices);
}
