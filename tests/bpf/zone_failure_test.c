/* A BPF program that the kernel refuses costs its own zone and nothing else. Each test runs a copy of tracerd in whose
 * embedded BPF object one instruction has been spoilt, so the refusal is the real verifier's. */
#include <elf.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/events.h"
#include "tests/harness/live.h"

#define SPOILT_TRACECTL "spoilt/tracectl"
#define COMPLAINT "frame pointer is read only"
#define ALL_ZONES                                                                                                   \
	"--zones", "sched,lockwait,syscall,pthread,heap,vm,fault,irq,profile,function,memory,user,counters,growth", \
		"--function", "add_to_tally", "--memory", "add_to_tally"

enum spot {
	FIRST_MOVE, /* which every run passes */
	LAST_STORE,
};

static Elf64_Ehdr *embedded_object(char *program, size_t size)
{
	for (char *at = program + 1; (at = memmem(at, program + size - at, ELFMAG, SELFMAG)); at++) {
		Elf64_Ehdr header;

		memcpy(&header, at, sizeof(header));
		if (header.e_machine == EM_BPF)
			return (Elf64_Ehdr *)at;
	}
	live_fail("tracerd holds no BPF object");
}

static struct bpf_insn *find_function(Elf64_Ehdr *object, const char *name, size_t *count)
{
	char *base = (char *)object;
	Elf64_Shdr *sections = (Elf64_Shdr *)(base + object->e_shoff);

	for (Elf64_Shdr *table = sections; table < sections + object->e_shnum; table++) {
		Elf64_Sym *symbols = (Elf64_Sym *)(base + table->sh_offset);

		for (size_t i = 0; table->sh_type == SHT_SYMTAB && i < table->sh_size / sizeof(*symbols); i++) {
			if (!streq(base + sections[table->sh_link].sh_offset + symbols[i].st_name, name))
				continue;
			*count = symbols[i].st_size / sizeof(struct bpf_insn);
			return (struct bpf_insn *)(base + sections[symbols[i].st_shndx].sh_offset +
						   symbols[i].st_value);
		}
	}
	live_fail("the BPF object has no function %s", name);
}

static void spoil_function(Elf64_Ehdr *object, const char *name, enum spot spot)
{
	size_t count;
	struct bpf_insn *code = find_function(object, name, &count), *chosen = NULL;

	for (struct bpf_insn *insn = code; insn < code + count; insn++) {
		bool is_move = (BPF_CLASS(insn->code) == BPF_ALU64 || BPF_CLASS(insn->code) == BPF_ALU) &&
			       BPF_OP(insn->code) == BPF_MOV;

		if (spot == FIRST_MOVE ? is_move && !chosen : BPF_CLASS(insn->code) == BPF_STX)
			chosen = insn;
	}
	check(chosen, "%s has no instruction to spoil", name);
	if (spot == FIRST_MOVE)
		chosen->dst_reg = BPF_REG_10;
	else
		*chosen = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_10};
}

/* Leaves both programs in ./spoilt. */
static void spoil(const char *const *functions, enum spot spot)
{
	struct stat status = {};

	require_bpf();
	shell_ok("rm -rf spoilt capture && mkdir spoilt && cp '%s' '%s' spoilt", TRACECTL, TRACERD);
	_close_ int fd = open("spoilt/tracerd", O_RDWR | O_CLOEXEC);
	check(fd >= 0 && fstat(fd, &status) == 0, "cannot open the copy: %m");
	char *program = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check(program != MAP_FAILED, "cannot map the copy: %m");
	for (; *functions; functions++)
		spoil_function(embedded_object(program, status.st_size), *functions, spot);
	munmap(program, status.st_size);
}

static struct process *record_with(const char *const *settings)
{
	return run(argv_join(argv_join(ARGV(SPOILT_TRACECTL, "record", "-o", "capture"), settings),
			     ARGV("--", WORKLOAD("every_zone"))));
}

static const struct trace_summary *record_all(const char *const *more_settings)
{
	struct process *record = record_with(argv_join(ARGV(ALL_ZONES), more_settings));

	check(record->status == 0, "record ended with %d:\n%s", record->status, record->err);
	return summary_of("capture");
}

static uint64_t events_in(const struct trace_summary *summary, enum zone zone)
{
	uint64_t events = 0;

	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		events += event->zone == zone ? summary->counts[event->type] : 0;
	return events;
}

static void assert_all_record_but(const struct trace_summary *summary, uint32_t failed_zones)
{
	assert_true(summary->complete);
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		bool has_failed = failed_zones & ZONE_BIT(zone);

		check(summary->zones[zone] == (has_failed ? ZONE_UNAVAILABLE : ZONE_ON), "zone %s is %s:\n%s",
		      zone_name(zone), arg_value_name(ARG_ZONE_STATE, summary->zones[zone]), warnings_of(summary));
		/* What is left of the process zone goes on. */
		check((events_in(summary, zone) == 0) == (has_failed && zone != ZONE_PROCESS), "zone %s has %lu events",
		      zone_name(zone), events_in(summary, zone));
	}
}

static void assert_failure_costs(const char *const *programs, uint32_t zones)
{
	spoil(programs, FIRST_MOVE);
	const struct trace_summary *summary = record_all(NULL);

	assert_all_record_but(summary, zones);
	assert_contains(warnings_of(summary), "the kernel's verifier refused the BPF program");
	assert_contains(warnings_of(summary), "(" COMPLAINT "), which is a bug in tracerd");
	assert_lacks(warnings_of(summary), "Permission denied");
}

#define BOTH(name) #name "_multi", #name "_perf"
#define FAILURE_TEST(name, zones, ...)                          \
	static void name##_fails_alone(void **state)            \
	{                                                       \
		assert_failure_costs(ARGV(__VA_ARGS__), zones); \
	}

FAILURE_TEST(sched, ZONE_BIT(ZONE_SCHED), "sched_migrate")
FAILURE_TEST(lockwait, ZONE_BIT(ZONE_LOCKWAIT), "snapshot_task")
FAILURE_TEST(scheduler, ZONE_BIT(ZONE_SCHED) | ZONE_BIT(ZONE_LOCKWAIT), "sched_switch")
FAILURE_TEST(syscall, ZONE_BIT(ZONE_SYSCALL), "syscall_exit")
FAILURE_TEST(calls, ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP), BOTH(call_site))
FAILURE_TEST(vm, ZONE_BIT(ZONE_VM), "vm_changed")
FAILURE_TEST(fault, ZONE_BIT(ZONE_FAULT), "fault_user")
FAILURE_TEST(irq, ZONE_BIT(ZONE_IRQ), "irq_soft_entry")
FAILURE_TEST(profile, ZONE_BIT(ZONE_PROFILE), "profile_sample")
FAILURE_TEST(function, ZONE_BIT(ZONE_FUNCTION), BOTH(function_site))
FAILURE_TEST(memory, ZONE_BIT(ZONE_MEMORY), BOTH(memory_site))
FAILURE_TEST(user, ZONE_BIT(ZONE_USER), BOTH(user_site))
FAILURE_TEST(counters, ZONE_BIT(ZONE_COUNTERS), "count_task")
FAILURE_TEST(growth, ZONE_BIT(ZONE_GROWTH), "growth_resident")
FAILURE_TEST(uprobes, ZONES_UPROBE, BOTH(idle_site))

static void process_fails_alone(void **state)
{
	const char *const *hooks = ARGV("process_birth", "process_exec", "process_exit");

	for (; *hooks; hooks++)
		assert_failure_costs(ARGV(*hooks), ZONE_BIT(ZONE_PROCESS));
}

static void lesser_hooks_of_the_process_zone_say_what_is_missing(void **state)
{
	spoil(ARGV("process_rename", "process_signal", "images_by_lock", "images_by_tree"), FIRST_MOVE);
	const struct trace_summary *summary = record_all(NULL);

	assert_all_record_but(summary, 0);
	assert_contains(warnings_of(summary), "threads keep their first names");
	assert_contains(warnings_of(summary), "signals are not recorded");
	assert_contains(warnings_of(summary), "libraries are noticed up to 0.2 s late");
	assert_contains(tracectl_ok("dump", "capture", "--type", "IMAGE_LOAD")->out, "/libc.so");
}

static void command_is_adopted_without_the_exec_hook(void **state)
{
	spoil(ARGV("process_exec"), FIRST_MOVE);
	assert_int_equal(record_with(ARGV("--zones", "heap"))->status, 0);
	assert_int_equal(count_with_arg("capture", BEFORE_MALLOC, size, 4321), 1);
}

static void stacks_fail_without_their_zones(void **state)
{
	spoil(ARGV("step_current", "step_other"), LAST_STORE);
	const struct trace_summary *summary = record_all(NULL);

	assert_all_record_but(summary, 0);
	assert_contains(warnings_of(summary), "in the heap zone, stacks have one frame: the kernel's verifier refused");
	assert_true(summary->stacks > 0);
	assert_int_equal(summary->incomplete_stacks, summary->stacks);
}

/* The first capture has every walker from its start. The second holds its command, and adds Python's when it is needed.
 */
static void a_runtime_fails_alone(void **state)
{
	spoil(ARGV("python_step_current"), LAST_STORE);
	run_ok(ARGV(SPOILT_TRACECTL, "record", "-o", "capture", "--zones", "sched", "--", "sleep", "0.1"));
	const struct trace_summary *summary = summary_of("capture");

	assert_contains(warnings_of(summary), "in the sched zone, stacks of Python programs have only native frames");
	assert_lacks(warnings_of(summary), "Java");
	assert_true(summary->incomplete_stacks < summary->stacks);

	require_program("/usr/bin/python3");
	run_ok(ARGV(SPOILT_TRACECTL, "record", "-o", "late", "--zones", "sched,pthread", "--", "/usr/bin/python3", "-c",
		    "import time; time.sleep(0.1)"));
	summary = summary_of("late");
	assert_contains(warnings_of(summary), "stacks of Python programs may have only native frames: the kernel's");
	assert_true(summary->incomplete_stacks < summary->stacks);
}

static void reasons_fail_without_their_zone(void **state)
{
	spoil(ARGV("describe_wait"), LAST_STORE);
	const struct trace_summary *summary = record_all(NULL);

	assert_all_record_but(summary, 0);
	assert_contains(warnings_of(summary), "in the sched zone, waits do not say what they are for");
	assert_true(summary->counts[EV_SWITCH_OUT] > 0);
	assert_true(summary->incomplete_stacks < summary->stacks);
}

static bool has_return_probes(const char *tracectl)
{
	shell_ok("rm -rf capture");
	return truth(run_ok(ARGV(tracectl, "record", "-o", "capture", "--zones", "pthread", "--return-probes", "on",
				 "--", WORKLOAD("return_address"))),
		     "replaced");
}

static void return_probes_are_off_without_their_guard(void **state)
{
	spoil(ARGV("check_signal_stack"), LAST_STORE);
	const struct trace_summary *summary = record_all(ARGV("--return-probes", "on"));

	assert_all_record_but(summary, 0);
	assert_contains(warnings_of(summary), "return probes are off, because their guard is missing");
	assert_false(has_return_probes(SPOILT_TRACECTL));
	assert_int_equal(has_return_probes(TRACECTL), kernel_has("return probes under seccomp"));
}

static void no_limit_is_promised_without_calibration(void **state)
{
	spoil(ARGV("calibrate"), FIRST_MOVE);
	assert_refused(record_with(ARGV("--max-overhead", "5%")), 125, "no overhead limit can be kept");
	assert_all_record_but(record_all(NULL), 0);
	assert_contains(warnings_of(summary_of("capture")), "the cost that a capture shows is too low");
}

static void nothing_is_recorded_if_the_only_zone_fails(void **state)
{
	spoil(ARGV("syscall_enter"), FIRST_MOVE);
	assert_refused(record_with(ARGV("--zones", "syscall")), 125, "`tracectl doctor --verbose`");
	assert_int_equal(access("capture", F_OK), -1);
}

static void doctor_names_the_zone_and_the_bug(void **state)
{
	spoil(ARGV("vm_changed"), FIRST_MOVE);
	const char *brief = run_ok(ARGV(SPOILT_TRACECTL, "doctor"))->out;
	const char *verbose = run_ok(ARGV(SPOILT_TRACECTL, "doctor", "--verbose"))->out;

	assert_contains(brief,
			"limited  zone vm: unavailable: the kernel's verifier refused the BPF program vm_changed");
	assert_contains(brief, "ok       zone syscall\n");
	assert_contains(brief, "add --verbose");
	assert_lacks(brief, "tracectl doctor");
	assert_contains(verbose, "libbpf v");
	assert_contains(verbose, "BEGIN PROG LOAD LOG");
	assert_lacks(verbose, "--verbose");
}

static void doctor_fails_if_nothing_can_be_adopted(void **state)
{
	spoil(ARGV("adopt_task"), FIRST_MOVE);
	struct process *doctor = run(ARGV(SPOILT_TRACECTL, "doctor", "--verbose"));

	assert_int_equal(doctor->status, 1);
	assert_contains(doctor->out, "adopt_task (" COMPLAINT "), which is a bug in tracerd");
	assert_contains(doctor->out, "BEGIN PROG LOAD LOG");
	assert_lacks(doctor->out, "tracectl doctor");
}

LIVE_MAIN(LIVE_TEST(process_fails_alone), LIVE_TEST(sched_fails_alone), LIVE_TEST(lockwait_fails_alone),
	  LIVE_TEST(scheduler_fails_alone), LIVE_TEST(syscall_fails_alone), LIVE_TEST(calls_fails_alone),
	  LIVE_TEST(vm_fails_alone), LIVE_TEST(fault_fails_alone), LIVE_TEST(irq_fails_alone),
	  LIVE_TEST(profile_fails_alone), LIVE_TEST(function_fails_alone), LIVE_TEST(memory_fails_alone),
	  LIVE_TEST(user_fails_alone), LIVE_TEST(counters_fails_alone), LIVE_TEST(growth_fails_alone),
	  LIVE_TEST(uprobes_fails_alone), LIVE_TEST(lesser_hooks_of_the_process_zone_say_what_is_missing),
	  LIVE_TEST(command_is_adopted_without_the_exec_hook), LIVE_TEST(stacks_fail_without_their_zones),
	  LIVE_TEST(a_runtime_fails_alone), LIVE_TEST(reasons_fail_without_their_zone),
	  LIVE_TEST(return_probes_are_off_without_their_guard), LIVE_TEST(no_limit_is_promised_without_calibration),
	  LIVE_TEST(nothing_is_recorded_if_the_only_zone_fails), LIVE_TEST(doctor_names_the_zone_and_the_bug),
	  LIVE_TEST(doctor_fails_if_nothing_can_be_adopted))
