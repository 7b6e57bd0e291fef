/* Imports a Maple log. It has one order and no clock, so an entry's time is its place. It has no process ids either:
 * a program takes the id of its first thread. A first walk finds those threads and the zones. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/foreign/maple_log.h"
#include "lib/base/map.h"
#include "proto/events.h"

#define FIRST_SPARE_TID (1U << 30)

struct conversion {
	struct import *import;
	uint32_t zones;
	bool has_thread_zero; /* Pin counts from 0, which here means no thread, so all ids move up by one */
	uint64_t first_thread;
	VEC(uint64_t) roots; /* the threads without a parent, in order */
	size_t roots_used;
	VEC(uint32_t) programs; /* those that have started and not exited */
	struct map spare_tids;  /* for ids that do not fit */
	struct map pids;        /* by tid */
	uint64_t place, foreign, unplaced;
};

static bool has_thread(const Tracer__LogEntryProto *proto)
{
	return proto->has_thd_id && proto->thd_id != MAPLE_NO_THREAD;
}

static void survey(void *context, const Tracer__LogEntryProto *proto)
{
	struct conversion *conversion = context;

	if (!event_is_maple((uint32_t)proto->type))
		return;
	conversion->zones |= ZONE_BIT(event_by_type(proto->type)->zone);
	if (!has_thread(proto))
		return;
	conversion->has_thread_zero |= proto->thd_id == 0;
	if (conversion->first_thread == MAPLE_NO_THREAD)
		conversion->first_thread = proto->thd_id;
	if ((int)proto->type == EV_THREAD_START && proto->n_arg &&
	    proto->arg[EVENT_ARG_INDEX(THREAD_START, parent)] == MAPLE_NO_THREAD)
		vec_push(&conversion->roots, proto->thd_id);
}

static uint64_t tid_of(struct conversion *conversion, uint64_t thread)
{
	if (thread == MAPLE_NO_THREAD)
		return thread;
	if (thread < FIRST_SPARE_TID - 1)
		return thread + conversion->has_thread_zero;
	uint32_t *tid = map_put(&conversion->spare_tids, thread, NULL);

	if (!*tid)
		*tid = FIRST_SPARE_TID + conversion->spare_tids.count;
	return *tid;
}

static uint32_t start_program(struct conversion *conversion)
{
	uint64_t root = conversion->roots_used < conversion->roots.count
				? conversion->roots.items[conversion->roots_used++]
				: conversion->first_thread;
	uint32_t pid = root == MAPLE_NO_THREAD ? 1 : tid_of(conversion, root);

	vec_push(&conversion->programs, pid);
	return pid;
}

/* Entries about a program do not say which, so they go to the newest. */
static uint32_t current_pid(struct conversion *conversion)
{
	if (conversion->programs.count == 0) {
		uint32_t pid = start_program(conversion);

		import_add(conversion->import, &(struct entry){.time_ns = conversion->place,
							       .type = EV_SYNC_PROCESS,
							       .tid = pid,
							       .cpu = ENTRY_NO_CPU,
							       .as.SYNC_PROCESS = {.pid = pid},
							       .arg_count = EVENT_ARG_INDEX(SYNC_PROCESS, pid) + 1});
	}
	return conversion->programs.items[conversion->programs.count - 1];
}

static void place_program_entry(struct conversion *conversion, struct entry *entry)
{
	entry->tid = entry->type == EV_PROGRAM_START ? start_program(conversion) : current_pid(conversion);
	if (entry->type == EV_PROGRAM_START || entry->type == EV_PROGRAM_EXIT)
		entry->arg[entry->arg_count++] = entry->tid;
	if (entry->type == EV_PROGRAM_EXIT)
		conversion->programs.count--;
}

static void place_thread_entry(struct conversion *conversion, struct entry *entry)
{
	bool starts = entry->type == EV_THREAD_START;

	if (!entry->tid || (!starts && map_get(&conversion->pids, entry->tid)))
		return;
	const uint32_t *parents = starts ? map_get(&conversion->pids, entry->as.THREAD_START.parent) : NULL;
	uint32_t pid = parents ? *parents : current_pid(conversion);

	*(uint32_t *)map_put(&conversion->pids, entry->tid, NULL) = pid;
	if (starts) {
		entry->as.THREAD_START.pid = pid;
		entry->arg_count = EVENT_ARG_INDEX(THREAD_START, pid) + 1;
	} else {
		import_add(conversion->import, &(struct entry){.time_ns = entry->time_ns,
							       .type = EV_SYNC_THREAD,
							       .tid = entry->tid,
							       .cpu = ENTRY_NO_CPU,
							       .as.SYNC_THREAD.pid = pid,
							       .arg_count = EVENT_ARG_INDEX(SYNC_THREAD, pid) + 1});
	}
}

static void convert(void *context, const Tracer__LogEntryProto *proto)
{
	struct conversion *conversion = context;
	const struct dictionary *dictionary = builder_dictionary(conversion->import->builder);
	struct entry entry = {.time_ns = conversion->place, .type = proto->type, .cpu = ENTRY_NO_CPU};

	if (!event_is_maple(entry.type)) {
		conversion->foreign++;
		return;
	}
	const struct event *event = event_by_type(entry.type);

	entry.arg_count = MIN(proto->n_arg, event_maple_arg_count(entry.type));
	for (unsigned i = 0; i < entry.arg_count; i++)
		entry.arg[i] = event->args[i].kind == ARG_ID ? tid_of(conversion, proto->arg[i]) : proto->arg[i];
	if (dictionary_location(dictionary, proto->inst_id))
		entry.location = proto->inst_id;
	conversion->unplaced += proto->has_inst_id;
	if (proto->n_str_arg && (entry.type == EV_BEFORE_ATOMIC_INST || entry.type == EV_AFTER_ATOMIC_INST))
		entry.data[entry.data_count++] = bytes_of(proto->str_arg[0]);
	if ((entry.type == EV_IMAGE_LOAD || entry.type == EV_IMAGE_UNLOAD) &&
	    dictionary_image(dictionary, entry.as.IMAGE_LOAD.image))
		entry.data[entry.data_count++] =
			bytes_of(dictionary_image(dictionary, entry.as.IMAGE_LOAD.image)->path);
	entry.tid = has_thread(proto) ? tid_of(conversion, proto->thd_id) : 0;
	if (entry.type <= EV_IMAGE_UNLOAD)
		place_program_entry(conversion, &entry);
	else
		place_thread_entry(conversion, &entry);
	import_add(conversion->import, &entry);
	conversion->place++;
}

static void carry_warnings(struct import *import, int log_fd)
{
	_free_ char *text = NULL;

	if (read_file_at(log_fd, MAPLE_WARNINGS_NAME, MIB, &text, NULL) < 0)
		return;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (line[0])
			import_warn(import, "before its export to Maple: %s", line);
}

static int convert_log(struct conversion *conversion, struct maple_log *log, struct error *error)
{
	struct import *import = conversion->import;
	struct dictionary *dictionary = builder_dictionary(import->builder);
	int result = maple_read_sinfo(import->sinfo ? AT_FDCWD : log->dir_fd, import->sinfo ?: MAPLE_SINFO_NAME,
				      dictionary, error);

	if (result < 0 && (import->sinfo || result != -ENOENT))
		return result;
	carry_warnings(import, log->dir_fd);
	if (conversion->zones & ZONE_BIT(ZONE_SYSCALL))
		import_warn(import, "Maple does not record a syscall's result, so none is counted as failed");
	import_add(import, &(struct entry){.type = EV_SYNC_END, .cpu = ENTRY_NO_CPU, .flags = ENTRY_RESYNC});
	maple_log_walk(log, convert, conversion);
	if (log->fault.text[0])
		import_warn(import, "%s", log->fault.text);
	if (!log->has_meta)
		import_warn(import, "the Maple log has no meta file of its own, so it may be cut off");
	if (conversion->foreign)
		import_warn(import, "skipped %" PRIu64 " entries of the log whose type is not one of Maple's",
			    conversion->foreign);
	if (result < 0 && conversion->unplaced)
		import_warn(
			import,
			"call sites and image paths are unknown: import the log again with --sinfo " MAPLE_SINFO_NAME);
	return 0;
}

int import_maple(struct import *import, int log_fd, struct error *error)
{
	struct conversion conversion = {.import = import,
					.first_thread = MAPLE_NO_THREAD,
					.spare_tids = MAP_OF(uint32_t),
					.pids = MAP_OF(uint32_t)};
	struct maple_log log;
	int result = maple_log_open(&log, log_fd, error);

	if (result < 0)
		return result;
	snprintf(import->info.source, sizeof(import->info.source), TRACE_SOURCE_MAPLE);
	snprintf(import->info.target, sizeof(import->info.target), "Maple log");
	import->info.untimed = true;
	import->info.realtime_ns = log.uid <= UINT32_MAX ? log.uid * NS_PER_SEC : 0;
	maple_log_walk(&log, survey, &conversion);
	result = import_begin(import, conversion.zones, error);
	if (result == 0)
		result = convert_log(&conversion, &log, error);
	vec_free(&conversion.roots);
	vec_free(&conversion.programs);
	map_free(&conversion.spare_tids);
	map_free(&conversion.pids);
	return result;
}
