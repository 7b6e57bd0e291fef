#include "daemon/worker/libc/describe.h"

#include <stdio.h>

#include "daemon/worker/arch/first_access.h"
#include "daemon/worker/arch/sites.h"
#include "daemon/worker/libc/libc.h"

#define LAST_GLIBC_LOOKED_FOR 99
#define NO_HOLDERS "lock holders are unknown, so a deadlock would not show: "

static const struct {
	const char *name;
	enum lock_kind kind;
} waiting_functions[] = {
	{"syscall", LOCK_FUTEX},
	{"__lll_lock_wait_private", LOCK_LIBC_INTERNAL},
	{"pthread_once", LOCK_LIBC_INTERNAL},
	{"pthread_mutex_lock", LOCK_MUTEX},
	{"pthread_mutex_timedlock", LOCK_MUTEX},
	{"pthread_mutex_clocklock", LOCK_MUTEX},
	{"pthread_cond_wait", LOCK_CONDITION},
	{"pthread_cond_timedwait", LOCK_CONDITION},
	{"pthread_cond_clockwait", LOCK_CONDITION},
	{"pthread_rwlock_rdlock", LOCK_RWLOCK},
	{"pthread_rwlock_timedrdlock", LOCK_RWLOCK},
	{"pthread_rwlock_clockrdlock", LOCK_RWLOCK},
	{"pthread_rwlock_wrlock", LOCK_RWLOCK},
	{"pthread_rwlock_timedwrlock", LOCK_RWLOCK},
	{"pthread_rwlock_clockwrlock", LOCK_RWLOCK},
	{"sem_wait", LOCK_SEMAPHORE},
	{"sem_timedwait", LOCK_SEMAPHORE},
	{"sem_clockwait", LOCK_SEMAPHORE},
	{"pthread_barrier_wait", LOCK_BARRIER},
	{"pthread_join", LOCK_JOIN},
	{"pthread_timedjoin_np", LOCK_JOIN},
	{"pthread_clockjoin_np", LOCK_JOIN},
};

/* A stripped library has no symbol for the code that a function jumps to, and waits in. */
static void add_function(struct lock_library *library, struct elf_file *elf, const char *name, enum lock_kind kind)
{
	_cleanup_(exits_free) struct exits exits = {};
	struct elf_symbol symbol;

	if (!elf_file_lookup(elf, name, &symbol) || !symbol.is_function)
		return;
	struct extent own = {.start = symbol.address, .end = symbol.address + symbol.size};

	if (exits_find(elf, own, &exits) < 0)
		vec_push(&exits.extents, own);
	VEC_FOREACH(extent, &exits.extents)
		vec_push(&library->code, (struct waiting_code){.start = extent->start,
							       .end = extent->end,
							       .kind = kind,
							       .is_jumped_to = extent->start != own.start});
}

/* The first field that a signal touches is the condition's own lock in the oldest layout, and the count of waiters in
 * the others. A static program has only the functions that it uses. */
static enum condition_layout condition_layout_of(struct elf_file *elf)
{
	struct elf_symbol symbol;
	int64_t offset;

	if (!elf_file_lookup(elf, "pthread_cond_signal", &symbol) &&
	    !elf_file_lookup(elf, "pthread_cond_broadcast", &symbol))
		return CONDITION_UNKNOWN;
	if (!first_access_through_argument(elf, symbol.address, &offset))
		return CONDITION_UNKNOWN;
	switch (offset) {
	case 0:
		return CONDITION_BEFORE_2_25;
	case 36:
		return CONDITION_2_25;
	case 28:
		return CONDITION_2_41;
	default:
		return CONDITION_UNKNOWN;
	}
}

/* A static program has no symbol versions, and is taken to be of a known one. */
static bool is_newer_than_known(struct elf_file *elf)
{
	char version[sizeof("GLIBC_2.99")];

	for (unsigned minor = NEWEST_KNOWN_GLIBC + 1; minor <= LAST_GLIBC_LOOKED_FOR; minor++) {
		snprintf(version, sizeof(version), "GLIBC_2.%u", minor);
		if (elf_file_has_version(elf, version))
			return true;
	}
	return false;
}

/* The owner of a mutex has not moved since 2003, so a new release need not lose its holders. But that is an assumption,
 * which the capture states, and which is dropped if the one layout that the code shows has changed. */
static void describe_glibc(struct elf_file *elf, struct lock_library *library)
{
	library->conditions = condition_layout_of(elf);
	if (!is_newer_than_known(elf)) {
		library->layout = LAYOUT_GLIBC;
	} else if (library->conditions != CONDITION_UNKNOWN) {
		library->layout = LAYOUT_NEWER_GLIBC;
		library->caveat =
			"this glibc is newer than tracerd knows: its locks are read as those of the last known "
			"version, and a holder that exited earlier is not reported";
	} else {
		library->caveat = NO_HOLDERS "this glibc is newer than tracerd knows, and its locks have changed";
	}
}

/* A static Go program has no C library, and its own locks park goroutines. */
static bool holds_a_libc(struct elf_file *elf)
{
	const struct elf_layout *layout = elf_file_layout(elf);

	return (elf_is_static_program(elf) && !layout->is_go) || starts_with(layout->soname, "libc.") ||
	       starts_with(layout->soname, "libpthread.");
}

void lock_library_describe(struct elf_file *elf, struct lock_library *library)
{
	*library = (struct lock_library){};
	if (!elf_file_layout(elf)->is_64bit) {
		library->caveat = NO_HOLDERS "the locks of a 32-bit program are not read";
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(waiting_functions); i++)
		add_function(library, elf, waiting_functions[i].name, waiting_functions[i].kind);
	/* The loader, libpthread and glibc's other parts define this version too. */
	library->is_all_glibc = elf_file_has_version(elf, "GLIBC_2.2.5");
	enum libc_family family = library->is_all_glibc ? LIBC_GLIBC : libc_family_of(elf);

	if (family == LIBC_GLIBC)
		describe_glibc(elf, library);
	else if (family == LIBC_MUSL)
		library->caveat = NO_HOLDERS "musl's ordinary mutexes do not record their owner";
	else if (holds_a_libc(elf) && elf_is_static_program(elf) && !elf_file_layout(elf)->has_symtab)
		library->caveat = NO_HOLDERS "a static program without symbols does not show which C library it has";
	else if (holds_a_libc(elf))
		library->caveat = NO_HOLDERS "its C library is not one that tracerd knows";
}

void lock_library_free(struct lock_library *library)
{
	vec_free(&library->code);
}
