/* The functions of the pthread and heap zones, and how each library's version of them may be probed. */
#include "daemon/worker/attach/plan_call.h"
#include "daemon/worker/libc/allocators.h"

#define FORM(form) (OPERAND_CONSTANT + CALL_##form)
#define ALLOCATES(name, type, first, second, exit)                          \
	{                                                                   \
		name, EV_BEFORE_##type, first, second, RESULT_POINTER, exit \
	}
#define NEW(suffix) ALLOCATES("_Zn" suffix, MALLOC, OPERAND_1, OPERAND_NONE, RET_PROBES)
#define ALIGNED_NEW(suffix) ALLOCATES("_Zn" suffix, MEMALIGN, OPERAND_2, OPERAND_1, RET_PROBES)
#define FREES(name)                             \
	{                                       \
		name, EV_BEFORE_FREE, OPERAND_1 \
	}
#define CALL(name, type, second, exit)                                      \
	{                                                                   \
		name, EV_BEFORE_##type, OPERAND_1, second, RESULT_INT, exit \
	}

/* clang-format off */
static const struct function heap_functions[] = {
	ALLOCATES("malloc", MALLOC, OPERAND_1, OPERAND_NONE, RETURN_PROBE),
	FREES("free"),
	ALLOCATES("calloc", CALLOC, OPERAND_1, OPERAND_2, RETURN_PROBE),
	ALLOCATES("realloc", REALLOC, OPERAND_1, OPERAND_2, RETURN_PROBE),
	ALLOCATES("memalign", MEMALIGN, OPERAND_1, OPERAND_2, RETURN_PROBE),
	ALLOCATES("aligned_alloc", MEMALIGN, OPERAND_1, OPERAND_2, RETURN_PROBE),
	{"posix_memalign", EV_BEFORE_MEMALIGN, OPERAND_2, OPERAND_3, RESULT_THROUGH_1, RETURN_PROBE},
	ALLOCATES("valloc", VALLOC, OPERAND_1, OPERAND_NONE, RETURN_PROBE),
	ALLOCATES("pvalloc", VALLOC, OPERAND_1, OPERAND_NONE, RETURN_PROBE),
	FREES("free_sized"), FREES("free_aligned_sized"),
	/* jemalloc's own interface, whose blocks may be passed to free, and the other way round. */
	ALLOCATES("mallocx", MALLOC, OPERAND_1, OPERAND_NONE, RETURN_PROBE),
	ALLOCATES("rallocx", REALLOC, OPERAND_1, OPERAND_2, RETURN_PROBE),
	FREES("dallocx"), FREES("sdallocx"),
	/* C++: an allocator's own operators bypass its malloc and free. */
	NEW("wm"), NEW("am"), NEW("wmRKSt9nothrow_t"), NEW("amRKSt9nothrow_t"),
	ALIGNED_NEW("wmSt11align_val_t"), ALIGNED_NEW("wmSt11align_val_tRKSt9nothrow_t"),
	ALIGNED_NEW("amSt11align_val_t"), ALIGNED_NEW("amSt11align_val_tRKSt9nothrow_t"),
	FREES("_ZdlPv"), FREES("_ZdlPvm"), FREES("_ZdlPvRKSt9nothrow_t"),
	FREES("_ZdaPv"), FREES("_ZdaPvm"), FREES("_ZdaPvRKSt9nothrow_t"),
	FREES("_ZdlPvSt11align_val_t"), FREES("_ZdlPvmSt11align_val_t"), FREES("_ZdlPvSt11align_val_tRKSt9nothrow_t"),
	FREES("_ZdaPvSt11align_val_t"), FREES("_ZdaPvmSt11align_val_t"), FREES("_ZdaPvSt11align_val_tRKSt9nothrow_t"),
	{},
};

/* After a prefix, beside the standard names. mimalloc's own heaps are left out: destroying one frees its blocks unseen. */
static const struct function prefixed_functions[] = {
	ALLOCATES("zalloc", MALLOC, OPERAND_1, OPERAND_NONE, RET_PROBES),
	ALLOCATES("malloc_small", MALLOC, OPERAND_1, OPERAND_NONE, RET_PROBES),
	ALLOCATES("zalloc_small", MALLOC, OPERAND_1, OPERAND_NONE, RET_PROBES),
	ALLOCATES("mallocn", CALLOC, OPERAND_1, OPERAND_2, RET_PROBES),
	ALLOCATES("malloc_aligned", MEMALIGN, OPERAND_2, OPERAND_1, RET_PROBES),
	ALLOCATES("zalloc_aligned", MEMALIGN, OPERAND_2, OPERAND_1, RET_PROBES),
	ALLOCATES("realloc_aligned", REALLOC, OPERAND_1, OPERAND_2, RET_PROBES),
	ALLOCATES("rezalloc", REALLOC, OPERAND_1, OPERAND_2, RET_PROBES),
	ALLOCATES("new", MALLOC, OPERAND_1, OPERAND_NONE, RET_PROBES),
	ALLOCATES("newarray", MALLOC, OPERAND_1, OPERAND_NONE, RET_PROBES),
	FREES("delete"), FREES("deletearray"), FREES("delete_sized"), FREES("deletearray_sized"), FREES("cfree"),
	{},
};

/* These usually only jump to mi_free, one through another. */
static const struct function forwarding_frees[] = {
	FREES("mi_free_size"), FREES("mi_free_aligned"), FREES("mi_free_size_aligned"),
	{},
};

static const struct function rust_functions[] = {
	ALLOCATES("__rust_alloc", MALLOC, OPERAND_1, OPERAND_NONE, RET_PROBES),
	FREES("__rust_dealloc"),
	ALLOCATES("__rust_alloc_zeroed", MALLOC, OPERAND_1, OPERAND_NONE, RET_PROBES),
	ALLOCATES("__rust_realloc", REALLOC, OPERAND_1, OPERAND_4, RET_PROBES),
	{},
};

static const struct function pthread_functions[] = {
	CALL("pthread_mutex_lock", PTHREAD_MUTEX_LOCK, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_mutex_unlock", PTHREAD_MUTEX_UNLOCK, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_mutex_trylock", PTHREAD_MUTEX_TRYLOCK, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_rwlock_rdlock", PTHREAD_RWLOCK_RDLOCK, FORM(BLOCKING), RETURN_PROBE),
	CALL("pthread_rwlock_wrlock", PTHREAD_RWLOCK_WRLOCK, FORM(BLOCKING), RETURN_PROBE),
	CALL("pthread_rwlock_unlock", PTHREAD_RWLOCK_UNLOCK, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_cond_signal", PTHREAD_COND_SIGNAL, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_cond_broadcast", PTHREAD_COND_BROADCAST, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_cond_wait", PTHREAD_COND_WAIT, OPERAND_2, RET_PROBES),
	CALL("pthread_cond_timedwait", PTHREAD_COND_TIMEDWAIT, OPERAND_2, RET_PROBES),
	CALL("pthread_cond_clockwait", PTHREAD_COND_TIMEDWAIT, OPERAND_2, RET_PROBES),
	CALL("sem_post", SEM_POST, OPERAND_NONE, RET_PROBES),
	CALL("sem_wait", SEM_WAIT, FORM(BLOCKING), RET_PROBES),
	CALL("sem_trywait", SEM_WAIT, FORM(TRY), RETURN_PROBE),
	CALL("sem_timedwait", SEM_WAIT, FORM(TIMED), RET_PROBES),
	CALL("sem_clockwait", SEM_WAIT, FORM(TIMED), RET_PROBES),
	CALL("pthread_mutex_timedlock", PTHREAD_MUTEX_TIMEDLOCK, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_mutex_clocklock", PTHREAD_MUTEX_TIMEDLOCK, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_rwlock_tryrdlock", PTHREAD_RWLOCK_RDLOCK, FORM(TRY), RETURN_PROBE),
	CALL("pthread_rwlock_trywrlock", PTHREAD_RWLOCK_WRLOCK, FORM(TRY), RETURN_PROBE),
	CALL("pthread_rwlock_timedrdlock", PTHREAD_RWLOCK_RDLOCK, FORM(TIMED), RETURN_PROBE),
	CALL("pthread_rwlock_timedwrlock", PTHREAD_RWLOCK_WRLOCK, FORM(TIMED), RETURN_PROBE),
	CALL("pthread_rwlock_clockrdlock", PTHREAD_RWLOCK_RDLOCK, FORM(TIMED), RETURN_PROBE),
	CALL("pthread_rwlock_clockwrlock", PTHREAD_RWLOCK_WRLOCK, FORM(TIMED), RETURN_PROBE),
	CALL("pthread_barrier_wait", PTHREAD_BARRIER_WAIT, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_barrier_init", PTHREAD_BARRIER_INIT, OPERAND_3_UINT, RETURN_PROBE),
	CALL("pthread_mutex_init", PTHREAD_MUTEX_INIT, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_mutex_destroy", PTHREAD_MUTEX_DESTROY, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_cond_init", PTHREAD_COND_INIT, OPERAND_NONE, RETURN_PROBE),
	CALL("pthread_cond_destroy", PTHREAD_COND_DESTROY, OPERAND_NONE, RETURN_PROBE),
	CALL("sem_init", SEM_INIT, OPERAND_3_UINT, RETURN_PROBE),
	CALL("sem_destroy", SEM_DESTROY, OPERAND_NONE, RETURN_PROBE),
	CALL("sem_close", SEM_DESTROY, OPERAND_NONE, RETURN_PROBE),
	{"pthread_create", EV_BEFORE_PTHREAD_CREATE, OPERAND_3, OPERAND_NONE, RESULT_THREAD, RETURN_PROBE},
	/* The worker puts the joined thread's id in place of the 0. */
	{"pthread_join", EV_BEFORE_PTHREAD_JOIN, OPERAND_CONSTANT, OPERAND_1, RESULT_INT, RET_PROBES},
	{},
};
/* clang-format on */

static struct extent extent_of(const struct elf_symbol *symbol)
{
	return (struct extent){.start = symbol->address, .end = symbol->address + symbol->size};
}

static bool find_function(struct elf_file *elf, const char *name, struct extent *extent)
{
	struct elf_symbol symbol;

	if (!elf_file_lookup(elf, name, &symbol) || !symbol.is_function || symbol.is_ifunc ||
	    !(symbol.is_global || elf_is_static_program(elf)))
		return false;
	*extent = extent_of(&symbol);
	return true;
}

static void add_standard_names(struct planner *planner, const struct function *functions, struct libc_provider provider)
{
	struct extent extent;

	planner->reviewed = provider.is_reviewed;
	for (const struct function *function = functions; function->name; function++) {
		bool is_operator = starts_with(function->name, "_Z");

		if (!(is_operator && provider.is_libc) && find_function(planner->file->elf, function->name, &extent))
			planner_add(planner, function, extent);
	}
}

static void add_with_prefix(struct planner *planner, const char *prefix, const struct function *functions)
{
	for (const struct function *standard = functions; standard->name; standard++) {
		_free_ char *name = xasprintf("%s%s", prefix, standard->name);
		struct function function = *standard;
		struct elf_symbol symbol;

		function.name = name;
		if (!starts_with(standard->name, "_Z") && elf_file_lookup(planner->file->elf, name, &symbol) &&
		    symbol.is_function && !symbol.is_ifunc)
			planner_add(planner, &function, extent_of(&symbol));
	}
}

/* A free that passes three probes would count twice, so these have one only where mi_free has been inlined. */
static void add_forwarding_frees(struct planner *planner)
{
	for (const struct function *function = forwarding_frees; function->name; function++) {
		_cleanup_(exits_free) struct exits exits = {};
		struct elf_symbol symbol;

		if (!elf_file_lookup(planner->file->elf, function->name, &symbol) ||
		    exits_find(planner->file->elf, extent_of(&symbol), &exits) < 0)
			continue;
		VEC_FOREACH(address, &exits.returns)
			if (extent_holds(extent_of(&symbol), *address))
				planner_add(planner, function, extent_of(&symbol));
	}
}

/* Returns whether the file has one. A function that has a standard name too is probed already. */
static bool add_prefixed_allocators(struct planner *planner)
{
	struct libc_provider provider;
	bool found = false;

	for (const struct prefixed_allocator *allocator = prefixed_allocators; allocator->prefix; allocator++) {
		if (!allocator_is_in(planner->file->elf, allocator, &provider))
			continue;
		found = true;
		planner->reviewed = provider.is_reviewed;
		add_with_prefix(planner, allocator->prefix, heap_functions);
		add_with_prefix(planner, allocator->prefix, prefixed_functions);
		plan_note(planner->plan, NOTE_ALLOCATOR, "%s", provider.name);
	}
	if (found)
		add_forwarding_frees(planner);
	return found;
}

static void add_rust_allocator(struct planner *planner)
{
	struct elf_symbol symbol;

	planner->reviewed = false;
	for (const struct function *function = rust_functions; function->name; function++)
		if (allocator_find_rust(planner->file->elf, function->name, &symbol))
			planner_add(planner, function, extent_of(&symbol));
	plan_note(planner->plan, NOTE_ALLOCATOR, "a Rust allocator");
	plan_note(planner->plan, NOTE_WARNING,
		  "%s has a Rust allocator of its own: calls that the compiler has inlined are not recorded, so "
		  "blocks may be missing, or seem live after they were freed",
		  planner->file->path);
}

static void plan_heap(struct planner *planner)
{
	struct elf_file *elf = planner->file->elf;
	const struct elf_layout *layout = elf_file_layout(elf);
	struct libc_provider provider = libc_heap_provider(elf);
	struct extent extent;
	/* A file with operator new and no malloc, such as libstdc++, only passes the call on. */
	bool has_malloc = find_function(elf, "malloc", &extent);

	if (has_malloc) {
		add_standard_names(planner, heap_functions, provider);
		plan_note(planner->plan, NOTE_ALLOCATOR, "%s", provider.name ?: planner->file->path);
	}
	/* Rust's functions may be inlined, so the allocator behind them is the better place for probes. */
	if (add_prefixed_allocators(planner) || (has_malloc && !provider.is_libc))
		return;
	if (allocator_is_custom_rust(elf))
		add_rust_allocator(planner);
	bool may_hide_one = layout->is_program && !layout->has_symtab && !layout->is_static;
	const char *hidden = may_hide_one ? allocator_without_symbols(elf) : NULL;

	if (hidden)
		plan_note(planner->plan, NOTE_WARNING,
			  "%s has %s linked in and is stripped, so those allocations are not recorded. Install its "
			  "debug file",
			  planner->file->path, hidden);
}

/* A program that moves its code to huge pages before main would copy a breakpoint with it, and die of SIGTRAP there. So
 * the probe is in the C library, where the others are. */
static bool find_main(struct elf_file *elf, struct extent *extent)
{
	if (elf_is_static_program(elf))
		return main_find(elf, extent);
	return libc_family_of(elf) != LIBC_UNKNOWN && main_caller_find(elf, extent);
}

void plan_calls(struct plan *plan, const struct mapped_file *file, enum zone zone, bool return_probes)
{
	const struct elf_layout *layout = elf_file_layout(file->elf);
	struct planner planner = {.plan = plan, .file = file, .zone = zone, .return_probes = return_probes};
	struct extent extent;

	if (!layout->is_64bit || libc_is_loader(file->elf))
		return;
	if (zone == ZONE_HEAP) {
		plan_heap(&planner);
	} else {
		planner.listed = pthread_functions;
		add_standard_names(&planner, pthread_functions, libc_pthread_provider(file->elf));
	}
	plan->provides = planner.done.count > 0;
	if (zone == ZONE_PTHREAD && find_main(file->elf, &extent))
		planner_add(&planner, &(struct function){"main", EV_MAIN}, extent);
	planner_free(&planner);
}
