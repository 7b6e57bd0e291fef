#include "daemon/capture/futexes.h"

#include <linux/futex.h>

#include "daemon/capture/images.h"
#include "daemon/probe/insn.h"
#include "daemon/probe/sites.h"
#include "lib/elf/code.h"

#define FRAMES_TO_LOOK_AT 4
#define FUTEX_LOCK_PI_2 13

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

struct waiting_code {
	struct extent extent;
	enum lock_kind kind;
};

struct library {
	VEC(struct waiting_code) code;
	bool is_glibc, is_shared_glibc;
	unsigned condition_futex_offset;
};

/* A stripped library has no symbol for the code that a function jumps to, and waits in. */
static void add_function(struct library *library, struct elf_file *elf, const char *name, enum lock_kind kind)
{
	struct elf_symbol symbol;
	struct exits exits = {};

	if (!elf_file_lookup(elf, name, &symbol) || !symbol.is_function)
		return;
	struct extent own = {symbol.address, symbol.address + symbol.size};

	if (exits_find(elf, own, &exits) < 0)
		vec_push(&exits.extents, own);
	VEC_FOREACH(extent, &exits.extents)
		vec_push(&library->code, (struct waiting_code){*extent, kind});
	exits_free(&exits);
}

/* A condition's two futexes follow its count of waiters, which is the first thing that a signal reads. The layout
 * changed in glibc 2.41 and distributions have backported that, so only the code tells. 0 if it does not. */
static unsigned condition_futex_offset(struct elf_file *elf, const char *name)
{
	uint8_t code[4 * INSN_MAX_BYTES];
	struct insn_detail detail;
	struct elf_symbol symbol;

	if (!elf_file_lookup(elf, name, &symbol) || !elf_file_read(elf, symbol.address, code, sizeof(code)))
		return 0;
	for (size_t at = 0; insn_decode_detail((struct bytes){code + at, sizeof(code) - at}, at, &detail);
	     at += detail.insn.length) {
		const ZydisDecodedOperand *source = &detail.operands[1];

		if (detail.decoded.operand_count > 1 && source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    source->mem.base == ZYDIS_REGISTER_RDI)
			return source->mem.disp.value == 28 || source->mem.disp.value == 36 ? source->mem.disp.value + 4
											    : 0;
	}
	return 0;
}

static const struct library *library_of(struct futexes *futexes, const struct mapped_file *file)
{
	struct elf_symbol symbol;
	bool added;

	futexes->libraries.value_size = sizeof(struct library);
	struct library *library = map_put(&futexes->libraries, file->id, &added);

	if (!added)
		return library;
	for (size_t i = 0; i < ARRAY_SIZE(waiting_functions); i++)
		add_function(library, file->elf, waiting_functions[i].name, waiting_functions[i].kind);
	library->is_shared_glibc = elf_file_has_version(file->elf, "GLIBC_2.2.5");
	library->is_glibc = library->is_shared_glibc || elf_file_lookup(file->elf, "__lll_lock_wait_private", &symbol);
	library->condition_futex_offset = condition_futex_offset(file->elf, "pthread_cond_signal")
						  ?: condition_futex_offset(file->elf, "pthread_cond_broadcast");
	return library;
}

/* `depth` is the frame of the function that tells the kind. */
static enum lock_kind kind_of(const struct library *library, const struct world_image *image,
			      const struct record *record, unsigned *depth)
{
	for (*depth = 0; *depth < MIN(record->frames, FRAMES_TO_LOOK_AT); ++*depth) {
		uint64_t address = record_frames(record)[*depth] - 1;

		if (address < image->low || address >= image->high)
			break;
		VEC_FOREACH(code, &library->code)
			if (address - image->bias >= code->extent.start && address - image->bias < code->extent.end)
				return code->kind;
	}
	return library->is_shared_glibc && record->frames > 1 ? LOCK_LIBC_INTERNAL : LOCK_FUTEX;
}

static struct lock_identity owned_by_word(const struct futex_wait *wait)
{
	return (struct lock_identity){LOCK_MUTEX, wait->address, wait->address, wait->word & FUTEX_TID_MASK};
}

/* Its words are readers, writers, two futexes, two of padding, and the writer. */
static struct lock_identity glibc_rwlock(const struct futex_wait *wait)
{
	uint64_t object = wait->value > 3 ? wait->address : (wait->address & ~7ULL) - 8;
	uint32_t writer = wait->value > 3 ? 0 : wait->address % 8 ? wait->word_12 : wait->word_16;

	return (struct lock_identity){LOCK_RWLOCK, object, object + 24, writer};
}

static struct lock_identity glibc_lock(const struct library *library, enum lock_kind kind, unsigned depth,
				       const struct futex_wait *wait)
{
	bool robust = (wait->value & FUTEX_WAITERS) && !(wait->op & FUTEX_PRIVATE_FLAG);

	/* A condition wait has two more ways to block, both without a time limit: on its mutex, two calls down, and
	 * after a timeout on a lock within the condition. */
	if (kind == LOCK_CONDITION && (wait->op & FUTEX_CMD_MASK) == FUTEX_WAIT)
		kind = depth >= 2 || robust ? LOCK_MUTEX : LOCK_LIBC_INTERNAL;
	switch (kind) {
	case LOCK_MUTEX:
		if (robust)
			return owned_by_word(wait);
		return (struct lock_identity){kind, wait->address, wait->address + 8, wait->word_8};
	case LOCK_LIBC_INTERNAL:
		/* A stream's lock keeps a pthread_t there. What other locks have there is no thread's. */
		return (struct lock_identity){kind, wait->address, wait->address + 8,
					      (uint64_t)wait->word_12 << 32 | wait->word_8};
	case LOCK_CONDITION:
		return (struct lock_identity){kind, (wait->address & ~7ULL) - library->condition_futex_offset};
	case LOCK_RWLOCK:
		return glibc_rwlock(wait);
	case LOCK_BARRIER:
		return (struct lock_identity){kind, wait->address & ~7ULL};
	case LOCK_JOIN:
		return (struct lock_identity){kind, wait->address, .owner = wait->value};
	default:
		return (struct lock_identity){kind, wait->address};
	}
}

struct lock_identity futexes_identify(struct futexes *futexes, const struct world_process *process,
				      const struct record *record)
{
	const struct futex_wait *wait = (const void *)record_args(record);
	const struct world_image *image = record->frames ? images_find(process, record_frames(record)[0]) : NULL;
	uint32_t command = wait->op & FUTEX_CMD_MASK;

	if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI_2)
		return owned_by_word(wait);
	if (!image || !image->file->elf || !elf_file_layout(image->file->elf)->is_64bit)
		return (struct lock_identity){LOCK_FUTEX, wait->address};
	const struct library *library = library_of(futexes, image->file);
	unsigned depth;
	enum lock_kind kind = kind_of(library, image, record, &depth);

	return library->is_glibc ? glibc_lock(library, kind, depth, wait) : (struct lock_identity){kind, wait->address};
}

void futexes_free(struct futexes *futexes)
{
	MAP_FOREACH(struct library, library, &futexes->libraries)
		vec_free(&library->code);
	map_free(&futexes->libraries);
}
