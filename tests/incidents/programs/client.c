/* client ADDRESS CONNECTIONS PAUSE_MS REQUEST END: on each connection, sends the request, reads a reply that ends with
 * END, and pauses, over and over. */
#include "tests/incidents/programs/program.h"

static const char *request, *reply_end;
static long pause_ms;

static void *keep_asking(void *connection)
{
	int fd = (intptr_t)connection;

	for (;;) {
		send_text(fd, request);
		read_through(fd, reply_end);
		if (pause_ms > 0)
			sleep_ms(pause_ms);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 6)
		errx(2, "usage: client ADDRESS CONNECTIONS PAUSE_MS REQUEST END");
	pause_ms = workload_number(argc, argv, 3, 0);
	request = argv[4];
	reply_end = argv[5];
	for (long i = 0; i < workload_number(argc, argv, 2, 1); i++)
		start_thread_named("client", keep_asking, (void *)(intptr_t)connect_to(parse_address(argv[1])));
	say("ready");
	pause();
	return 0;
}
