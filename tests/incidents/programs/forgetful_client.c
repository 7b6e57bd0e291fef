/* forgetful_client ADDRESS PAUSE_MS REQUEST END: like client, but each request has a new connection, which stays open.
 */
#include "tests/incidents/programs/program.h"

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: forgetful_client ADDRESS PAUSE_MS REQUEST END");
	say("ready");
	for (;; sleep_ms(workload_number(argc, argv, 2, 0))) {
		int fd = connect_to(parse_address(argv[1]));

		send_text(fd, argv[3]);
		read_through(fd, argv[4]);
	}
}
