#include "cli/export/perfetto/tracks.h"

static const char *const row_names[THREAD_ROW_COUNT] = {
	[ROW_BLOCKED] = "blocked on",    [ROW_SYSCALLS] = "syscalls",     [ROW_LIBRARY_CALLS] = "library calls",
	[ROW_LOCK_WAITS] = "lock waits", [ROW_HELD_LOCKS] = "held locks", [ROW_USER_SPANS] = "spans",
};

void tracks_init(struct tracks *tracks, struct stream *stream, uint64_t from_ns)
{
	*tracks = (struct tracks){
		.stream = stream,
		.from_ns = from_ns,
		.threads = MAP_OF(struct thread_tracks),
		.processes = MAP_OF(struct process_tracks),
		.counters = MAP_OF(uint64_t),
		.counter_names = TEXTS_EMPTY,
	};
}

static void free_rows(struct thread_tracks *thread)
{
	for (int row = 0; row < THREAD_ROW_COUNT; row++)
		vec_free(&thread->rows[row].lanes);
}

void tracks_free(struct tracks *tracks)
{
	MAP_FOREACH(struct thread_tracks, thread, &tracks->threads)
		free_rows(thread);
	map_free(&tracks->threads);
	map_free(&tracks->processes);
	map_free(&tracks->counters);
	texts_free(&tracks->counter_names);
}

/* The time tells Perfetto which of the threads or processes that had an id is meant. */
static uint64_t describe(struct tracks *tracks, Perfetto__Track *track, uint64_t time_ns)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	if (!track->id)
		track->id = ++tracks->stream->last_track;
	track->has_parent = track->parent != 0;
	packet.track = track;
	stream_write_at(tracks->stream, &packet, MAX(time_ns, tracks->from_ns));
	return track->id;
}

uint64_t tracks_add(struct tracks *tracks, uint64_t parent, const char *name, uint64_t time_ns)
{
	Perfetto__Track track = PERFETTO__TRACK__INIT;

	track.parent = parent;
	track.name = (char *)name;
	return describe(tracks, &track, time_ns);
}

uint64_t tracks_fit(struct tracks *tracks, struct row *row, uint64_t parent, const char *name, const struct span *span)
{
	VEC_FOREACH(lane, &row->lanes) {
		if (lane->busy_until_ns <= span->begin_ns) {
			lane->busy_until_ns = span->end_ns;
			return lane->track;
		}
	}
	if (row->lanes.count == ROW_MAX_LANES) {
		tracks->crowded_out++;
		return 0;
	}

	uint64_t track = tracks_add(tracks, parent, name, span->begin_ns);

	vec_push(&row->lanes, (struct lane){.track = track, .busy_until_ns = span->end_ns});
	return track;
}

/* Perfetto keeps a process's first name, and exec changes it. So it gets one only when it is described again. */
static uint64_t describe_process(struct tracks *tracks, uint64_t id, const struct process *process)
{
	Perfetto__Track__Process details = PERFETTO__TRACK__PROCESS__INIT;
	Perfetto__Track track = PERFETTO__TRACK__INIT;

	details.pid = process->pid;
	details.name = id ? stream_escape(tracks->stream, process->name) : NULL;
	track.id = id;
	if (process->pid)
		track.process = &details;
	else
		track.name = "unknown process";
	return describe(tracks, &track, process->start_ns);
}

static struct process_tracks *tracks_of_process(struct tracks *tracks, const struct process *process)
{
	struct process_tracks *found = map_put(&tracks->processes, process->index, NULL);

	if (!found->own)
		*found = (struct process_tracks){.process = process, .own = describe_process(tracks, 0, process)};
	return found;
}

static uint64_t describe_thread(struct tracks *tracks, uint64_t id, const struct thread *thread, uint64_t time_ns)
{
	Perfetto__Track__Thread details = PERFETTO__TRACK__THREAD__INIT;
	Perfetto__Track track = PERFETTO__TRACK__INIT;

	details.pid = tracks_pid(thread);
	details.tid = thread->tid;
	details.name = stream_escape(tracks->stream, thread->name);
	track.id = id;
	track.thread = &details;
	return describe(tracks, &track, time_ns);
}

struct thread_tracks *tracks_of_thread(struct tracks *tracks, const struct thread *thread)
{
	struct thread_tracks *found = map_put(&tracks->threads, thread->index, NULL);

	if (!found->own) {
		if (thread->process->pid)
			tracks_of_process(tracks, thread->process);
		found->own = describe_thread(tracks, 0, thread, thread->start_ns);
	}
	return found;
}

uint64_t tracks_fit_thread(struct tracks *tracks, const struct thread *thread, enum thread_row row,
			   const struct span *span)
{
	struct thread_tracks *found = tracks_of_thread(tracks, thread);

	return tracks_fit(tracks, &found->rows[row], found->own, row_names[row], span);
}

void tracks_end_thread(struct tracks *tracks, const struct thread *thread)
{
	struct thread_tracks *found = map_get(&tracks->threads, thread->index);

	if (!found)
		return;
	describe_thread(tracks, found->own, thread, thread->start_ns);
	free_rows(found);
}

static uint64_t add_counter(struct tracks *tracks, uint64_t parent, const char *name, bool in_bytes, uint64_t time_ns)
{
	Perfetto__Track__Counter counter = PERFETTO__TRACK__COUNTER__INIT;
	Perfetto__Track track = PERFETTO__TRACK__INIT;

	counter.has_unit = in_bytes;
	counter.unit = PERFETTO__TRACK__COUNTER__UNIT__BYTES;
	track.counter = &counter;
	track.parent = parent;
	track.name = (char *)name;
	return describe(tracks, &track, time_ns);
}

static void write_counter(struct tracks *tracks, uint64_t track, int64_t value, uint64_t time_ns)
{
	Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	event.type = PERFETTO__TRACK_EVENT__TYPE__COUNTER;
	event.track = track;
	event.has_counter_value = true;
	event.counter_value = value;
	packet.event = &event;
	stream_write_at(tracks->stream, &packet, time_ns);
}

static void set_gauge(struct tracks *tracks, struct process_tracks *own, enum gauge gauge, uint64_t value,
		      uint64_t time_ns)
{
	static const char *const names[GAUGE_COUNT] = {
		[GAUGE_CPU] = "On a CPU (% of one)",
		[GAUGE_RUN_DELAY] = "Waiting for a CPU (% of one)",
		[GAUGE_THROTTLED] = "Cgroup throttled (% of one CPU)",
		[GAUGE_ANONYMOUS] = "Anonymous memory",
		[GAUGE_RESIDENT] = "Resident memory",
		[GAUGE_FILE] = "Resident files",
		[GAUGE_SHARED] = "Resident shared memory",
		[GAUGE_SWAPPED] = "Swap",
		[GAUGE_MAPPINGS] = "Mappings",
		[GAUGE_DESCRIPTORS] = "Descriptors",
		[GAUGE_THREADS] = "Threads",
	};
	bool in_bytes = gauge >= GAUGE_RESIDENT && gauge <= GAUGE_SWAPPED;

	if (!own->gauges[gauge])
		own->gauges[gauge] = add_counter(tracks, own->own, names[gauge], in_bytes, time_ns);
	write_counter(tracks, own->gauges[gauge], (int64_t)value, time_ns);
}

/* A value holds until the next one, so a rate is drawn from the reading before. */
static void set_rate(struct tracks *tracks, struct process_tracks *own, enum gauge gauge, uint64_t total_ns,
		     uint64_t now_ns)
{
	uint64_t rise_ns = total_ns - MIN(total_ns, own->totals[gauge]);

	if (own->read_ns && now_ns > own->read_ns)
		set_gauge(tracks, own, gauge, 100 * rise_ns / (now_ns - own->read_ns), own->read_ns);
	own->totals[gauge] = total_ns;
}

void tracks_read_counters(struct tracks *tracks, const struct process *process)
{
	const struct process_counters *counters = &process->counters;
	const struct args_of_PROCESS_RESOURCES *has = &counters->resources.last;
	uint64_t now_ns = counters->usage.last_ns, throttled_ns = 0;

	if (!counters->resources.known)
		return;
	struct process_tracks *own = tracks_of_process(tracks, process);

	for (const struct cgroup *cgroup = counters->cpu_cgroup; cgroup; cgroup = cgroup->above)
		throttled_ns += COUNTER_RISE(&cgroup->cpu, throttled);
	set_rate(tracks, own, GAUGE_CPU, counters->usage.last.user + counters->usage.last.system, now_ns);
	set_rate(tracks, own, GAUGE_RUN_DELAY, counters->usage.last.run_delay, now_ns);
	if (counters->cpu_cgroup)
		set_rate(tracks, own, GAUGE_THROTTLED, throttled_ns, now_ns);
	own->read_ns = MAX(now_ns, 1);
	set_gauge(tracks, own, GAUGE_ANONYMOUS, has->anonymous, now_ns);
	set_gauge(tracks, own, GAUGE_RESIDENT, has->anonymous + has->file + has->shared, now_ns);
	set_gauge(tracks, own, GAUGE_FILE, has->file, now_ns);
	set_gauge(tracks, own, GAUGE_SHARED, has->shared, now_ns);
	set_gauge(tracks, own, GAUGE_SWAPPED, has->swapped, now_ns);
	set_gauge(tracks, own, GAUGE_MAPPINGS, has->mappings, now_ns);
	set_gauge(tracks, own, GAUGE_DESCRIPTORS, has->descriptors, now_ns);
	set_gauge(tracks, own, GAUGE_THREADS, has->threads, now_ns);
}

bool tracks_count(struct tracks *tracks, const struct process *process, struct bytes name, int64_t value,
		  uint64_t time_ns)
{
	_free_ char *text = xstrndup(name.data, name.size);
	uint64_t parent = tracks_of_process(tracks, process)->own;
	bool full = tracks->counters.count == MAX_COUNTERS;
	uint32_t number = full ? texts_find(&tracks->counter_names, text, UINT32_MAX)
			       : texts_number(&tracks->counter_names, text, NULL);
	uint64_t key = (uint64_t)process->index << 32 | number;
	uint64_t *track = full ? map_get(&tracks->counters, key) : map_put(&tracks->counters, key, NULL);

	if (!track)
		return false;
	if (!*track)
		*track = add_counter(tracks, parent, stream_escape(tracks->stream, text), false, time_ns);
	write_counter(tracks, *track, value, time_ns);
	return true;
}

static void write_heap(struct tracks *tracks, struct process_tracks *process)
{
	if (!process->heap)
		process->heap = add_counter(tracks, process->own, "live heap", true, process->changed_ns);
	write_counter(tracks, process->heap, process->live_bytes, process->changed_ns);
}

void tracks_change_heap(struct tracks *tracks, const struct process *process, int64_t bytes, uint64_t time_ns)
{
	struct process_tracks *found = tracks_of_process(tracks, process);

	if (found->change_unwritten && time_ns > found->changed_ns)
		write_heap(tracks, found);
	found->live_bytes += bytes;
	found->changed_ns = MAX(time_ns, found->changed_ns);
	found->change_unwritten = true;
}

void tracks_finish(struct tracks *tracks)
{
	MAP_FOREACH(struct process_tracks, process, &tracks->processes) {
		describe_process(tracks, process->own, process->process);
		if (process->change_unwritten)
			write_heap(tracks, process);
	}
}
