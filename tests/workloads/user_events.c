/* Makes each call of tracerd.h, and has a USDT probe of another provider behind a semaphore. Also compiled as C++. */
#include <string.h>
#include <sys/mman.h>

#define _SDT_HAS_SEMAPHORES 1 /* NOLINT(bugprone-reserved-identifier) */
#include <sys/sdt.h>

#include "include/tracerd.h"
#include "tests/workloads/workload.h"

__attribute__((section(".probes"))) volatile unsigned short shop_sale_semaphore;
static int stock[4] = {10, 20, 30, 40};
static const char cold[4096] __attribute__((aligned(4096))) = "on a cold page";

NOINLINE static void sell(int item, signed char change)
{
	if (shop_sale_semaphore)
		STAP_PROBE4(shop, sale, item, change, stock[item], 77);
}

NOINLINE static void annotate(void)
{
	static double many[100];
	int16_t few[] = {1, -2, 3};
	char long_text[400] = "";

	tracerd_begin("request");
	tracerd_counter("queue", -5);
	tracerd_value(468, 0xfedcba9876543210);
	tracerd_data(7, 9, TRACERD_INT16, few, 3);
	tracerd_data(8, 0, TRACERD_DOUBLE, many, 100);
	tracerd_printf("%d%% \033[done", 100);
	memset(long_text, 'x', sizeof(long_text) - 1);
	tracerd_message(long_text);
	madvise((void *)cold, sizeof(cold), MADV_DONTNEED);
	tracerd_mark(cold);
	tracerd_mark(NULL);
	tracerd_end("request");
}

int main(void)
{
	say("before=%d", tracerd_enabled() + shop_sale_semaphore);
	workload_ready();
	stock[2]++;
	say("during=%d", tracerd_enabled());
	annotate();
	sell(2, -3);
	workload_pause("annotated");
	say("after=%d", tracerd_enabled() + shop_sale_semaphore);
	return 0;
}
