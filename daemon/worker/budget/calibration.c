#include "daemon/worker/budget/calibration.h"

#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/worker/arch/calibration_code.h"
#include "daemon/worker/attach/links.h"
#include "daemon/worker/load/sampler.h"

#define ROUNDS 7
#define CALLS 16
/* A coarse clock may show no time at all. Every cost is bounded by a multiple of this one, and would then be 0. */
#define LEAST_RECORD_NS 20
#define TICKS 32
/* The thread may be moved to another CPU meanwhile. */
#define TICK_TRIES 3
#define TICK_PERIOD_NS (200 * NS_PER_US)
/* Long enough for a slow machine to switch tasks. */
#define SLEEP_NS (300 * NS_PER_US)
#define SHORTEST_INTERRUPT_NS 200

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* One round may be preempted, and the first is cold. */
static uint64_t median(uint64_t times[ROUNDS])
{
	qsort(times, ROUNDS, sizeof(*times), compare_times);
	return times[ROUNDS / 2];
}

static uint64_t time_on(clockid_t clock, void (*work)(const void *), const void *context)
{
	uint64_t times[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start = clock_ns(clock);

		work(context);
		times[round] = clock_ns(clock) - start;
	}
	return median(times);
}

static uint64_t time_of(void (*work)(const void *), const void *context)
{
	return time_on(CLOCK_MONOTONIC, work, context);
}

static void sleep_for(const void *time)
{
	nanosleep(time, NULL);
}

uint64_t calibration_sleep_ns(void)
{
	return time_on(CLOCK_THREAD_CPUTIME_ID, sleep_for, &(struct timespec){.tv_nsec = SLEEP_NS});
}

static void call_often(const void *function)
{
	for (int i = 0; i < CALLS; i++)
		((void (*)(void))function)();
}

static uint32_t call_ns(void (*function)(void))
{
	return time_of(call_often, function) / CALLS;
}

static void empty_syscall(void)
{
	syscall(SYS_getppid);
}

uint32_t calibration_syscall_ns(void)
{
	return call_ns(empty_syscall);
}

static uint32_t excess(uint64_t ns, uint64_t base_ns)
{
	return ns > base_ns ? ns - base_ns : 0;
}

/* The time that the thread loses to interrupts while it runs for the window. A gap of a whole period is a preemption.
 */
static uint64_t interrupted_ns(void)
{
	uint64_t lost_ns = 0, shortest_ns = TICK_PERIOD_NS, last = clock_ns(CLOCK_MONOTONIC);

	for (uint64_t ran_ns = 0; ran_ns < TICKS * TICK_PERIOD_NS;) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC), gap_ns = now - TAKE(last, now);

		shortest_ns = MIN(shortest_ns, gap_ns);
		ran_ns += MIN(gap_ns, TICK_PERIOD_NS);
		if (gap_ns > 4 * shortest_ns + SHORTEST_INTERRUPT_NS && gap_ns < TICK_PERIOD_NS)
			lost_ns += gap_ns;
	}
	return lost_ns;
}

/* The clock is the CPU's. One of the thread's own would add to every switch on the machine for a second afterwards. */
uint32_t calibration_tick_ns(void)
{
	uint64_t bare_ns = interrupted_ns(), ticked_ns = 0;

	for (int cpu = -1, tries = 0; cpu != sched_getcpu() && tries < TICK_TRIES; tries++) {
		cpu = sched_getcpu();
		_close_ int clock = sampler_open_clock(cpu, NS_PER_SEC / TICK_PERIOD_NS);

		ticked_ns = clock < 0 ? 0 : interrupted_ns();
	}
	return excess(ticked_ns, bare_ns) / TICKS;
}

void calibration_record_costs(struct kernel *kernel)
{
	volatile struct costs *costs = &kernel_control(kernel)->costs;
	uint64_t times[ROUNDS];

	for (int round = 0; round < ROUNDS; round++)
		times[round] = kernel_time_records(kernel);
	/* By profile, finding the thread and filling a record take about as long as sending it. */
	costs->record_ns = MAX(2 * median(times) / CALIBRATION_ROUNDS, LEAST_RECORD_NS);
}

/* Turns an address in this program, which comes first, into an offset in its file. */
static int to_file_offset(struct dl_phdr_info *info, size_t size __attribute__((unused)), void *context)
{
	uint64_t *address = context;

	*address -= info->dlpi_addr;
	for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		if (segment->p_type == PT_LOAD && *address - segment->p_vaddr < segment->p_filesz) {
			*address += segment->p_offset - segment->p_vaddr;
			break;
		}
	}
	return 1;
}

static struct uprobe probe_on(void (*function)(void))
{
	struct uprobe probe = {.offset = (uintptr_t)function, .cookie = COOKIE_NO_PID << COOKIE_PID_SHIFT};

	dl_iterate_phdr(to_file_offset, &probe.offset);
	return probe;
}

static int attach(struct kernel *kernel, bool multi, enum uprobe_program program, pid_t pid, link_list *links)
{
	struct uprobe entries[] = {probe_on(calibration_emulated), probe_on(calibration_stepped)},
		      exit = probe_on(calibration_returning);
	bool is_return = uprobe_program_is_return(program);
	_close_ int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	if (self < 0)
		return -errno;
	return links_attach(
		&(struct uprobe_request){
			.program_fd = kernel_uprobe_fd(kernel, program, multi),
			.multi = multi,
			.is_return = is_return,
			.file_fd = self,
			.pid = pid,
			.probes = is_return ? &exit : entries,
			.count = is_return ? 1 : ARRAY_SIZE(entries),
		},
		links);
}

int calibration_trap_costs(struct kernel *kernel, bool multi, link_list *links)
{
	volatile struct costs *costs = &kernel_control(kernel)->costs;
	int r = attach(kernel, multi, PROGRAM_IDLE_SITE, getpid(), links);

	if (r < 0)
		return r;
	/* The program does nothing. A real one has done half of a record's work before it begins to time itself. */
	costs->trap_ns = call_ns(calibration_emulated) + costs->record_ns / 2;
	costs->step_ns = call_ns(calibration_stepped) + costs->record_ns / 2;
	log_debug("a record costs %u ns, a trap %u and a step %u", costs->record_ns, costs->trap_ns, costs->step_ns);
	return 0;
}

int calibration_return_cost(struct kernel *kernel, link_list *links)
{
	volatile struct costs *costs = &kernel_control(kernel)->costs;
	int r = attach(kernel, kernel_has_multi(kernel), PROGRAM_CALL_RETURN, getpid(), links);

	if (r == 0)
		costs->return_ns = excess(call_ns(calibration_returning) + costs->record_ns, costs->trap_ns);
	return r;
}

/* Waits for its probe, allows itself nothing but to exit, and returns through the kernel's trampoline. */
_Noreturn static void be_filtered(int go_fd)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	char go;

	if (read(go_fd, &go, 1) == 1 && prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_SIZE(filter), filter}) == 0)
		calibration_returning();
	_exit(0);
}

int calibration_return_under_seccomp(struct kernel *kernel, link_list *links)
{
	int go[2], status = 0;

	if (pipe2(go, O_CLOEXEC) < 0)
		return -errno;
	pid_t child = fork();

	if (child == 0) {
		close(go[1]);
		be_filtered(go[0]);
	}
	int r = child < 0 ? -errno : attach(kernel, kernel_has_multi(kernel), PROGRAM_CALL_RETURN, child, links);

	if (r == 0)
		r = write_all(go[1], "", 1);
	close(go[0]);
	close(go[1]);
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	return r == 0 && status != 0 ? -ECANCELED : r;
}
