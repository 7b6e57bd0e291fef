/* Connects to itself over loopback and to a Unix socket that is not there, and allocates once in a known place. */
#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/workloads/workload.h"

static NOINLINE void keep_a_block(void)
{
	KEEP(malloc(4321));
	say("line=%d", __LINE__ - 1);
	KEEP(0);
}

int main(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	struct sockaddr_un absent = {AF_UNIX, "absent.sock"};
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (bind(listener, &address, size) < 0 || listen(listener, 1) < 0 ||
	    getsockname(listener, &address, &size) < 0 || connect(socket(AF_INET, SOCK_STREAM, 0), &address, size) < 0)
		return 1;
	say("port=%d", ntohs(address.sin_port));
	keep_a_block();
	return connect(socket(AF_UNIX, SOCK_STREAM, 0), &absent, sizeof(absent)) == 0;
}
