/* transfers [32]: sends and receives datagrams through every form of call. */
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/workloads/workload.h"

#define NR32_WRITEV 146

static void expect(long result, long wanted)
{
	if (result != wanted)
		abort();
}

/* The 32-bit ABI, whose iovec has half the size. */
static void write_vector_32(int fd)
{
	struct low {
		uint32_t vector[4];
		char text[16];
	} *low = mmap(NULL, sizeof(*low), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	uint32_t text = (uintptr_t)low->text;
	long result = NR32_WRITEV;

	*low = (struct low){{text + 7, 3, text, 6}, "narrow to "};
	__asm__ volatile("int $0x80" : "+a"(result) : "b"(fd), "c"(low), "d"(2) : "memory", "r8", "r9", "r10", "r11");
	expect(result, 9);
}

int main(int argc, char **argv)
{
	char first[4], second[600], large[500];
	struct iovec out[] = {{"one ", 4}, {NULL, 0}, {"two", 3}, {" three", 6}};
	struct iovec in[] = {{first, sizeof(first)}, {second, sizeof(second)}};
	struct iovec halves[] = {{large, 200}, {large + 200, 300}};
	struct mmsghdr sent[] = {{{.msg_iov = out + 2, .msg_iovlen = 2}, 0}, {{.msg_iov = out, .msg_iovlen = 1}, 0}};
	struct mmsghdr received[] = {{{.msg_iov = in, .msg_iovlen = 2}, 0}, {{.msg_iov = halves, .msg_iovlen = 1}, 0}};
	int pair[2];

	expect(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
	memset(second, '#', sizeof(second));
	for (size_t i = 0; i < sizeof(large); i++)
		large[i] = (char)('0' + i % 10);
	workload_ready();
	if (argc > 1 && strcmp(argv[1], "32") == 0) {
		write_vector_32(pair[0]);
		return 0;
	}
	expect(write(pair[0], "plain", 5), 5);
	expect(recv(pair[1], second, 3, MSG_TRUNC), 5);
	expect(writev(pair[0], out, 4), 13);
	expect(readv(pair[1], in, 2), 13);
	expect(sendmsg(pair[0], &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, 0), 500);
	expect(recvmsg(pair[1], &received[0].msg_hdr, 0), 500);
	expect(sendmmsg(pair[0], sent, 2, 0), 2);
	expect(recvmmsg(pair[1], received, 2, 0, NULL), 2);
	return 0;
}
