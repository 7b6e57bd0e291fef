/* daemon/worker/libc: every way in which each generation of glibc waits, and the recognition of real files. */
#include <linux/futex.h>

#include "daemon/worker/libc/describe.h"
#include "daemon/worker/libc/libc.h"
#include "tests/unit/elf_fixture.h"

#define OBJECT 0x7f0000001000ULL
#define OWNER 4321
#define HANDLE 0x7f00000aa6c0ULL
#define UNNAMED_CODE 0x9000
#define LAST_KIND LOCK_LIBC_INTERNAL
#define PRIVATE FUTEX_PRIVATE_FLAG

/* What the library's source says, for the versions from `first` to `last`. */
static const struct way {
	unsigned first, last;
	enum lock_kind function, kind;
	unsigned depth;
	bool jumped;
	uint32_t op, value;
	unsigned futex_at, owner_at; /* from the start of the object; an owner at 0 is none */
} ways[] = {
	{17, 43, LOCK_MUTEX, LOCK_MUTEX, 1, false, FUTEX_WAIT, 2, 0, 8},
	{17, 43, LOCK_MUTEX, LOCK_MUTEX, 2, true, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 2, 0, 8},
	/* Conditions, whose futex counts wakes in the oldest layout. */
	{17, 24, LOCK_CONDITION, LOCK_CONDITION, 0, false, FUTEX_WAIT, 1, 4},
	{17, 24, LOCK_CONDITION, LOCK_CONDITION, 0, false, FUTEX_WAIT, 2, 4},
	{17, 24, LOCK_CONDITION, LOCK_CONDITION, 0, false, FUTEX_WAIT_BITSET, 7, 4},
	{17, 24, LOCK_CONDITION, LOCK_CONDITION, 0, false, FUTEX_WAIT_REQUEUE_PI, 7, 4},
	{25, 32, LOCK_CONDITION, LOCK_CONDITION, 0, false, FUTEX_WAIT, 0, 40},
	{25, 32, LOCK_CONDITION, LOCK_CONDITION, 2, false, FUTEX_WAIT, 0, 44},
	{25, 40, LOCK_CONDITION, LOCK_CONDITION, 1, false, FUTEX_WAIT_BITSET, 0, 40},
	{25, 40, LOCK_CONDITION, LOCK_CONDITION, 1, false, FUTEX_WAIT_BITSET, 0, 44},
	{41, 43, LOCK_CONDITION, LOCK_CONDITION, 3, false, FUTEX_WAIT_BITSET, 2, 32},
	{41, 43, LOCK_CONDITION, LOCK_CONDITION, LIBC_WAIT_FRAMES - 1, false, FUTEX_WAIT_BITSET, 9, 36},
	/* The mutex that a condition wait takes again, and the condition's own lock. */
	{17, 43, LOCK_CONDITION, LOCK_MUTEX, 2, false, FUTEX_WAIT, 2, 0, 8},
	{17, 43, LOCK_CONDITION, LOCK_MUTEX, 1, true, FUTEX_WAIT, 2, 0, 8},
	{17, 43, LOCK_CONDITION, LOCK_LIBC_INTERNAL, 1, false, FUTEX_WAIT, 2},
	{17, 43, LOCK_RWLOCK, LOCK_RWLOCK, 0, false, FUTEX_WAIT, 2, 8, 24},
	{17, 43, LOCK_RWLOCK, LOCK_RWLOCK, 0, false, FUTEX_WAIT, 3, 12, 24},
	{17, 24, LOCK_RWLOCK, LOCK_RWLOCK, 0, false, FUTEX_WAIT, 500, 8, 24},
	{17, 24, LOCK_RWLOCK, LOCK_RWLOCK, 0, false, FUTEX_WAIT, 500, 12, 24},
	{17, 24, LOCK_RWLOCK, LOCK_LIBC_INTERNAL, 1, false, FUTEX_WAIT, 2},
	{25, 43, LOCK_RWLOCK, LOCK_RWLOCK, 1, false, FUTEX_WAIT_BITSET, 3, 12, 24},
	{25, 43, LOCK_RWLOCK, LOCK_RWLOCK, 1, false, FUTEX_WAIT_BITSET, 14},
	{17, 43, LOCK_SEMAPHORE, LOCK_SEMAPHORE, 2, true, FUTEX_WAIT_BITSET, 0},
	{17, 22, LOCK_BARRIER, LOCK_BARRIER, 0, false, FUTEX_WAIT, 5},
	{23, 43, LOCK_BARRIER, LOCK_BARRIER, 0, false, FUTEX_WAIT, 5, 4},
	{17, 43, LOCK_FUTEX, LOCK_FUTEX, 0, false, FUTEX_WAIT, 2},
	{17, 43, LOCK_LIBC_INTERNAL, LOCK_LIBC_INTERNAL, 0, false, FUTEX_WAIT, 2},
};

static struct waiting_code only_function;

static struct lock_library library_with(enum lock_layout layout, unsigned version, enum lock_kind kind, bool jumped)
{
	only_function = (struct waiting_code){.start = 0x100, .end = 0x200, .kind = kind, .is_jumped_to = jumped};
	return (struct lock_library){
		.code = {.items = &only_function, .count = 1},
		.layout = layout,
		.conditions = version < 25   ? CONDITION_BEFORE_2_25
			      : version < 41 ? CONDITION_2_25
					     : CONDITION_2_41,
	};
}

static struct wait_frames frames_below(unsigned depth)
{
	struct wait_frames frames = {.count = depth + 1, .has_caller = true};

	for (unsigned i = 0; i < depth; i++)
		frames.addresses[i] = UNNAMED_CODE;
	frames.addresses[depth] = only_function.start;
	return frames;
}

static struct futex_wait wait_of(const struct way *way, uint32_t flags)
{
	struct futex_wait wait = {.address = OBJECT + way->futex_at, .op = way->op | flags, .value = way->value};
	uint32_t memory[20] = {};
	struct futex_words words;

	memory[way->owner_at / 4] = way->owner_at ? OWNER : 0;
	memory[way->futex_at / 4] = way->value;
	memcpy(&words, &memory[way->futex_at / 4], sizeof(words));
	futex_wait_set_words(&wait, &words);
	return wait;
}

static void check_way(const struct way *way, enum lock_layout layout, unsigned version, uint32_t flags)
{
	struct lock_library library = library_with(layout, version, way->function, way->jumped);
	struct wait_frames frames = frames_below(way->depth);
	struct futex_wait wait = wait_of(way, flags);
	struct lock_identity lock = lock_identify(&library, &frames, &wait);

	if (layout == LAYOUT_UNKNOWN) {
		assert_int_equal(lock.kind, way->function);
		assert_int_equal(lock.object, wait.address);
		assert_int_equal(lock.owner.form, OWNER_NONE);
		assert_int_equal(lock.owner.address, 0);
		return;
	}
	if (lock.kind != way->kind || lock.object != OBJECT || lock.owner.value != (way->owner_at ? OWNER : 0))
		fail_msg("way %td in 2.%u: kind %d, object %+jd, owner %ju", way - ways, version, lock.kind,
			 (intmax_t)(lock.object - OBJECT), (uintmax_t)lock.owner.value);
	if (way->owner_at) {
		assert_int_equal(lock.owner.form, OWNER_TID);
		assert_int_equal(lock.owner.address, OBJECT + way->owner_at);
		assert_int_equal(lock.owner.is_certain, layout == LAYOUT_GLIBC);
	}
}

ELF_TEST(every_way_to_wait_in_every_version)
{
	for (const struct way *way = ways; way < ways + ARRAY_SIZE(ways); way++)
		for (unsigned version = way->first; version <= way->last; version++)
			for (enum lock_layout layout = LAYOUT_UNKNOWN; layout <= LAYOUT_NEWER_GLIBC; layout++) {
				check_way(way, layout, version, 0);
				check_way(way, layout, version, PRIVATE);
			}
}

ELF_TEST(the_kernel_defines_inheriting_and_robust_mutexes)
{
	struct futex_wait wait = {.address = OBJECT, .word = FUTEX_WAITERS | OWNER, .value = FUTEX_WAITERS | OWNER};
	static const uint32_t ops[] = {FUTEX_LOCK_PI, FUTEX_LOCK_PI | PRIVATE, FUTEX_LOCK_PI2, FUTEX_WAIT};

	for (enum lock_kind kind = LOCK_FUTEX; kind <= LAST_KIND; kind++)
		for (enum lock_layout layout = LAYOUT_UNKNOWN; layout <= LAYOUT_NEWER_GLIBC; layout++)
			for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
				struct lock_library library = library_with(layout, 36, kind, false);
				struct wait_frames frames = frames_below(0);
				bool robust =
					layout != LAYOUT_UNKNOWN && (kind == LOCK_MUTEX || kind == LOCK_CONDITION);

				wait.op = ops[i];
				struct lock_identity lock = lock_identify(&library, &frames, &wait);

				assert_int_equal(lock.kind == LOCK_MUTEX && lock.owner.value == OWNER &&
							 lock.owner.address == OBJECT,
						 wait.op != FUTEX_WAIT || robust);
			}
}

static bool stands_for(const struct lock_owner *owner, uint64_t handle)
{
	for (unsigned i = 0; lock_owner_handle(owner, i); i++)
		if (lock_owner_handle(owner, i) == handle)
			return true;
	return false;
}

ELF_TEST(a_join_is_held_by_the_thread_whose_descriptor_has_the_word)
{
	struct lock_library library = library_with(LAYOUT_GLIBC, 43, LOCK_JOIN, true);
	struct wait_frames frames = frames_below(3);

	for (int offset = -64; offset < LIBC_DESCRIPTOR_BYTES + 64; offset += 4) {
		struct futex_wait wait = {.address = HANDLE + offset, .op = FUTEX_WAIT_BITSET, .value = 2};
		struct lock_identity lock = lock_identify(&library, &frames, &wait);

		assert_int_equal(lock.kind, LOCK_JOIN);
		assert_int_equal(stands_for(&lock.owner, HANDLE), offset >= 0 && offset < LIBC_DESCRIPTOR_BYTES);
		wait.op = FUTEX_WAIT_PRIVATE;
		assert_int_equal(lock_identify(&library, &frames, &wait).kind, LOCK_LIBC_INTERNAL);
	}
}

ELF_TEST(a_wait_in_no_known_function_is_glibcs_own_only_in_glibcs_file)
{
	struct futex_wait wait = {.address = OBJECT, .value = 2, .word_8 = (uint32_t)HANDLE, .word_12 = HANDLE >> 32};
	struct lock_library library = library_with(LAYOUT_GLIBC, 36, LOCK_LIBC_INTERNAL, false);
	/* pthread_once has called the program. */
	struct wait_frames frames = frames_below(2);

	assert_int_equal(lock_identify(&library, &frames, &wait).kind, LOCK_FUTEX);
	library.is_all_glibc = true;
	struct lock_identity lock = lock_identify(&library, &frames, &wait);

	assert_int_equal(lock.kind, LOCK_LIBC_INTERNAL);
	assert_true(stands_for(&lock.owner, HANDLE));
	assert_false(stands_for(&lock.owner, HANDLE - 16));
	frames = (struct wait_frames){.addresses = {UNNAMED_CODE}, .count = 1};
	assert_int_equal(lock_identify(&library, &frames, &wait).kind, LOCK_FUTEX);
}

static void check_file(const char *name, enum libc_family family, enum lock_layout layout, const char *caveat)
{
	_elf_ struct elf_file *elf = fixture_open(name);
	_cleanup_(lock_library_free) struct lock_library library;

	lock_library_describe(elf, &library);
	assert_int_equal(libc_family_of(elf), family);
	assert_int_equal(library.layout, layout);
	if (caveat ? !library.caveat || !strstr(library.caveat, caveat) : library.caveat != NULL)
		fail_msg("%s: %s", name, library.caveat ?: "no caveat");
}

ELF_TEST(files_are_recognised_or_said_to_be_unknown)
{
	check_file(LIBC, LIBC_GLIBC, LAYOUT_GLIBC, NULL);
	check_file("static", LIBC_GLIBC, LAYOUT_GLIBC, NULL);
	check_file("static.stripped", LIBC_UNKNOWN, LAYOUT_UNKNOWN, "without symbols");
	check_file(MUSL, LIBC_MUSL, LAYOUT_UNKNOWN, "musl");
	check_file("musl-static", LIBC_MUSL, LAYOUT_UNKNOWN, "musl");
	check_file("pie", LIBC_UNKNOWN, LAYOUT_UNKNOWN, NULL);
	check_file("go.stripped", LIBC_UNKNOWN, LAYOUT_UNKNOWN, NULL);
	check_file(JEMALLOC, LIBC_UNKNOWN, LAYOUT_UNKNOWN, NULL);
	fixture_shell("gcc -shared -nostdlib -Wl,-soname,libc.so.0 -o other -xc /dev/null");
	check_file(fixture_scratch("other"), LIBC_UNKNOWN, LAYOUT_UNKNOWN, "not one that tracerd knows");
}

ELF_TEST(a_newer_glibc_is_read_only_while_its_code_looks_the_same)
{
	fixture_shell("LC_ALL=C sed 's/GLIBC_2\\.35/GLIBC_2.%d/' " LIBC " >newest", NEWEST_KNOWN_GLIBC);
	check_file(fixture_scratch("newest"), LIBC_GLIBC, LAYOUT_GLIBC, NULL);
	fixture_shell("LC_ALL=C sed 's/GLIBC_2\\.35/GLIBC_2.%d/' " LIBC " >newer", NEWEST_KNOWN_GLIBC + 1);
	check_file(fixture_scratch("newer"), LIBC_GLIBC, LAYOUT_NEWER_GLIBC, "newer than tracerd knows");
	fixture_shell("LC_ALL=C sed 's/pthread_cond_\\(signal\\|broadcast\\)/Pthread_cond_\\1/g' newer >changed");
	check_file(fixture_scratch("changed"), LIBC_GLIBC, LAYOUT_UNKNOWN, "holders are unknown");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_way_to_wait_in_every_version),
		cmocka_unit_test(the_kernel_defines_inheriting_and_robust_mutexes),
		cmocka_unit_test(a_join_is_held_by_the_thread_whose_descriptor_has_the_word),
		cmocka_unit_test(a_wait_in_no_known_function_is_glibcs_own_only_in_glibcs_file),
		cmocka_unit_test(files_are_recognised_or_said_to_be_unknown),
		cmocka_unit_test(a_newer_glibc_is_read_only_while_its_code_looks_the_same),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
