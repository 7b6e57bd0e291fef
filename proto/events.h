/* The event table at run time: what proto/events.def says of each type, and the names of zones and enumerated values.
 * All that it returns is static. */
#pragma once

#include "lib/base/base.h"
#include "proto/taxonomy.h"

enum arg_kind {
	ARG_UINT,
	ARG_INT,
	ARG_HEX,
	ARG_ADDRESS,
	ARG_SIZE,     /* bytes */
	ARG_ID,       /* of a thread or process; signed, 0 if unknown */
	ARG_TIME,     /* nanoseconds since the capture began */
	ARG_DURATION, /* nanoseconds */
	ARG_SIGNAL,
	ARG_SYSCALL, /* a number for syscall_name; signed */
	/* The rest are enumerations of taxonomy.h, whose values arg_value_name knows. */
	ARG_ZONE,
	ARG_ZONE_STATE,
	ARG_THREAD_STATE,
	ARG_WAKE_CONTEXT,
	ARG_LOCK_KIND,
	ARG_CALL_FORM,
	ARG_LOSS_CAUSE,
	ARG_NOTE_KIND,
	ARG_LEVEL,
	ARG_POLICY,
	ARG_ACCESS,
	ARG_FUNCTION_END,
	ARG_ELEMENT,
	ARG_RESOURCE_KIND,
	ARG_WAIT_ACTION,
	ARG_REPLY_STATE,
	ARG_BLOCK_STATE,
	ARG_MEMORY_KIND,
	ARG_WATCH_STATE,
	ARG_KIND_COUNT,
};

struct event_arg {
	const char *name;
	enum arg_kind kind;
};

enum event_phase {
	PHASE_NONE,
	PHASE_BEGIN,
	PHASE_END, /* its type is the one after that of its BEGIN */
};

struct event {
	const char *name; /* "BEFORE_MALLOC": no prefix */
	uint32_t type;
	enum zone zone;
	enum event_phase phase;
	uint8_t arg_count, string_count;
	const struct event_arg *args;
	const char *const *strings; /* the names of an entry's `data` */
	const char *summary;
};

/* Indexed by type; a row without a name is no type. */
extern const struct event event_table[EVENT_TYPE_LIMIT];

/* NULL for a number that is no type. */
static inline const struct event *event_by_type(uint64_t type)
{
	return type < EVENT_TYPE_LIMIT && event_table[type].name ? &event_table[type] : NULL;
}

/* The type after `previous` in order of number, or the first one after NULL. */
const struct event *event_next(const struct event *previous);
/* The argument's place in an entry's `arg`, or -1. */
int event_arg_index(const struct event *event, const char *name);

/* Whether Maple has the type, under the same name and number. */
bool event_is_maple(uint64_t type);
/* How many of the type's arguments, from the first, Maple has too. */
unsigned event_maple_arg_count(uint64_t type);

/* NULL for a number that is no zone. */
const char *zone_name(uint64_t zone);
/* The zone whose name is these `length` characters, or -ENOENT. */
int zone_by_name(const char *name, size_t length);

/* "address", "lock-kind". */
const char *arg_kind_name(enum arg_kind kind);
bool arg_kind_is_signed(enum arg_kind kind);
/* "libc-internal". NULL if the kind is no enumeration or lacks the value. */
const char *arg_value_name(enum arg_kind kind, uint64_t value);
/* "late" for ENTRY_LATE. NULL unless `flag` is a single known enum entry_flag. */
const char *entry_flag_name(uint32_t flag);

/* Whether a wait of this kind is contention for a lock. The others are threads with nothing to do. */
static inline bool lock_kind_contends(enum lock_kind kind)
{
	return kind == LOCK_MUTEX || kind == LOCK_RWLOCK || kind == LOCK_LIBC_INTERNAL || kind == LOCK_GIL ||
	       kind == LOCK_MONITOR;
}
