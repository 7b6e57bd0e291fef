/* Makes the same syscalls in every run: in the main thread, a second thread and a child that calls exec. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static void use_files(void)
{
	int fd = open("first name", O_CREAT | O_RDWR, 0640);
	void *page;

	KEEP(pwrite(fd, "hello", 5, 3));
	page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
	say("fd=%d\npage=%p", fd, page);
	munmap(page, 4096);
	close(fd);
	rename("first name", "second name");
	unlink("second name");
	rmdir("not there");
}

static void *second_thread(void *unused)
{
	say("thread=%d", workload_tid());
	for (int i = 0; i < 100; i++)
		getppid();
	return unused;
}

int main(void)
{
	pthread_t thread;
	pid_t child;

	say("pid=%d", getpid());
	use_files();
	pthread_create(&thread, NULL, second_thread, NULL);
	/* pthread_join would call futex in some runs and not in others. */
	while (pthread_tryjoin_np(thread, NULL) != 0)
		continue;
	child = fork();
	if (child == 0) {
		execl("/bin/true", "true", NULL);
		_exit(1);
	}
	waitpid(child, NULL, 0);
	say("child=%d", child);
	return 0;
}
