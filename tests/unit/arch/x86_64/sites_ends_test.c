/* Exits before a `ret`, and entries past the usual site. The processor itself checks what is claimed of each exit. The
 * arguments, if any, are the libraries to check in place of the system's. */
#include "daemon/worker/arch/sites_ends.h"
#include "daemon/worker/arch/sites_entries.h"
#include "daemon/worker/arch/x86_64/body.h"
#include "daemon/worker/attach/plan.h"
#include "tests/unit/elf_fixture.h"
#include "tests/unit/random.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define TCMALLOC "/usr/lib/x86_64-linux-gnu/libtcmalloc_minimal.so.4"
#define STACK_BYTES (64 * KIB)

static const char *const *libraries = (const char *const[]){LIBC, MUSL, JEMALLOC, TCMALLOC, NULL};
static uint64_t seed;

/* A stopped child that has a file's bytes as its code. */
struct machine {
	struct elf_file *file;
	pid_t pid;
	char *code, *stack;
	size_t code_bytes;
};

static struct machine machine_start(const char *name)
{
	_close_ int fd = open(fixture_path(name), O_RDONLY | O_CLOEXEC);
	struct machine machine = {.file = fixture_open(name), .code_bytes = lseek(fd, 0, SEEK_END)};
	int status;

	machine.code = mmap(NULL, machine.code_bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	machine.stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_true(machine.code != MAP_FAILED && machine.stack != MAP_FAILED);
	machine.pid = fork();
	if (machine.pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		raise(SIGSTOP);
		_exit(1);
	}
	assert_true(machine.pid > 0 && waitpid(machine.pid, &status, 0) == machine.pid && WIFSTOPPED(status));
	return machine;
}

static void machine_stop(struct machine *machine)
{
	kill(machine->pid, SIGKILL);
	waitpid(machine->pid, NULL, 0);
	munmap(machine->code, machine->code_bytes);
	munmap(machine->stack, STACK_BYTES);
	elf_file_freep(&machine->file);
}

static unsigned long long *register_in(struct user_regs_struct *regs, unsigned number)
{
	unsigned long long *all[] = {&regs->rax, &regs->rcx, &regs->rdx, &regs->rbx, &regs->rsp, &regs->rbp,
				     &regs->rsi, &regs->rdi, &regs->r8,  &regs->r9,  &regs->r10, &regs->r11,
				     &regs->r12, &regs->r13, &regs->r14, &regs->r15};

	return all[number];
}

static uint64_t value_in(struct user_regs_struct *regs, struct end_value value)
{
	uint64_t sum = (value.base == CPU_NO_REGISTER ? 0 : *register_in(regs, value.base)) + value.addend;

	return value.is_32bit ? (uint32_t)sum : sum;
}

static bool condition_holds(unsigned condition, uint64_t flags)
{
	bool carry = flags & 0x1, parity = flags & 0x4, zero = flags & 0x40, sign = flags & 0x80, over = flags & 0x800;
	bool even[] = {over, carry, zero, carry || zero, sign, parity, sign != over, zero || sign != over};

	return even[condition / 2] != condition % 2;
}

/* Random registers point nowhere. So an access faults, and then it is skipped, and what it would write is random. */
static void machine_step(const struct machine *machine, const struct insn_detail *detail, struct user_regs_struct *regs)
{
	uint64_t next = regs->rip + detail->insn.length;
	int status;

	assert_int_equal(ptrace(PTRACE_SETREGS, machine->pid, NULL, regs), 0);
	assert_int_equal(ptrace(PTRACE_SINGLESTEP, machine->pid, NULL, NULL), 0);
	assert_true(waitpid(machine->pid, &status, 0) == machine->pid && WIFSTOPPED(status));
	assert_int_equal(ptrace(PTRACE_GETREGS, machine->pid, NULL, regs), 0);
	if (WSTOPSIG(status) == SIGTRAP)
		return;
	assert_true(WSTOPSIG(status) == SIGSEGV || WSTOPSIG(status) == SIGBUS);
	for (unsigned number = 0; number < CPU_NO_REGISTER; number++)
		if (insn_writes_register(detail, ZYDIS_REGISTER_RAX + number))
			*register_in(regs, number) = random_next(&seed);
	regs->rip = next;
}

/* The site's address is an offset in the file. */
static void check_end_with(const struct machine *machine, const struct early_end *end, uint64_t flags)
{
	struct user_regs_struct regs;
	struct insn_detail detail;

	assert_int_equal(ptrace(PTRACE_GETREGS, machine->pid, NULL, &regs), 0);
	for (unsigned number = 0; number < CPU_NO_REGISTER; number++)
		*register_in(&regs, number) = random_next(&seed);
	regs.rsp = (uintptr_t)machine->stack + STACK_BYTES / 4;
	regs.rbp = (uintptr_t)machine->stack + STACK_BYTES / 2;
	regs.rip = (uintptr_t)machine->code + end->site.address;
	regs.orig_rax = -1;
	regs.eflags = flags;
	uint64_t result = value_in(&regs, end->result), stack_pointer = value_in(&regs, end->stack_pointer);

	for (unsigned steps = 0;; steps++) {
		uint64_t offset = regs.rip - (uintptr_t)machine->code;

		assert_true(insn_decode_detail((struct bytes){(uint8_t *)machine->code + offset, INSN_MAX_BYTES},
					       offset, &detail));
		if (detail.insn.flow == FLOW_RETURN)
			break;
		if (detail.insn.has_lock || (steps && detail.insn.flow != FLOW_NEXT))
			fail_msg("%#lx does not lead straight to a ret", end->site.address);
		machine_step(machine, &detail, &regs);
	}
	if (regs.rax != result || regs.rsp != stack_pointer)
		fail_msg("%#lx: rax is %#llx and not %#lx, or rsp is %#llx and not %#lx", end->site.address, regs.rax,
			 result, regs.rsp, stack_pointer);
}

/* With the first and the last of the states of the flags in which it is to fire. */
static void check_end(const struct machine *machine, const struct early_end *end)
{
	uint64_t first = 0, last = 0;

	for (uint64_t flags = 0x202; flags <= 0xac7; flags++)
		if ((flags & ~0x8c5ULL) == 0x202 && (!end->is_conditional || condition_holds(end->condition, flags))) {
			first = first ?: flags;
			last = flags;
		}
	check_end_with(machine, end, first);
	check_end_with(machine, end, last);
}

static uint64_t label(struct elf_file *file, const char *name, size_t number)
{
	_free_ char *text = xasprintf("%s_%zu", name, number);

	return fixture_address(file, text);
}

/* The function has the sites NAME_1 to NAME_`count`, and no others. */
static void check_ends_for(const struct machine *machine, const char *name, size_t count, struct end_request request)
{
	early_end_list ends = {};
	addresses sites = {}, none = {};

	request.entries = request.entries ?: &none;
	request.replaced = request.replaced ?: &none;
	early_ends_find(machine->file, fixture_function(machine->file, name), &request, &ends);
	VEC_FOREACH(end, &ends) {
		if (!addresses_have(&sites, end->site.address))
			vec_push(&sites, end->site.address);
		assert_true(elf_file_code_offset(machine->file, end->site.address, &end->site.address));
		check_end(machine, end);
	}
	if (sites.count != count)
		fail_msg("%s has %zu sites and not %zu", name, sites.count, count);
	for (size_t number = 1; number <= count; number++)
		assert_true(addresses_have(&sites, label(machine->file, name, number)));
	vec_free(&sites);
	vec_free(&ends);
}

static void check_ends(const struct machine *machine, const char *name, size_t count)
{
	check_ends_for(machine, name, count, (struct end_request){.is_frequent = true});
}

ELF_TEST(these_tails_are_proved)
{
	static const char *const names[] = {
		"returns_rax",          "returns_zero", "returns_copy",      "returns_half", "returns_sum",
		"returns_cut_sum",      "leaves",       "restores_by_frame", "pads",         "ends_on_both_sides",
		"jumps_after_epilogue", "ends_in_loop", "follows_fatal_call"};
	_cleanup_(machine_stop) struct machine machine = machine_start("ends.so");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		check_ends(&machine, names[i], 1);
	check_ends(&machine, "shares_ret", 3);
	check_ends(&machine, "has_shortcut", 2);
}

ELF_TEST(these_keep_their_ret)
{
	static const char *const names[] = {"loads_result",
					    "pops_result",
					    "pops_source",
					    "writes_low_byte",
					    "writes_high_byte",
					    "chooses_result",
					    "extends_result",
					    "multiplies",
					    "adds_register",
					    "mixes_registers",
					    "indexes",
					    "takes_address",
					    "adds_after_cut",
					    "adds_too_much",
					    "has_large_frame",
					    "has_odd_frame",
					    "loads_stack",
					    "switches_stack",
					    "aligns_stack",
					    "loses_frame",
					    "exchanges",
					    "locks",
					    "compares_and_swaps",
					    "fences",
					    "pauses",
					    "clears",
					    "calls_kernel",
					    "calls",
					    "is_long",
					    "joins_after_call",
					    "ends_at_first_branch",
					    "ends_at_counter_branch",
					    "jumps_anywhere",
					    "has_hidden_path",
					    "has_many_paths",
					    "helper"};
	_cleanup_(machine_stop) struct machine machine = machine_start("ends.so");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		check_ends(&machine, names[i], 0);
}

ELF_TEST(a_branch_is_left_alone_where_its_probe_would_cost_more_than_it_saves)
{
	const struct end_request allocator = {.is_frequent = true, .allocates = true};
	_cleanup_(machine_stop) struct machine machine = machine_start("ends.so");

	check_ends(&machine, "returns_error", 0);
	check_ends_for(&machine, "returns_error", 1, allocator);
	check_ends_for(&machine, "returns_zero", 0, allocator);
	check_ends_for(&machine, "ends_in_loop", 0, allocator);
}

ELF_TEST(other_probes_are_respected)
{
	_cleanup_(machine_stop) struct machine machine = machine_start("ends.so");
	uint64_t site = label(machine.file, "returns_rax", 1);
	/* It is followed by a ud2. */
	uint64_t ret = fixture_function(machine.file, "returns_rax").end - 3;

	check_ends_for(&machine, "returns_rax", 0,
		       (struct end_request){.is_frequent = true, .entries = &(addresses){.items = &site, .count = 1}});
	check_ends_for(&machine, "returns_rax", 0, (struct end_request){});
	check_ends_for(&machine, "returns_rax", 1,
		       (struct end_request){.replaced = &(addresses){.items = &ret, .count = 1}});
}

static struct entry_sites check_entries(struct elf_file *file, const char *name, size_t count)
{
	struct extent function = fixture_function(file, name);
	struct entry_sites sites = {};
	struct site usual;

	assert_int_equal(site_choose(file, function, 1, &usual), 0);
	if (sites_move_on(file, function, 1, usual, &sites) != (count > 0) || sites.count != count)
		fail_msg("%s has %zu entry sites and not %zu", name, sites.count, count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(sites.at[i].site.address, label(file, name, i + 1));
	return sites;
}

ELF_TEST(an_entry_moves_on_where_each_call_still_passes_once)
{
	static const char *const staying[] = {
		"falls_into_target",   "loops_to_second_site",  "stores_before_second_site", "loses_frame_pointer",
		"callee_is_jumped_to", "callee_is_branched_to", "callee_is_pointed_to",      "helper"};
	_elf_ struct elf_file *file = fixture_open("ends.so");
	struct entry_sites sites;

	assert_true(check_entries(file, "pushes_twice", 1).at[0].after_push);
	sites = check_entries(file, "branches_first", 2);
	assert_true(sites.at[1].site.emulated && !sites.at[0].after_push && !sites.rejoin_count && !sites.callee);
	assert_false(check_entries(file, "branches_to_error", 2).at[1].site.emulated);
	sites = check_entries(file, "rejoins", 2);
	assert_true(sites.rejoin_count == 1 && sites.rejoins[0].site.address == sites.at[0].site.address);
	assert_int_equal(check_entries(file, "callee_is_called", 1).callee,
			 fixture_address(file, "callee_is_called_callee"));
	for (size_t i = 0; i < ARRAY_SIZE(staying); i++)
		check_entries(file, staying[i], 0);
}

static struct plan plan_of(struct elf_file *file, bool return_probes)
{
	const struct mapped_file mapped = {.elf = file, .path = "library"};
	struct plan plan = {};

	plan_calls(&plan, &mapped, ZONE_PTHREAD, return_probes);
	plan_calls(&plan, &mapped, ZONE_HEAP, return_probes);
	return plan;
}

static bool is_early_end(union call_cookie cookie)
{
	return !cookie.type && (cookie.first == POINT_BEFORE_RET || cookie.first == POINT_BRANCH_TO_RET);
}

ELF_TEST(every_early_exit_of_the_libraries_is_what_the_processor_does)
{
	for (const char *const *library = libraries; *library; library++) {
		_cleanup_(machine_stop) struct machine machine = machine_start(*library);
		_cleanup_(plan_free) struct plan plan = plan_of(machine.file, false);
		size_t count = 0;

		VEC_FOREACH(probe, &plan.probes[PROGRAM_CALL_SITE]) {
			union call_cookie cookie = {probe->cookie};
			struct early_end end = {
				.site.address = probe->offset,
				.is_conditional = cookie.first == POINT_BRANCH_TO_RET,
				.condition = cookie.second,
				.result = {.base = cookie.end.base,
					   .addend = cookie.end.addend,
					   .is_32bit = cookie.end.is_32bit},
				.stack_pointer = {.base = cookie.end.slot_by_fp ? CPU_RBP : CPU_RSP,
						  .addend = cookie.end.slot_words * 8L},
			};

			if (is_early_end(cookie))
				check_end(&machine, &end);
			count += is_early_end(cookie);
		}
		print_message("%s: %zu of %zu probes\n", *library, count, plan_probe_count(&plan));
		assert_in_range(count, 1, PLAN_MAX_SEPARATE_PROBES / 2);
	}
}

/* The kernel would replace return addresses in a process whose capture has not asked for that. */
ELF_TEST(no_new_site_is_that_of_a_return_probe)
{
	for (const char *const *library = libraries; *library; library++) {
		_elf_ struct elf_file *file = fixture_open(*library);
		_cleanup_(plan_free) struct plan without = plan_of(file, false), with = plan_of(file, true);

		VEC_FOREACH(probe, &without.probes[PROGRAM_CALL_SITE]) {
			union call_cookie cookie = {probe->cookie};

			VEC_FOREACH(other, &with.probes[PROGRAM_CALL_RETURN])
				if (is_early_end(cookie) || cookie.in_callee || cookie.pushed)
					assert_int_not_equal(probe->offset, other->offset);
		}
	}
}

static void check_is_emulated(const char *library, enum event_type type)
{
	_elf_ struct elf_file *file = fixture_open(library);
	_cleanup_(plan_free) struct plan without = plan_of(file, false), with = plan_of(file, true);

	VEC_FOREACH(probe, &without.probes[PROGRAM_CALL_SITE]) {
		union call_cookie cookie = {probe->cookie};

		if (cookie.type != type)
			continue;
		assert_true(!cookie.stepped && cookie.ends_early);
		VEC_FOREACH(other, &with.probes[PROGRAM_CALL_RETURN])
			assert_int_not_equal(probe->offset, other->offset);
		return;
	}
	fail_msg("%s has no function of type %d", library, type);
}

ELF_TEST(the_most_frequent_calls_need_no_single_step)
{
	static const enum event_type types[] = {EV_BEFORE_PTHREAD_MUTEX_LOCK,
						EV_BEFORE_PTHREAD_MUTEX_UNLOCK,
						EV_BEFORE_PTHREAD_MUTEX_TRYLOCK,
						EV_BEFORE_PTHREAD_RWLOCK_RDLOCK,
						EV_BEFORE_PTHREAD_RWLOCK_WRLOCK,
						EV_BEFORE_PTHREAD_RWLOCK_UNLOCK,
						EV_BEFORE_MALLOC,
						EV_BEFORE_CALLOC,
						EV_BEFORE_REALLOC};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		check_is_emulated(LIBC, types[i]);
	check_is_emulated(JEMALLOC, EV_BEFORE_MALLOC);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(these_tails_are_proved),
		cmocka_unit_test(these_keep_their_ret),
		cmocka_unit_test(a_branch_is_left_alone_where_its_probe_would_cost_more_than_it_saves),
		cmocka_unit_test(other_probes_are_respected),
		cmocka_unit_test(an_entry_moves_on_where_each_call_still_passes_once),
		cmocka_unit_test(the_most_frequent_calls_need_no_single_step),
	};
	const struct CMUnitTest of_libraries[] = {
		cmocka_unit_test(every_early_exit_of_the_libraries_is_what_the_processor_does),
		cmocka_unit_test(no_new_site_is_that_of_a_return_probe),
	};

	if (argc > 1)
		libraries = (const char *const *)argv + 1;
	return cmocka_run_group_tests(of_libraries, NULL, NULL) ||
	       (argc == 1 && cmocka_run_group_tests(tests, NULL, NULL));
}
