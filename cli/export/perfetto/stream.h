/* A Perfetto trace as it is written: packets, and the names and stacks that they refer to by id. Perfetto sorts what
 * it loads, so packets need not come in time order; those with equal times keep the order that they have here.
 * Times are the capture's. Text is raw, and is escaped on its way out. */
#pragma once

#include "cli/export/texts.h"
#include "cli/model/model.h"
#include "cli/model/source.h"
#include "lib/text/out.h"
#include "proto/perfetto.pb-c.h"

enum name_table {
	NAMES_CATEGORY,
	NAMES_EVENT,
	NAMES_ARGUMENT,
	NAMES_FUNCTION,
	NAME_TABLE_COUNT,
};

struct stream {
	struct out *out;
	const struct dictionary *dictionary;
	struct names *frames;
	uint64_t boottime_ns;
	uint64_t last_track, last_flow;
	struct texts names[NAME_TABLE_COUNT];
	struct map constant_names[NAME_TABLE_COUNT]; /* ids by the address of the text */
	struct map location_names;                   /* event name ids by location */
	struct map defined;                          /* what is defined under an id that the dictionary gave it */
	struct out scratch;
};

void stream_begin(struct stream *stream, struct out *out, const struct source *source);
void stream_end(struct stream *stream);

void stream_write(struct stream *stream, Perfetto__Packet *packet);
void stream_write_at(struct stream *stream, Perfetto__Packet *packet, uint64_t time_ns);

/* Each gives an id, and first writes its definition if it is new. */
uint64_t stream_name(struct stream *stream, enum name_table table, const char *text);
/* Faster, for text that stays at its address, unchanged, as long as the stream lives. */
uint64_t stream_constant_name(struct stream *stream, enum name_table table, const char *text);
/* An event name. */
uint64_t stream_location_name(struct stream *stream, uint32_t location);
/* Texts for arguments. */
uint64_t stream_location_text(struct stream *stream, uint32_t location);
uint64_t stream_stack_text(struct stream *stream, uint32_t stack);
/* A stack for samples. */
uint64_t stream_sample_stack(struct stream *stream, uint32_t stack);

/* Holds until the next call on the stream. */
char *stream_escape(struct stream *stream, const char *text);
