/* Expands proto/events.def into a table, and names the values of taxonomy.h. */
#include "proto/events.h"

#define A(name, kind)             \
	{                         \
#name, ARG_##kind \
	}
#define LIST(...)           \
	{                   \
		__VA_ARGS__ \
	}
#define ARGS(list) ((const struct event_arg[])LIST list)
#define STRINGS(list) ((const char *const[])LIST list)

const struct event event_table[EVENT_TYPE_LIMIT] = {
#define EVENT(type_name, number, its_zone, its_phase, its_args, its_strings, its_summary) \
	[number] = {.name = #type_name,                                                   \
		    .type = (number),                                                     \
		    .zone = ZONE_##its_zone,                                              \
		    .phase = PHASE_##its_phase,                                           \
		    .arg_count = ARRAY_SIZE(ARGS(its_args)),                              \
		    .string_count = ARRAY_SIZE(STRINGS(its_strings)),                     \
		    .args = ARGS(its_args),                                               \
		    .strings = STRINGS(its_strings),                                      \
		    .summary = (its_summary)},
#include "proto/events.def"
#undef EVENT
};

struct names {
	const char *const *items;
	size_t count;
};

#define NAMES(...)                                                         \
	{                                                                  \
		STRINGS((__VA_ARGS__)), ARRAY_SIZE(STRINGS((__VA_ARGS__))) \
	}

static const char *const zone_names[ZONE_COUNT] = {
#define ZONE(id, number, name, ...) [number] = (name),
#include "proto/zones.def"
#undef ZONE
};

/* Each list is in the order of its enumeration. */
static const struct {
	const char *name;
	struct names values;
} kinds[ARG_KIND_COUNT] = {
	[ARG_UINT] = {"uint"},
	[ARG_INT] = {"int"},
	[ARG_HEX] = {"hex"},
	[ARG_ADDRESS] = {"address"},
	[ARG_SIZE] = {"size"},
	[ARG_ID] = {"id"},
	[ARG_TIME] = {"time"},
	[ARG_DURATION] = {"duration"},
	[ARG_SIGNAL] = {"signal"},
	[ARG_SYSCALL] = {"syscall"},
	[ARG_ZONE] = {"zone", {zone_names, ZONE_COUNT}},
	[ARG_ZONE_STATE] = {"zone-state", NAMES("off", "on", "shed", "unavailable", "sampled")},
	[ARG_THREAD_STATE] = {"thread-state", NAMES("running", "runnable", "sleeping", "uninterruptible", "stopped",
						    "traced", "dead", "unknown")},
	[ARG_WAKE_CONTEXT] = {"wake-context", NAMES("task", "timer", "softirq", "hardirq")},
	[ARG_LOCK_KIND] = {"lock-kind", NAMES("futex", "mutex", "rwlock", "condition", "semaphore", "barrier", "join",
					      "libc-internal", "gil", "monitor")},
	[ARG_CALL_FORM] = {"call-form", NAMES("blocking", "try", "timed")},
	[ARG_LOSS_CAUSE] = {"loss-cause", NAMES("ring-full", "no-thread-state", "calls-too-deep", "recursion",
						"disk-stall", "imported")},
	[ARG_NOTE_KIND] = {"note-kind", NAMES("warning", "allocator", "probe")},
	[ARG_LEVEL] = {"level", NAMES("off", "timestamps", "data")},
	[ARG_POLICY] = {"policy", NAMES("other", "fifo", "rr", "batch", "iso", "idle", "deadline", "ext")},
	[ARG_ACCESS] = {"access", NAMES("read", "write", "execute")},
	[ARG_FUNCTION_END] = {"function-end", NAMES("returned", "jumped", "abandoned")},
	[ARG_ELEMENT] = {"element", NAMES("char", "uchar", "wchar", "int16", "uint16", "int32", "uint32", "int64",
					  "uint64", "float", "double")},
	[ARG_RESOURCE_KIND] = {"resource-kind",
			       NAMES("other", "file", "pipe", "unix", "tcp", "socket", "eventfd", "terminal", "poll",
				     "file-lock", "shared-futex", "sysv-semaphore", "sysv-queue", "child", "timer",
				     "signal", "disk", "mapping", "memory", "quota", "cpu", "kernel-lock")},
	[ARG_WAIT_ACTION] = {"wait-action", NAMES("wait", "read", "write", "sync", "accept", "connect", "lock", "sleep",
						  "fault", "reclaim", "run")},
	[ARG_REPLY_STATE] = {"reply-state", NAMES("pending", "received", "closed")},
	[ARG_BLOCK_STATE] = {"block-state", NAMES("intact", "modified", "overwritten", "freed", "reused")},
	[ARG_MEMORY_KIND] = {"memory-kind", NAMES("anonymous", "file", "shared", "stack", "break")},
	[ARG_WATCH_STATE] = {"watch-state", NAMES("off", "on", "intermittent")},
};

const struct event *event_next(const struct event *previous)
{
	for (uint32_t type = previous ? previous->type + 1 : 0; type < EVENT_TYPE_LIMIT; type++)
		if (event_table[type].name)
			return &event_table[type];
	return NULL;
}

int event_arg_index(const struct event *event, const char *name)
{
	for (int i = 0; i < event->arg_count; i++)
		if (streq(event->args[i].name, name))
			return i;
	return -1;
}

bool event_is_maple(uint64_t type)
{
	return type <= EV_AFTER_VALLOC && event_by_type(type);
}

unsigned event_maple_arg_count(uint64_t type)
{
	if (!event_is_maple(type))
		return 0;
	switch (type) {
	case EV_PROGRAM_START:
	case EV_PROGRAM_EXIT:
	case EV_THREAD_EXIT:
	case EV_MAIN:
	case EV_THREAD_MAIN:
	case EV_BEFORE_PTHREAD_CREATE:
		return 0;
	case EV_IMAGE_LOAD:
	case EV_IMAGE_UNLOAD:
		return 7;
	case EV_BEFORE_MEM_READ ... EV_AFTER_MEM_WRITE:
	case EV_AFTER_PTHREAD_MUTEX_TRYLOCK:
	case EV_BEFORE_PTHREAD_COND_WAIT ... EV_AFTER_PTHREAD_BARRIER_INIT:
	case EV_AFTER_MALLOC:
	case EV_BEFORE_CALLOC:
	case EV_BEFORE_REALLOC:
	case EV_AFTER_VALLOC:
		return 2;
	case EV_AFTER_CALLOC:
	case EV_AFTER_REALLOC:
		return 3;
	default:
		return 1;
	}
}

static int find_name(const struct names *names, const char *name, size_t length)
{
	for (size_t i = 0; i < names->count; i++)
		if (strlen(names->items[i]) == length && memcmp(names->items[i], name, length) == 0)
			return (int)i;
	return -ENOENT;
}

const char *zone_name(uint64_t zone)
{
	return arg_value_name(ARG_ZONE, zone);
}

int zone_by_name(const char *name, size_t length)
{
	return find_name(&kinds[ARG_ZONE].values, name, length);
}

const char *arg_kind_name(enum arg_kind kind)
{
	return kinds[kind].name;
}

bool arg_kind_is_signed(enum arg_kind kind)
{
	return kind == ARG_INT || kind == ARG_ID || kind == ARG_SYSCALL;
}

const char *arg_value_name(enum arg_kind kind, uint64_t value)
{
	return value < kinds[kind].values.count ? kinds[kind].values.items[value] : NULL;
}

const char *entry_flag_name(uint32_t flag)
{
	static const char *const names[] = {
		"late",           "compat", "unpaired",       "data-unreadable", "data2-unreadable",
		"data-truncated", "resync", "arg-unreadable", "deferred",        "in-burst",
	};

	for (size_t bit = 0; bit < ARRAY_SIZE(names); bit++)
		if (flag == 1U << bit)
			return names[bit];
	return NULL;
}
