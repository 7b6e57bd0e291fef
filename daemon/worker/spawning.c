#include "daemon/worker/spawning.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int spawning_run(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, char *const *arguments)
{
	pthread_mutex_lock(&lock);
	int r = -posix_spawn(pid, path, actions, NULL, arguments, (char *[]){NULL});

	pthread_mutex_unlock(&lock);
	return r;
}

void spawning_wait(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}
