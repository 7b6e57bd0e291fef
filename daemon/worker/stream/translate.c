/* The translator's life, its slices and what it does as time passes. */
#include "daemon/worker/stream/translate.h"

#include "daemon/worker/stream/translate_internal.h"
#include "daemon/worker/symbols/images.h"
#include "proto/events.h"

#define TICK_PERIOD_NS (15 * NS_PER_MS)
#define REAPING_PERIOD_NS (10 * NS_PER_SEC)
/* Each process that comes and goes takes a few spaces, and leaves its locations, stacks and images behind. */
#define MAX_FORMER_SPACES 4096
/* How long the DWARF reader may still work when a snapshot is taken, and when the capture ends. */
#define LINES_AT_CUT_NS (50 * NS_PER_MS)
#define LINES_AT_END_NS (1500 * NS_PER_MS)
/* Where slices are long, one is ended for that, at this many. */
#define SLICE_FORMER_SPACES (4 * MAX_FORMER_SPACES)

void translator_init(struct translator *translator, const struct translator_config *config)
{
	*translator = (struct translator){.origin_ns = config->origin_ns, .dictionary = dictionary_new()};
	slicer_init(&translator->slicer, config->settings, config->info, translator->dictionary, config->spooler,
		    config->notifier);
	tracees_init(&translator->tracees, &translator->slicer, translator->dictionary, config->files);
	locator_init(&translator->locator, &translator->tracees, config->kernel, &translator->preamble);
	translator->waits = (struct lock_waits){.locator = &translator->locator, .inbox = config->inbox};
	wait_reasons_init(&translator->reasons, &translator->tracees, config->lookups, config->origin_ns);
	peer_watch_init(&translator->peer_watch, config->peers, &translator->reasons);
	translator->watched = MAP_OF(struct access);
	translator->triggers = (struct triggers){.tracees = &translator->tracees};
}

void translator_free(struct translator *translator)
{
	preamble_free(&translator->preamble);
	burst_weights_free(&translator->bursts);
	futexes_free(&translator->waits.futexes);
	peer_watch_free(&translator->peer_watch);
	wait_reasons_free(&translator->reasons);
	map_free(&translator->watched);
	locator_free(&translator->locator);
	tracees_free(&translator->tracees);
	slicer_free(&translator->slicer);
	dictionary_free(translator->dictionary);
}

static uint64_t former_spaces(const struct translator *translator)
{
	return translator->tracees.last_space - translator->kept_space;
}

/* Between two slices: drops what only processes that have ended had a use for, and all that is easily found again. */
static void forget_the_past(struct translator *translator)
{
	_cleanup_(map_free) struct map files = images_mapped_files(&translator->tracees);

	locator_forget(&translator->locator);
	images_keep_only(&translator->tracees, &files);
	futexes_keep_only(&translator->waits.futexes, &files);
	map_free(&translator->watched);
	translator->kept_space = translator->tracees.last_space;
}

void translator_begin_slice(struct translator *translator)
{
	struct slicer *slicer = &translator->slicer;

	translator->begun = true;
	translator->slice_calls = 0;
	if (locator_is_full(&translator->locator) || former_spaces(translator) > MAX_FORMER_SPACES)
		forget_the_past(translator);
	slicer_begin_slice(slicer);
	place_now(slicer, ENTRY_RESYNC);
	preamble_resync(&translator->preamble, slicer);
	tracees_resync(&translator->tracees);
	wait_reasons_resync(&translator->reasons);
	lock_waits_resync(&translator->waits);
	slicer_emit(slicer, (struct entry){.type = EV_SYNC_END});
	tracees_forget_states(&translator->tracees, unwatched_zones(translator));
	/* A resync that fills a slice must not be all that slices hold. */
	slicer->slice_full = false;
	slicer->slice_bytes = 0;
}

void translator_next_slice(struct translator *translator)
{
	if (!translator->slicer.open)
		return;
	slicer_end_slice(&translator->slicer);
	translator_begin_slice(translator);
}

static void warn_of_lines(struct translator *translator)
{
	struct slicer *slicer = &translator->slicer;

	for (char *text; (text = lines_take_warning(slicer->lines)); free(text)) {
		struct entry note = {ENTRY_OF(NOTE, .kind = NOTE_WARNING, .zone = ZONE_PROCESS), TEXT(text)};

		if (preamble_add(&translator->preamble, &note))
			slicer_emit(slicer, note);
	}
}

void translator_cut(struct translator *translator)
{
	lines_wait(translator->slicer.lines, LINES_AT_CUT_NS);
	warn_of_lines(translator);
	translator_next_slice(translator);
	slicer_flush(&translator->slicer);
}

static void tick_runtimes(struct translator *translator)
{
	MAP_FOREACH(struct traced_process *, process, &translator->tracees.processes) {
		struct runtime *runtime = &(*process)->runtime;

		if (runtime->type && runtime->type->tick && runtime_is_ready(runtime))
			runtime->type->tick(runtime, &translator->locator, *process, translator->zones);
	}
}

void translator_advance(struct translator *translator, uint64_t kernel_ns)
{
	struct slicer *slicer = &translator->slicer;

	if (kernel_ns < translator->origin_ns)
		return;
	if (!translator->begun)
		translator_begin_slice(translator);
	slicer->now_ns = MAX(slicer->now_ns, kernel_ns - translator->origin_ns);
	if (slicer->now_ns < translator->next_tick_ns)
		return;
	/* A tick goes through every thread, so ticks are rarer where there are many. */
	translator->next_tick_ns = slicer->now_ns + TICK_PERIOD_NS + translator->tracees.threads.count * 10 * NS_PER_US;
	place_now(slicer, 0);
	files_advance(translator->tracees.files, kernel_ns);
	lines_follow_files(slicer->lines, translator->tracees.files);
	if (translator->tracees.lossy && slicer->now_ns >= translator->next_reaping_ns) {
		tracees_remove_vanished(&translator->tracees);
		translator->next_reaping_ns = slicer->now_ns + REAPING_PERIOD_NS;
	}
	lock_waits_tick(&translator->waits);
	wait_reasons_tick(&translator->reasons);
	peer_watch_tick(&translator->peer_watch);
	locator_tick(&translator->locator);
	tick_runtimes(translator);
	triggers_tick(&translator->triggers);
	triggers_deliver(&translator->triggers, false);
	warn_of_lines(translator);
	slicer_tick(slicer);
	if (slicer->slice_full || locator_is_full(&translator->locator) ||
	    former_spaces(translator) > SLICE_FORMER_SPACES)
		translator_next_slice(translator);
}

void translator_finish(struct translator *translator, uint64_t kernel_ns)
{
	struct slicer *slicer = &translator->slicer;

	if (!translator->begun)
		translator_begin_slice(translator);
	slicer->now_ns = MAX(slicer->now_ns, capture_time(translator, kernel_ns));
	place_now(slicer, 0);
	wait_reasons_finish(&translator->reasons);
	lines_wait(slicer->lines, LINES_AT_END_NS);
	warn_of_lines(translator);
	slicer_end_slice(slicer);
	slicer_flush(slicer);
}
