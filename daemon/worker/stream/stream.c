#include "daemon/worker/stream/stream.h"

#include "daemon/worker/stream/merge.h"

/* A program may be interrupted between reading the clock and finishing its record, so the merge stays this far behind.
 * The shorter time bounds its memory in a flood. */
#define PATIENCE_NS (80 * NS_PER_MS)
#define FLOOD_PATIENCE_NS (10 * NS_PER_MS)
#define FLOOD_BYTES (8 * MIB)
/* Up to here it also waits for the beginnings of long waits, which are recorded later than all else. */
#define OPEN_WAITS_BYTES (32 * MIB)

struct stream {
	struct translator translator;
	struct drain *drain;
	struct inbox *inbox;
	struct open_waits *open_waits;
	pthread_t thread;
	_Atomic uint64_t end_ns;
	atomic_uint processes, threads;

	pthread_mutex_t lock;
	pthread_cond_t synced;
	uint64_t syncs_sent, syncs_done;
	bool has_counts;
};

static void acknowledge(struct stream *stream, const struct record *record)
{
	pthread_mutex_lock(&stream->lock);
	stream->syncs_done = record_args(record)->sync.number;
	pthread_cond_broadcast(&stream->synced);
	pthread_mutex_unlock(&stream->lock);
}

static void translate_until(struct stream *stream, struct merge *merge, uint64_t until_ns)
{
	for (const struct record *record; (record = merge_next(merge, until_ns));) {
		translator_add(&stream->translator, record);
		if ((record->type == RECORD_CUT || record->type == RECORD_SETTLE) && record->args)
			acknowledge(stream, record);
	}
	stream->processes = stream->translator.tracees.processes.count;
	stream->threads = stream->translator.tracees.threads.count;
}

/* What was there before the capture began needs no patience, and the answer to `start` says how much it is. */
static void take_stock(struct stream *stream, struct merge *merge)
{
	translate_until(stream, merge, stream->translator.origin_ns - 1);
	pthread_mutex_lock(&stream->lock);
	stream->has_counts = true;
	pthread_cond_broadcast(&stream->synced);
	pthread_mutex_unlock(&stream->lock);
}

static void *run(void *context)
{
	struct stream *stream = context;
	struct merge merge = {};

	pthread_setname_np(pthread_self(), "tracerd-stream");
	for (;;) {
		struct batch batch = drain_next(stream->drain);

		VEC_FOREACH(list, &batch.lists)
			merge_add(&merge, *list);
		vec_free(&batch.lists);
		if (!stream->has_counts && batch.whole_ns >= stream->translator.origin_ns)
			take_stock(stream, &merge);
		if (batch.whole_ns == UINT64_MAX)
			break;
		uint64_t patience_ns = merge.bytes > FLOOD_BYTES ? FLOOD_PATIENCE_NS : PATIENCE_NS;
		uint64_t until_ns = batch.whole_ns - MIN(batch.whole_ns, patience_ns);
		uint64_t complete_ns = open_waits_poll(stream->open_waits, batch.whole_ns);

		if (merge.bytes < OPEN_WAITS_BYTES)
			until_ns = MIN(until_ns, complete_ns);
		translate_until(stream, &merge, until_ns);
		translator_advance(&stream->translator, until_ns);
	}
	translate_until(stream, &merge, UINT64_MAX);
	translator_finish(&stream->translator, stream->end_ns);
	merge_free(&merge);
	return NULL;
}

int stream_start(const struct translator_config *config, struct drain *drain, struct open_waits *open_waits,
		 struct stream **result)
{
	struct stream *stream = xcalloc(1, sizeof(*stream));

	translator_init(&stream->translator, config);
	stream->drain = drain;
	stream->open_waits = open_waits;
	stream->inbox = config->inbox;
	int r = -pthread_create(&stream->thread, NULL, run, stream);

	if (r < 0) {
		stream_free(stream);
		return r;
	}
	pthread_mutex_lock(&stream->lock);
	while (!stream->has_counts)
		pthread_cond_wait(&stream->synced, &stream->lock);
	pthread_mutex_unlock(&stream->lock);
	*result = stream;
	return 0;
}

void stream_sync(struct stream *stream, enum record_type type)
{
	pthread_mutex_lock(&stream->lock);
	uint64_t number = ++stream->syncs_sent;

	inbox_add(stream->inbox, (struct record){.type = type, .args = 1}, &(union record_args){.sync.number = number},
		  NULL);
	open_waits_hurry(stream->open_waits);
	while (stream->syncs_done < number)
		pthread_cond_wait(&stream->synced, &stream->lock);
	pthread_mutex_unlock(&stream->lock);
}

void stream_counts(const struct stream *stream, uint32_t *processes, uint32_t *threads)
{
	*processes = stream->processes;
	*threads = stream->threads;
}

void stream_stop(struct stream *stream, uint64_t end_ns)
{
	stream->end_ns = end_ns;
	drain_stop(stream->drain);
	pthread_join(stream->thread, NULL);
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	translator_free(&stream->translator);
	free(stream);
}
