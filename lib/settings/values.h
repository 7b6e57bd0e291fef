/* The values of settings that have a grammar of their own. Each error quotes the text, and does not name the key. */
#pragma once

#include "lib/base/process_facts.h"
#include "lib/settings/settings.h"

struct zone_list {
	char text[256];
};

struct zone_list zones_to_text(uint32_t zones, const char *separator);
/* "sched,heap", "default,profile", "all": adds ZONE_BITs to *zones. */
int parse_zones(const char *text, uint32_t *zones, struct error *error);
/* "lock-wait>50ms", "deadlock", "syscall>1s", "rss>2GB", "signal=SEGV", "exit" */
int parse_trigger(const char *text, struct trigger *trigger, struct error *error);
/* "redis-server", "/usr/bin/redis-server": the name that the kernel gives such a process. */
int parse_comm(const char *text, char comm[COMM_SIZE], struct error *error);
/* "02:00", "Sat,Sun 14:30:15", "Mon-Fri 2:00": sets the weekdays and the second of the day. */
int parse_time_of_day(const char *text, struct timing *timing, struct error *error);

struct watch {
	char symbol[256]; /* empty for an address */
	uint64_t address; /* with a symbol, the offset from it */
	unsigned length;  /* 0 for the rest of the symbol */
};

static inline bool watch_fits(uint64_t address, uint64_t length)
{
	return (length == 1 || length == 2 || length == 4 || length == 8) && address % length == 0;
}

/* "counter", "stats+16:4", "0x404028:4" */
int parse_watch(const char *text, struct watch *watch, struct error *error);

/* The index of `text` among `words`, which are separated by |, in any letter case. */
int parse_choice(const char *text, const char *words, struct error *error);
/* Cuts the spaces off both ends, in place. */
char *text_trim(char *text);
/* The caller frees it. */
char *lower_case_copy(const char *text);
