/* The zones' numbers, and the sets of zones that have each trait, generated from proto/zones.def. */
#pragma once

enum zone {
#define ZONE(id, number, ...) ZONE_##id = (number),
#include "proto/zones.def"
#undef ZONE
	ZONE_COUNT,
};

/* The size of tables by zone that BPF programs index. */
#define ZONE_LIMIT 16
_Static_assert(ZONE_COUNT <= ZONE_LIMIT, "every zone has a place in the tables by zone");

#define ZONE_BIT(zone) (1U << (zone))
#define ZONES_ALL (ZONE_BIT(ZONE_COUNT) - 1)
/* How a zone is sampled to keep an overhead limit. These two record every long wait, and some of the short ones. */
#define ZONES_OF_WAITS (ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT))
/* These cost the same however busy the target is. The growth zone keeps to a part of the limit by itself. All others
 * record in bursts. */
#define ZONES_OF_FIXED_COST (ZONE_BIT(ZONE_PROCESS) | ZONE_BIT(ZONE_PROFILE) | ZONE_BIT(ZONE_COUNTERS))
#define ZONES_IN_BURSTS (ZONES_ALL & ~ZONES_OF_WAITS & ~ZONES_OF_FIXED_COST & ~ZONE_BIT(ZONE_GROWTH))
/* Every zone depends on the process zone, so what that one has missed, any may have. */
#define ZONES_MISSING_WITH(zone) ((zone) == ZONE_PROCESS || (zone) >= ZONE_COUNT ? ZONES_ALL : ZONE_BIT(zone))

enum zone_trait {
	TRAIT_DEFAULT = 1 << 0,       /* recorded unless --zones says otherwise */
	TRAIT_STACKS = 1 << 1,        /* has stacks unless --stacks says otherwise */
	TRAIT_UPROBES = 1 << 2,       /* puts probes into the target */
	TRAIT_CHOSEN = 1 << 3,        /* the user chooses by name where those go */
	TRAIT_SYSCALL_HOOKS = 1 << 4, /* every syscall on the machine passes its hooks */
	TRAIT_RATED = 1 << 5,         /* its programs apply --rate */
};

/* clang-format off */
#define ZONE(id, number, name, traits, ...) | ((traits) & WANTED_TRAIT ? 1 << (number) : 0)
enum zone_set {
#define WANTED_TRAIT TRAIT_DEFAULT
	ZONES_DEFAULT = 0
#include "proto/zones.def"
	,
#undef WANTED_TRAIT
#define WANTED_TRAIT TRAIT_STACKS
	ZONES_DEFAULT_STACKS = 0
#include "proto/zones.def"
	,
#undef WANTED_TRAIT
#define WANTED_TRAIT TRAIT_UPROBES
	ZONES_UPROBE = 0
#include "proto/zones.def"
	,
#undef WANTED_TRAIT
#define WANTED_TRAIT TRAIT_CHOSEN
	ZONES_CHOSEN = 0
#include "proto/zones.def"
	,
#undef WANTED_TRAIT
#define WANTED_TRAIT TRAIT_SYSCALL_HOOKS
	ZONES_HOOKING_SYSCALLS = 0
#include "proto/zones.def"
	,
#undef WANTED_TRAIT
#define WANTED_TRAIT TRAIT_RATED
	ZONES_RATED = 0
#include "proto/zones.def"
	,
#undef WANTED_TRAIT
};
#undef ZONE
/* clang-format on */
