/* Unwind tables, against libdw's reading of the same files. */
#include "daemon/worker/elf/code.h"
#include "daemon/worker/elf/unwind.h"
#include "tests/unit/elf_fixture.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>

#define LEAF UNWIND_RULE(UNWIND_SP, 8, 0)
#define UNCHECKED UINT32_MAX

enum {
	RBP = 6,
	RSP = 7,
	RIP = 16
};

static unsigned rule_at(struct elf_file *file, uint64_t address)
{
	return unwind_table_find(elf_file_unwind_table(file), address);
}

/* How far below the CFA a register is saved, in words. */
static unsigned libdw_slot(Dwarf_Frame *frame, int reg, bool *is_undefined)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	assert_int_equal(dwarf_frame_register(frame, reg, room, &ops, &count), 0);
	*is_undefined = !count && ops;
	if (!count)
		return 0;
	if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst &&
	    -ops[1].number / 8 < UNWIND_FP_LOST)
		return -ops[1].number / 8;
	return UNWIND_FP_LOST;
}

static unsigned libdw_rule(Dwarf_Frame *frame)
{
	bool is_undefined, is_signal;
	unsigned rbp = libdw_slot(frame, RBP, &is_undefined), rip = libdw_slot(frame, RIP, &is_undefined);
	Dwarf_Op *cfa;
	size_t count;

	dwarf_frame_info(frame, NULL, NULL, &is_signal);
	if (is_signal || is_undefined)
		return is_signal ? UNWIND_SIGNAL : UNWIND_OUTERMOST;
	assert_int_equal(dwarf_frame_cfa(frame, &cfa, &count), 0);
	if (count == 9)
		return UNWIND_RULE(UNWIND_PLT, (cfa[4].atom - DW_OP_lit0) * 8, 0);
	if (count == 2 && cfa[0].atom == DW_OP_breg6)
		return UNWIND_RULE(UNWIND_REALIGNED, -cfa[0].number, 0);
	if (count != 1 || (cfa->number != RSP && cfa->number != RBP) || cfa->number2 % 8)
		return UNWIND_NONE;
	if (rip != 1)
		return cfa->number == RSP && !cfa->number2 ? UNCHECKED : UNWIND_NONE;
	return UNWIND_RULE(cfa->number == RSP ? UNWIND_SP : UNWIND_FP, cfa->number2, rbp);
}

/* Checks the first and the last byte of each of libdw's rows, and returns how many agreed. */
static size_t compare_with_libdw(const char *name, const char *ours, bool from_debug_frame, unsigned mask)
{
	_elf_ struct elf_file *file = fixture_open(ours);
	_close_ int fd = open(fixture_path(name), O_RDONLY | O_CLOEXEC);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	Dwarf *dwarf = from_debug_frame ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
	Dwarf_CFI *cfi = dwarf ? dwarf_getcfi(dwarf) : dwarf_getcfi_elf(elf);
	size_t agreed = 0;
	uint64_t offset;

	assert_non_null(cfi);
	for (uint64_t at = elf_file_layout(file)->low, end; at < elf_file_layout(file)->high; at = end) {
		_free_ Dwarf_Frame *frame = NULL;

		end = at + 1;
		if (!elf_file_code_offset(file, at, &offset) || dwarf_cfi_addrframe(cfi, at, &frame) < 0)
			continue;
		dwarf_frame_info(frame, NULL, &end, NULL);
		unsigned expected = libdw_rule(frame), first = rule_at(file, at), last = rule_at(file, end - 1);

		/* Go's runtime knows which functions switch stacks or begin one. Its DWARF does not. */
		if (expected == UNCHECKED || (elf_file_layout(file)->is_go && UNWIND_KIND(first) != UNWIND_SP))
			continue;
		if (((first ^ expected) & mask) || (((last ^ expected) & mask) && !elf_file_layout(file)->is_go))
			fail_msg("%s at %#lx: rules %#x and %#x, but libdw has %#x", name, at, first, last, expected);
		agreed++;
	}
	if (dwarf)
		dwarf_end(dwarf);
	else
		dwarf_cfi_end(cfi);
	elf_end(elf);
	return agreed;
}

ELF_TEST(eh_frame_agrees_with_libdw)
{
	static const char *const large[] = {LIBC, LIBSTDCXX, JEMALLOC, PIGZ};
	static const char *const small[] = {"pie", "fixed", "unoptimised", "lld", "musl", "hooks-ibt"};

	for (size_t i = 0; i < ARRAY_SIZE(large); i++)
		assert_true(compare_with_libdw(large[i], large[i], false, UINT32_MAX) > 1000);
	for (size_t i = 0; i < ARRAY_SIZE(small); i++)
		assert_true(compare_with_libdw(small[i], small[i], false, UINT32_MAX) > 10);
}

ELF_TEST(compressed_debug_frame_agrees_with_libdw)
{
	assert_true(compare_with_libdw("debug-frame", "debug-frame", true, UINT32_MAX) > 10);
}

ELF_TEST(stripped_go_agrees_with_its_dwarf)
{
	_elf_ struct elf_file *file = fixture_open("go.stripped");

	assert_true(compare_with_libdw("go", "go.stripped", true, ~UNWIND_RULE(0, 0, UNWIND_FP_LOST)) > 3000);
	assert_int_equal(rule_at(file, fixture_address(file, "runtime.goexit")), UNWIND_OUTERMOST);
}

ELF_TEST(rows_ascend_and_differ)
{
	_elf_ struct elf_file *file = fixture_open(LIBC);
	struct unwind_table table = elf_file_unwind_table(file);

	for (size_t i = 1; i < table.count; i++)
		assert_true(table.rows[i - 1].address < table.rows[i].address &&
			    table.rows[i - 1].rule != table.rows[i].rule);
	assert_int_equal(table.rows[table.count - 1].rule, UNWIND_NONE);
	assert_int_equal(unwind_table_find(table, 0), UNWIND_NONE);
	assert_int_equal(unwind_table_find(table, UINT64_MAX), UNWIND_NONE);
}

static uint64_t find_code(struct elf_file *file, uint64_t from, const char *bytes)
{
	char code[8];

	for (;; from++) {
		assert_true(elf_file_read(file, from, code, strlen(bytes)));
		if (memcmp(code, bytes, strlen(bytes)) == 0)
			return from;
	}
}

ELF_TEST(threads_and_children_can_be_unwound_at_their_system_call)
{
	static const char *const clones[] = {"clone", "__clone3"};
	_elf_ struct elf_file *libc = fixture_open(LIBC);
	_close_ int root = open("/", O_PATH | O_CLOEXEC);
	size_t count = elf_file_find_debug(libc, root, LIBC) ? 2 : 1; /* only the debug file names clone3 */

	for (size_t i = 0; i < count; i++) {
		uint64_t call = find_code(libc, fixture_address(libc, clones[i]), "\x0f\x05");

		assert_int_equal(rule_at(libc, call), LEAF);
		assert_int_equal(rule_at(libc, call + 2), LEAF);
		assert_int_equal(rule_at(libc, find_code(libc, call, "\x31\xed") + 2), UNWIND_OUTERMOST);
	}
	assert_int_equal(rule_at(libc, find_code(libc, fixture_address(libc, "vfork"), "\x0f\x05") + 2), UNWIND_VFORK);
}

ELF_TEST(entry_code_is_outermost)
{
	static const char *const names[] = {"pie.stripped",
					    "lld.stripped",
					    "static.stripped",
					    "musl.stripped",
					    "musl-static",
					    PIGZ,
					    "/lib64/ld-linux-x86-64.so.2"};
	const uint64_t first_call_bytes = 20;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		_elf_ struct elf_file *file = fixture_open(names[i]);

		assert_int_equal(rule_at(file, elf_file_layout(file)->entry + first_call_bytes), UNWIND_OUTERMOST);
	}
}

ELF_TEST(a_realigned_frame_has_its_rule)
{
	_elf_ struct elf_file *file = fixture_open("pie");
	uint64_t call = find_code(file, fixture_address(file, "realigned") + 32, "\xe8");

	assert_int_equal(UNWIND_KIND(rule_at(file, call)), UNWIND_REALIGNED);
}

ELF_TEST(the_plt_of_lld_gets_rules)
{
	_elf_ struct elf_file *file = fixture_open("lld");
	uint64_t plt = find_code(file, fixture_address(file, "_fini"), "\xff\x35");

	assert_int_equal(rule_at(file, plt), UNWIND_RULE(UNWIND_SP, 16, 0));
	assert_int_equal(rule_at(file, plt + 6), UNWIND_RULE(UNWIND_SP, 24, 0));
	assert_int_equal(rule_at(file, plt + 16), UNWIND_RULE(UNWIND_PLT, 11 * 8, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(eh_frame_agrees_with_libdw),
		cmocka_unit_test(compressed_debug_frame_agrees_with_libdw),
		cmocka_unit_test(stripped_go_agrees_with_its_dwarf),
		cmocka_unit_test(rows_ascend_and_differ),
		cmocka_unit_test(threads_and_children_can_be_unwound_at_their_system_call),
		cmocka_unit_test(entry_code_is_outermost),
		cmocka_unit_test(a_realigned_frame_has_its_rule),
		cmocka_unit_test(the_plt_of_lld_gets_rules),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
