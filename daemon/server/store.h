/* The state directory: captures/NAME holds captures, records/NAME what the daemon knows of each (also of those that it
 * wrote elsewhere, whose paths it never opens), and schedules/NAME the schedules. */
#pragma once

#include <sys/types.h>

#include "lib/control/message.h"

struct store {
	char *path; /* of captures/, absolute */
	int state_fd, captures_fd, records_fd, schedules_fd;
	gid_t group;
	mode_t file_mode;
	VEC(Control__Capture *) records; /* oldest first */
};

/* Creates what is missing, locks out other daemons, and marks what was left running as incomplete. From here on the
 * calling thread's files belong to the group that may read the store. */
int store_open(const char *state_dir, struct store **store, struct error *error);
void store_free(struct store *store);

/* Notices captures that somebody has removed or put there. */
void store_refresh(struct store *store);
const Control__Capture *store_find(const struct store *store, const char *name);
bool store_holds(const struct store *store, const char *name);
/* Returns a descriptor of the new, empty directory. */
int store_create(struct store *store, const char *name, struct error *error);
/* Removes that directory again, unless something was written to it. */
void store_abandon(struct store *store, const char *name);
/* Keeps a copy, in place of any record of that name. For a capture that has ended, it takes the size from the disk. */
void store_put(struct store *store, const Control__Capture *capture);

/* Returns a descriptor of a capture's directory, through which any user can read the capture until store_take_back.
 * Without that descriptor, the mode of captures/ keeps others out as before. */
int store_lend(const struct store *store, const char *name);
void store_take_back(const struct store *store, int dir_fd);

/* Whether it is a finished capture of that series, in the store. */
bool record_is_member(const Control__Capture *record, const char *series);
uint64_t store_series_bytes(const struct store *store, const char *series);

typedef VEC(Control__Capture *) record_list;

/* Applies --keep and --max-disk to the finished captures of one series. See retention_excess. Unless `removed` is NULL,
 * it gets their records, for message_free. */
void store_prune(struct store *store, const char *series, const struct settings *settings, uint64_t growing_bytes,
		 record_list *removed);
