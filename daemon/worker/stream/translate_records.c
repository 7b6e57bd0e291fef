/* Turns each record into entries, and follows the state of its thread. */
#include "daemon/worker/stream/descriptor_names.h"
#include "daemon/worker/stream/translate_internal.h"
#include "daemon/worker/symbols/images.h"
#include "proto/events.h"

static bool begins_call(uint32_t type)
{
	return type == RECORD_WATCH || (type < EVENT_TYPE_LIMIT && event_table[type].phase == PHASE_BEGIN);
}

/* Makes the record the one in hand, in the slice where it belongs. */
static void place(struct translator *translator, const struct record *record)
{
	struct slicer *slicer = &translator->slicer;
	uint64_t time_ns = capture_time(translator, record->time_ns);
	bool counts = translator->log_frequency && begins_call(record->type);

	if (!translator->begun && record->time_ns >= translator->origin_ns)
		translator_begin_slice(translator);
	slicer->now_ns = MAX(slicer->now_ns, time_ns);
	if (slicer->slice_full || (counts && translator->slice_calls >= translator->log_frequency))
		translator_next_slice(translator);
	translator->slice_calls += counts;
	if (record->cpu == RECORD_NO_CPU) {
		place_now(slicer, 0);
		return;
	}
	slicer->time_ns = time_ns;
	slicer->cpu = record->cpu;
	slicer->flags = time_ns < slicer->now_ns ? ENTRY_LATE : 0;
	if (record->flags & RECORD_DEFERRED)
		slicer->flags |= ENTRY_DEFERRED;
}

static void fill_data(const struct record *record, struct entry *entry)
{
	switch (record->marks & RECORD_DATA_MASK) {
	case RECORD_STRINGS:
		entry->data[1] = record_string(record, 1);
		entry->data_count++;
		/* fall through */
	case RECORD_STRING:
		entry->data[0] = record_string(record, 0);
		entry->data_count++;
		break;
	case RECORD_BINARY:
		entry->data[entry->data_count++] = record_data(record);
		break;
	case RECORD_PAYLOAD:
		entry->payload = record_data(record);
		break;
	default:
		break;
	}
}

/* Sets only what the encoder reads: an entry is too large to clear for each event. Returns as locator_fill. */
static bool fill(struct translator *translator, struct traced_thread *thread, const struct record *record,
		 struct entry *entry)
{
	const struct slicer *slicer = &translator->slicer;

	entry->time_ns = slicer->time_ns;
	entry->type = record->type;
	entry->tid = record->tid;
	entry->cpu = slicer->cpu;
	entry->flags = slicer->flags | (record->flags & ~RECORD_DEFERRED);
	entry->location = entry->stack = entry->weight = entry->data_count = 0;
	entry->payload = entry->data[0] = (struct bytes){};
	entry->arg_count = MIN(record->args, ENTRY_MAX_ARGS);
	memset(entry->arg, 0, 4 * sizeof(*entry->arg));
	/* Volatile, or the compiler makes it a string instruction, which is slow to start. */
	for (unsigned i = 0; i < entry->arg_count; i++)
		entry->arg[i] = ((const volatile uint64_t *)(record + 1))[i];
	if (record->marks & RECORD_DATA_MASK)
		fill_data(record, entry);
	if (!record->frames && !(record->marks & RECORD_STACK))
		return true;
	bool own = thread && thread->process->pid == record->pid;

	return locator_fill(&translator->locator,
			    own ? thread->process : tracees_process(&translator->tracees, record->pid), record, entry);
}

/* In a flood, the beginning of a long wait can come after its end. It must not leave the thread waiting for ever. */
static bool is_overtaken(struct traced_thread *thread, const struct entry *entry)
{
	if (entry->type == EV_SWITCH_IN || entry->type == EV_LOCK_WAIT_END)
		thread->resumed_ns = entry->time_ns;
	return (entry->flags & ENTRY_DEFERRED) && entry->time_ns < thread->resumed_ns;
}

static void follow_thread(struct traced_thread *thread, const struct entry *entry, bool are_waits_sampled)
{
	switch (entry->type) {
	case EV_SYSCALL_ENTRY:
		thread->syscall = (int64_t)entry->as.SYSCALL_ENTRY.number;
		thread->syscall_is_compat = entry->flags & ENTRY_COMPAT;
		thread->syscall_since_ns = entry->time_ns;
		break;
	case EV_SYSCALL_EXIT:
		thread->syscall = -1;
		thread->syscall_since_ns = 0;
		break;
	case EV_SWITCH_OUT:
		thread->reason.key = 0;
		thread->state = entry->as.SWITCH_OUT.state;
		thread->stack = entry->stack;
		if (!thread->syscall_since_ns && entry->arg_count > EVENT_ARG_INDEX(SWITCH_OUT, syscall)) {
			thread->syscall = (int64_t)entry->as.SWITCH_OUT.syscall;
			thread->syscall_is_compat = entry->flags & ENTRY_COMPAT;
		}
		break;
	case EV_WAKEUP:
		thread->reason.key = 0;
		if (thread->state != THREAD_RUNNING && !(are_waits_sampled && thread->state == THREAD_STATE_UNKNOWN))
			thread->state = THREAD_RUNNABLE;
		thread->stack = 0;
		break;
	case EV_SWITCH_IN:
		thread->reason.key = 0;
		thread->state = are_waits_sampled || entry->as.SWITCH_IN.weight ? THREAD_STATE_UNKNOWN : THREAD_RUNNING;
		thread->stack = 0;
		if (!thread->syscall_since_ns)
			thread->syscall = -1; /* it came from a switch or a look, and no exit may follow */
		break;
	default:
		break;
	}
}

/* The thread is known by its handle only until it has been joined. */
static void complete_join(struct traced_thread *thread, struct entry *entry)
{
	if (entry->type == EV_BEFORE_PTHREAD_JOIN) {
		const uint32_t *tid = map_get(&thread->process->tids, entry->as.BEFORE_PTHREAD_JOIN.handle);

		thread->joining = tid ? *tid : 0;
	}
	entry->as.BEFORE_PTHREAD_JOIN.child = thread->joining; /* AFTER has it in the same place */
}

/* The arguments that are a lock or a variable. */
static void name_objects(struct translator *translator, struct traced_thread *thread, const struct entry *entry)
{
	const struct event *event = &event_table[entry->type];

	for (unsigned i = 0; i < MIN(entry->arg_count, event->arg_count); i++)
		if (event->args[i].kind == ARG_ADDRESS)
			locator_emit_object(&translator->locator, thread, entry->arg[i]);
}

static void take_snapshot(struct translator *translator, struct traced_thread *thread, const struct record *record,
			  uint32_t stack)
{
	thread->state = record_args(record)->snapshot.state;
	if (thread->state == THREAD_RUNNING && waits_are_sampled(translator))
		thread->state = THREAD_STATE_UNKNOWN;
	thread->stack = stack;
	thread->reason.key = 0;
	thread->syscall = (int64_t)record_args(record)->snapshot.syscall;
	tracees_emit_thread(&translator->tracees, thread);
	if (translator->begun)
		tracees_forget_thread(thread, unwatched_zones(translator));
}

static void add_thread_event(struct translator *translator, struct traced_thread *thread, struct entry *entry,
			     const struct record *record)
{
	enum zone zone = event_table[entry->type].zone;

	switch (zone) {
	case ZONE_SYSCALL:
	case ZONE_SCHED:
		if (entry->type == EV_SWITCH_OUT && thread->process->runs_go)
			entry->as.SWITCH_OUT.stack_used = 0;
		/* The launcher stops a process in the middle of exec and clone, where it has no stack to speak of. */
		if (entry->type == EV_SWITCH_OUT && entry->as.SWITCH_OUT.state == THREAD_TRACED)
			entry->stack = 0;
		/* The exit of a syscall that a burst has seen begin may not be recorded. */
		if (is_overtaken(thread, entry) || (entry->flags & ENTRY_IN_BURST))
			break;
		triggers_follow(&translator->triggers, thread, entry);
		peer_watch_see(&translator->peer_watch, thread, entry);
		follow_thread(thread, entry, waits_are_sampled(translator));
		break;
	case ZONE_PROFILE:
		thread->sampled_stack = entry->stack;
		triggers_follow(&translator->triggers, thread, entry);
		break;
	case ZONE_LOCKWAIT:
		if (entry->type == EV_WAIT_MULTI)
			break;
		if (!is_overtaken(thread, entry))
			lock_waits_add(&translator->waits, thread, record, entry->stack);
		return;
	case ZONE_PTHREAD:
		if (entry->type == EV_BEFORE_PTHREAD_JOIN || entry->type == EV_AFTER_PTHREAD_JOIN)
			complete_join(thread, entry);
		/* fall through */
	case ZONE_MEMORY:
		name_objects(translator, thread, entry);
		break;
	default:
		if (entry->type == EV_SYNC_THREAD) {
			take_snapshot(translator, thread, record, entry->stack);
			return;
		}
	}
	slicer_add(&translator->slicer, entry);
	if (entry->type == EV_BEFORE_FREE && !(entry->flags & ENTRY_IN_BURST)) {
		entry->type = EV_AFTER_FREE;
		slicer_add(&translator->slicer, entry);
	}
}

static void add_event(struct translator *translator, struct traced_thread *thread, const struct record *record)
{
	struct entry entry;
	_free_ char *path = (record->marks & RECORD_DATA_MASK) == RECORD_PATH ? record_path(record) : NULL;

	if (!fill(translator, thread, record, &entry) && entry.type == EV_BEFORE_FREE)
		return;
	if ((translator->sampled_zones & ZONES_IN_BURSTS & ZONE_BIT(event_table[entry.type].zone)) &&
	    !burst_weights_apply(&translator->bursts, record, &entry))
		return;
	if (entry.type == EV_DESCRIPTOR_MADE || entry.type == EV_DESCRIPTOR_PEER) {
		free(path);
		path = descriptor_complete(record, &entry);
	}
	if (path)
		entry.data[entry.data_count++] = bytes_of(path);
	if (thread) {
		add_thread_event(translator, thread, &entry, record);
		return;
	}
	/* Others may still wake or move a thread that has exited. */
	enum zone zone = event_table[entry.type].zone;
	bool is_void = zone == ZONE_LOCKWAIT || entry.type == EV_WAKEUP || entry.type == EV_MIGRATE ||
		       entry.type == EV_SYNC_THREAD;

	if (entry.tid ? !is_void : translator_learn_of_capture(translator, record, &entry))
		slicer_add(&translator->slicer, &entry);
}

/* A reading that comes after the exit of its thread or process is older than the one that was taken then. */
static void add_counters(struct translator *translator, struct traced_thread *thread, const struct record *record)
{
	struct traced_process *process = tracees_process(&translator->tracees, record->pid);

	if (!process || (record->tid && !thread))
		return;
	if (record->type != EV_PROCESS_COUNTERS) {
		if (thread)
			usage_add_thread(&process->usage, &thread->counted, &record_args(record)->THREAD_COUNTERS);
		add_event(translator, thread, record);
		return;
	}
	usage_add_process(&process->usage, &record_args(record)->usage);
	process->usage.totals.pid = process->pid;
	slicer_emit(&translator->slicer, (struct entry){.type = EV_PROCESS_COUNTERS,
							.as.PROCESS_COUNTERS = process->usage.totals,
							.arg_count = EVENT_ARG_COUNT(PROCESS_COUNTERS)});
}

static void add_oom_kill(struct translator *translator, const struct record *record)
{
	struct entry entry;

	fill(translator, NULL, record, &entry);
	struct oom_kill kill = oom_kill_of(&entry);

	slicer_add(&translator->slicer, &entry);
	notifier_note_oom_kill(translator->slicer.notifier, oom_kill_text(&kill).text);
	triggers_see_oom_kill(&translator->triggers, &kill);
}

/* One hit is the entries that a probe would have given, all with the time just after the access. */
static void add_watch_hit(struct translator *translator, struct traced_thread *thread, const struct record *hit)
{
	struct access access = watched_access(&translator->watched, thread->process, record_frames(hit)[0]);
	uint32_t first = access.is_atomic ? EV_BEFORE_ATOMIC_INST
			 : access.reads   ? EV_BEFORE_MEM_READ
					  : EV_BEFORE_MEM_WRITE;
	uint32_t last = access.is_atomic || !access.writes ? first : EV_BEFORE_MEM_WRITE;
	record_list copy = {};
	struct entry entry = {};

	if (!access.opcode && !translator->has_undecoded_watch) {
		translator->has_undecoded_watch = true;
		inbox_note(translator->waits.inbox, NOTE_WARNING, ZONE_MEMORY,
			   "some watched accesses are by code that cannot be decoded, and are all recorded as writes");
	}
	record_add_copy(&copy, hit);
	RECORD_FOREACH(record, &copy) {
		*(uint64_t *)record_frames(record) = access.address;
		fill(translator, thread, record, &entry);
	}
	struct bytes value = TAKE(entry.payload, (struct bytes){});

	locator_emit_object(&translator->locator, thread, record_args(hit)->watch.address);
	if (access.is_atomic)
		entry.data[entry.data_count++] = bytes_of(access.opcode);
	for (uint32_t after = 0; after < 2; after++)
		for (entry.type = first + after; entry.type <= last + after; entry.type += 2) {
			entry.payload = entry.type == last + 1 ? value : (struct bytes){};
			slicer_add(&translator->slicer, &entry);
		}
	vec_free(&copy);
}

void translator_add(struct translator *translator, const struct record *record)
{
	struct tracees *tracees = &translator->tracees;
	struct traced_thread *thread = tracees_thread(tracees, record->tid);

	place(translator, record);
	if (translator->slicer.settings->dump_on.count)
		triggers_see(&translator->triggers, thread, record);
	switch (record->type) {
	case RECORD_THREAD:
		tracees_add_thread(tracees, record);
		break;
	case RECORD_THREAD_EXIT:
		tracees_end_thread(tracees, record);
		break;
	case EV_PROCESS_EXEC:
		tracees_exec(tracees, record);
		break;
	case EV_THREAD_NAME:
		tracees_rename(tracees, record);
		break;
	case RECORD_MAP:
		images_map(tracees, record);
		break;
	case RECORD_UNMAP:
		images_unmap(tracees, record);
		break;
	case RECORD_WATCH:
		if (thread)
			add_watch_hit(translator, thread, record);
		break;
	case EV_OOM_KILL:
		add_oom_kill(translator, record);
		break;
	case EV_PROCESS_COUNTERS:
	case EV_PROCESS_RESOURCES:
	case EV_MEMORY_LAYOUT:
	case EV_THREAD_COUNTERS:
		add_counters(translator, thread, record);
		break;
	case RECORD_RARE_CALLS:
	case RECORD_BURST_WEIGHT:
		burst_weights_learn(&translator->bursts, record);
		break;
	case RECORD_WAIT_FOR:
	case RECORD_LIMIT:
	case RECORD_CONNECTION:
	case RECORD_LOOK_END:
		wait_reasons_add(&translator->reasons, thread, record);
		break;
	case RECORD_CUT:
		translator_cut(translator);
		break;
	case RECORD_SETTLE:
		triggers_deliver(&translator->triggers, true);
		break;
	case RECORD_TARGET_GONE:
		triggers_deliver(&translator->triggers, true);
		notifier_end(translator->slicer.notifier, 0, "the target exited");
		break;
	default:
		if (event_by_type(record->type))
			add_event(translator, thread, record);
	}
}
