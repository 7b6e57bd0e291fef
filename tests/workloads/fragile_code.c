/* fragile_code MODE: code that a uprobe in the wrong place would break. It is in assembly, so that every compiler
 * gives the same instructions. Each mode prints how many of its results were wrong. */
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/workloads/marked.h"

#define BEGIN(name) ".pushsection .text\n.p2align 6\n.type " #name ", @function\n" #name ": .cfi_startproc\n"
#define END(name) ".cfi_endproc\n.size " #name ", . - " #name "\n.popsection\n"

long cell;

/* Fills the top of its red zone with `seed`, and returns four times that. Where the probe after a store would go,
 * there is each kind of padding that some kernel turns into a call. */
long keep_in_red_zone(long seed, long *place);
__asm__(BEGIN(keep_in_red_zone) /* */
	".irp offset, 8, 16, 24, 32\n mov %rdi, -\\offset(%rsp)\n .endr\n"
	"mov %rdi, (%rsi)\n .byte 0x0f, 0x1f, 0x44, 0, 0\n"                      /* the 5-byte nop */
	"mov %rdi, (%rsi)\n .byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0\n" /* the 10-byte nop */
	"mov %rdi, (%rsi)\n .byte 0x48, 0x8d, 0x74, 0x26, 0\n"                   /* lea 0(%rsi),%rsi */
	"mov %rdi, (%rsi)\n .byte 0xe9, 0, 0, 0, 0\n"                            /* jmp to the next instruction */
	"xor %eax, %eax\n"
	".irp offset, 8, 16, 24, 32\n add -\\offset(%rsp), %rax\n .endr\n"
	"ret\n" END(keep_in_red_zone));

static void red_zone(void)
{
	int wrong = 0;

	workload_ready();
	for (long seed = 1; seed <= MARKED_ROUNDS; seed++)
		wrong += keep_in_red_zone(seed, &cell) != 4 * seed;
	say("wrong=%d", wrong);
}

/* The x87 remembers the address of its last instruction. Returns how far the low half of that is from the truth. */
int x87_address_error(long *place);
__asm__(BEGIN(x87_address_error) /* */
	"lea 1f(%rip), %rdx\n"
	"1: fildq (%rdi)\n"
	"fnstenv -32(%rsp)\n fldenv -32(%rsp)\n fstp %st(0)\n"
	"mov -20(%rsp), %eax\n sub %edx, %eax\n"
	"ret\n" END(x87_address_error));

static void x87(void)
{
	int wrong = 0;

	workload_ready();
	for (int i = 0; i < MARKED_ROUNDS; i++)
		wrong += x87_address_error(&cell) != 0;
	say("wrong=%d", wrong);
}

/* The division is relative to rip, so the kernel steps it with rsi borrowed for the address. */
long divide_by_cell(long dividend, long kept);
extern char division[], after_division[];
__asm__(BEGIN(divide_by_cell) /* */
	"mov %rdi, %rax\n cqto\n"
	"division: idivq cell(%rip)\n"
	"after_division: mov %rsi, %rax\n"
	"ret\n" END(divide_by_cell));
static volatile int faults_as_expected;

static void skip_division(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	faults_as_expected += number == SIGFPE && info->si_addr == division && registers[REG_RIP] == (greg_t)division &&
			      !(registers[REG_EFL] & 0x100); /* the trap flag */
	registers[REG_RIP] = (greg_t)after_division;
}

/* Runtimes turn a fault into an exception by its address, and go on with the registers that it left. */
static void fault(void)
{
	int wrong = 0;

	sigaction(SIGFPE, &(struct sigaction){.sa_sigaction = skip_division, .sa_flags = SA_SIGINFO}, NULL);
	workload_ready();
	for (long i = 1; i <= MARKED_ROUNDS; i++)
		wrong += divide_by_cell(1, i) != i;
	say("wrong=%d", wrong + MARKED_ROUNDS - faults_as_expected);
}

/* Returns 1 until it is patched. The push is where its entry probe would go. */
int hooked(void);
__asm__(BEGIN(hooked) "xor %eax, %eax\n push %rbx\n inc %eax\n pop %rbx\n ret\n" END(hooked));

static int hook(void)
{
	return 2;
}

/* As a hooking library does: a jump over the first five bytes. */
static void patch(void)
{
	int32_t distance = (uintptr_t)hook - ((uintptr_t)hooked + 5);
	unsigned char *code = (unsigned char *)hooked, *page = code - (uintptr_t)code % 4096;

	if (mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
		abort();
	code[0] = 0xe9;
	memcpy(code + 1, &distance, sizeof(distance));
	mprotect(page, 4096, PROT_READ | PROT_EXEC);
}

static bool breakpoint_is_in_hooked(void)
{
	return memchr((const void *)hooked, 0xcc, 7);
}

/* Returns how many calls went wrong. */
static int call_until_input(int expected)
{
	struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
	int wrong = 0;
	char byte;

	while (poll(&input, 1, 0) == 0)
		for (int i = 0; i < 1000; i++)
			wrong += hooked() != expected;
	return wrong + (read(STDIN_FILENO, &byte, 1) < 0);
}

/* It waits for the end of a burst, so as not to patch while the next one's probes go in. */
static void patched_later(void)
{
	say("ready");
	int wrong = call_until_input(1);

	while (!breakpoint_is_in_hooked())
		wrong += hooked() != 1;
	while (breakpoint_is_in_hooked())
		wrong += hooked() != 1;
	patch();
	say("wrong=%d", wrong + call_until_input(2));
}

static void patched(void)
{
	int wrong = 0;

	patch();
	workload_ready();
	for (int i = 0; i < MARKED_ROUNDS; i++)
		wrong += hooked() != 2;
	marked_calls(MARKED_ROUNDS);
	say("wrong=%d", wrong);
}

int main(int argc, char **argv)
{
	say("cell=%p", (void *)&cell);
	return run_mode((const struct mode[]){{"red-zone", red_zone},
					      {"x87", x87},
					      {"fault", fault},
					      {"patched", patched},
					      {"patched-later", patched_later},
					      {0}},
			argc, argv);
}
