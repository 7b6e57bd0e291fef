/* Follows the entries that are about the capture itself: losses, bursts, the states of zones and the settings. */
#include "daemon/worker/stream/translate_internal.h"
#include "proto/events.h"

/* The zones from whose events a thread's state is known. */
#define STATE_ZONES (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT) | ZONE_BIT(ZONE_SYSCALL))

static void learn_of_loss(struct translator *translator, struct args_of_DATA_LOSS *loss)
{
	translator->tracees.lossy |= loss->zone == ZONE_PROCESS;
	if (loss->cause == LOSS_RING_FULL)
		tracees_forget_states(&translator->tracees, STATE_ZONES);
	else if (loss->zone != ZONE_PROCESS)
		tracees_forget_states(&translator->tracees, ZONE_BIT(loss->zone));
	loss->until = capture_time(translator, loss->until);
}

static void learn_of_zone(struct translator *translator, const struct args_of_ZONE_STATE *change)
{
	bool is_of_waits = change->zone == ZONE_SCHED || change->zone == ZONE_LOCKWAIT;

	translator->sampled_zones &= ~ZONE_BIT(change->zone);
	if (change->state == ZONE_SAMPLED)
		translator->sampled_zones |= ZONE_BIT(change->zone);
	translator->triggers.are_waits_sampled = waits_are_sampled(translator);
	if (change->state == ZONE_SAMPLED && change->zone == ZONE_SCHED)
		tracees_forget_running(&translator->tracees);
	/* A wait that has been recorded is followed to its end, sampled or not. */
	if (change->state == ZONE_ON || (change->state == ZONE_SAMPLED && is_of_waits)) {
		translator->zones |= ZONE_BIT(change->zone);
		return;
	}
	translator->zones &= ~ZONE_BIT(change->zone);
	tracees_forget_states(&translator->tracees, ZONE_BIT(change->zone));
}

static void learn_of_settings(struct translator *translator, const union record_args *args)
{
	if (translator->log_frequency != args->settings.log_frequency)
		translator->slice_calls = 0;
	translator->log_frequency = args->settings.log_frequency;
	if (args->settings.level == LEVEL_OFF)
		tracees_forget_states(&translator->tracees, STATE_ZONES);
}

bool translator_learn_of_capture(struct translator *translator, const struct record *record, struct entry *entry)
{
	switch (entry->type) {
	case EV_DATA_LOSS:
		learn_of_loss(translator, &entry->as.DATA_LOSS);
		return true;
	case EV_COVERAGE_GAP:
		entry->as.COVERAGE_GAP.since = capture_time(translator, entry->as.COVERAGE_GAP.since);
		return true;
	case EV_BURST:
		burst_weights_learn(&translator->bursts, record);
		return true;
	case EV_ZONE_STATE:
		learn_of_zone(translator, &entry->as.ZONE_STATE);
		return preamble_add(&translator->preamble, entry);
	case EV_SETTINGS:
		learn_of_settings(translator, record_args(record));
		entry->arg_count = EVENT_ARG_COUNT(SETTINGS);
		return preamble_add(&translator->preamble, entry);
	case EV_NOTE:
		return preamble_add(&translator->preamble, entry);
	default:
		return true;
	}
}
