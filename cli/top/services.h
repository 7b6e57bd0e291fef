/* Which service each process of the last seconds belongs to. A first pass over the entries finds that out.
 *
 * A capture does not say which cgroup a process is in, so /proc is asked while the process lives. One that ended before
 * it could be asked belongs to its parent's service. */
#pragma once

#include "cli/term/options.h"
#include "lib/base/map.h"
#include "lib/settings/settings.h"
#include "lib/trace/reader.h"

#define NO_SERVICE UINT32_MAX

struct service {
	uint64_t key; /* the same from one frame to the next */
	char *name;   /* raw text */
	char *cgroup; /* NULL for processes that have only their name or an ancestor in common */
};

/* One process. */
struct member {
	uint32_t pid, parent_pid, peer_of;
	uint64_t start_time;
	char name[16];
	bool has_exited;
	const struct member *parent; /* NULL if it is not in the capture; of a peer, the process that waits for it */
	uint32_t service;            /* an index; NO_SERVICE for a peer */
	id_list hosts;               /* the services whose models get its entries */
};

typedef VEC(struct member *) member_list;

/* It begins as SERVICE_MAP_OF(target), and lasts from one frame to the next. */
struct service_map {
	const struct target *target;
	const char *target_name;
	struct map known; /* the service that each process was last found in, by its id and start */

	/* From the latest service_map_read */
	VEC(struct service) services;
	member_list members;
	struct map by_start, by_pid; /* to members; the second follows service_map_follow */
	struct map users;            /* of each resource and cgroup: a member_list */
	VEC(uint64_t) readings_ns;   /* when the kernel's counters were read */
	uint64_t from_ns, to_ns;
};

#define SERVICE_MAP_OF(of, called) ((struct service_map){.target = (of), .target_name = (called)})

/* Whether the target is one service, whatever it holds. */
bool target_is_one_service(const struct target *target);
/* The service that the processes of a cgroup make up. Its name is NULL if they are apart, each program for itself. */
struct service service_of_cgroup(const char *cgroup);
void service_free(struct service *service);

/* Reads every entry. */
void service_map_read(struct service_map *service_map, struct reader *reader);
/* In a later pass, for each entry in turn: gives the processes that it is about. False if it is about all. The list
 * holds until the next call. */
bool service_map_follow(struct service_map *service_map, const struct entry *entry, struct member *const **members,
			size_t *count);
/* The latest process with that id, or NULL. */
struct member *service_map_find(const struct service_map *service_map, uint32_t pid);
void service_map_free(struct service_map *service_map);
