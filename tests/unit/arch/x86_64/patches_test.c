/* Patched code is found in whichever of a file's mappings it is. */
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/worker/attach/patches.h"
#include "tests/unit/elf_fixture.h"

#define PAGE 4096UL
#define PAGES 2UL
#define COPIES 2
#define SITE 16
#define PUSH_RAX 0x50
#define JUMP 0xe9
#define BREAKPOINT 0xcc

/* Each page of the file has an instruction of its own, and is mapped twice, the last page first. */
static void a_patch_is_found_in_any_mapping_and_nowhere_else(void **state)
{
	_close_ int fd = memfd_create("code", MFD_CLOEXEC);
	_cleanup_(plan_free) struct plan plan = {};
	const struct mapped_file file = {.fd = fd};
	uint8_t *memory = mmap(NULL, COPIES * PAGES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), code[PAGE];
	mapping_list parts = {};

	for (unsigned page = 0; page < PAGES; page++) {
		memset(code, PUSH_RAX + (int)page, sizeof(code));
		assert_int_equal(write_all(fd, code, sizeof(code)), 0);
		vec_push(&plan.probes[PROGRAM_CALL_SITE], (struct uprobe){.offset = page * PAGE + SITE});
	}
	for (size_t i = 0; i < COPIES * PAGES; i++) {
		uint8_t *at = memory + i * PAGE;
		struct mapping part = {
			.start = (uintptr_t)at, .end = (uintptr_t)at + PAGE, .offset = (PAGES - 1 - i % PAGES) * PAGE};

		assert_ptr_equal(mmap(at, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fd, part.offset), at);
		vec_push(&parts, part);
	}
	for (size_t i = 0; i < parts.count; i++) {
		assert_false(patches_meet_plan_in(getpid(), &parts, &file, &plan));
		memory[i * PAGE + SITE] = JUMP;
		assert_true(patches_meet_plan_in(getpid(), &parts, &file, &plan));
		memory[i * PAGE + SITE] = BREAKPOINT;
	}
	munmap(memory, parts.count * PAGE);
	vec_free(&parts);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(a_patch_is_found_in_any_mapping_and_nowhere_else)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
