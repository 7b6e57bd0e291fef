/* Runs an export format, and sees to it that the output is either whole or gone. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/export/export.h"

#include "lib/base/directory.h"

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t ending_signal;

struct output {
	int fd;
	struct export_claim *claim;
};

const char *export_profile_name(enum export_profile profile)
{
	static const char *const names[PROFILE_COUNT] = {[PROFILE_HEAP] = "heap",
							 [PROFILE_ALLOC] = "alloc",
							 [PROFILE_LOCKS] = "locks",
							 [PROFILE_OFFCPU] = "offcpu",
							 [PROFILE_CPU] = "cpu",
							 [PROFILE_MAPPINGS] = "mappings",
							 [PROFILE_DESCRIPTORS] = "descriptors",
							 [PROFILE_THREADS] = "threads",
							 [PROFILE_PAGES] = "pages"};

	return names[profile];
}

const struct entry *export_next(struct export_job *job)
{
	return ending_signal || (job->out && job->out->error) ? NULL : source_next(&job->source);
}

static int refuse_output(const char *path, int code, struct error *error)
{
	if (code == EEXIST)
		return error_set(error, code,
				 "%s exists already and is left as it is; remove it, or give -o another name", path);
	return error_set(error, code, "cannot create %s: %m; give -o another place", path);
}

static int open_directory(const struct export_format *format, const char *path, struct output *output,
			  struct error *error)
{
	if (streq(path, "-"))
		return error_set(error, EINVAL,
				 "%s is a directory of files, so it cannot go to standard output; use -o DIR",
				 format->name);
	output->claim->made = mkdir(path, 0777) == 0;
	if (!output->claim->made && errno != EEXIST)
		return refuse_output(path, errno, error);
	output->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (output->fd < 0)
		return refuse_output(path, errno == ENOTDIR ? EEXIST : errno, error);
	output->claim->removable = directory_check_empty(output->fd) == 0;
	return output->claim->removable ? 0 : refuse_output(path, EEXIST, error);
}

static int open_file(const struct export_format *format, const char *path, struct output *output, struct error *error)
{
	struct stat status;

	if (streq(path, "-") || streq(path, "/dev/stdout")) {
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	} else if (stat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode))) {
		output->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	} else {
		output->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
		output->claim->made = output->claim->removable = output->fd >= 0;
	}
	if (output->fd < 0)
		return refuse_output(path, errno, error);
	if (!format->is_text && isatty(output->fd))
		return error_set(error, EINVAL, "%s is not for a terminal; use -o FILE, or a pipe", format->name);
	return 0;
}

static void note_signal(int number)
{
	ending_signal = number;
}

/* A second signal is not caught, in case the format does not come back soon. */
static void catch_signals(struct sigaction *saved)
{
	const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART | SA_RESETHAND};

	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		if (sigaction(ending_signals[i], NULL, &saved[i]) == 0 && saved[i].sa_handler != SIG_IGN)
			sigaction(ending_signals[i], &action, NULL);
	signal(SIGXFSZ, SIG_IGN); /* a file size limit is then a failed write like any other */
}

static int write_file(const struct export_format *format, struct export_job *job, int *fd, struct error *error)
{
	_cleanup_(out_free) struct out out = OUT_TO_FD(*fd);

	job->out = &out;
	job->source.quiet = isatty(*fd);
	int r = format->write(job, error);
	job->out = NULL;
	if (r < 0 && out.error == 0)
		return r;

	r = out_flush(&out);
	if (close(TAKE_FD(*fd)) < 0 && r == 0)
		r = -errno;
	if (r < 0)
		return error_set(error, r, "cannot write %s: %m; make room, or give -o another place", job->output);
	return 0;
}

bool export_remove(const struct export_format *format, const char *path, struct export_claim *claim)
{
	struct export_claim claimed = *claim;

	if (claimed.removable && format->is_directory) {
		_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		directory_clear(fd, ".");
	}
	if (claimed.made)
		unlinkat(AT_FDCWD, path, format->is_directory ? AT_REMOVEDIR : 0);
	/* Only now: if a second signal ends this process, the one that guards it must finish the job. */
	*claim = (struct export_claim){0};
	return claimed.removable;
}

int export_run(const struct export_format *format, struct export_job *job, struct error *error)
{
	struct sigaction saved[ARRAY_SIZE(ending_signals)];
	struct output output = {.fd = -1, .claim = job->claim ?: &(struct export_claim){0}};
	int r = (format->is_directory ? open_directory : open_file)(format, job->output, &output, error);
	bool catches_signals = output.claim->removable;

	if (catches_signals)
		catch_signals(saved);
	job->dir_fd = format->is_directory ? output.fd : -1;
	if (r == 0)
		r = format->is_directory ? format->write(job, error) : write_file(format, job, &output.fd, error);
	progress_clear();

	int ended_by = ending_signal;
	if (ended_by)
		r = error_set(error, EINTR, "interrupted; %s is removed", job->output);
	if (r < 0)
		export_remove(format, job->output, output.claim);
	closep(&output.fd);

	for (size_t i = 0; catches_signals && i < ARRAY_SIZE(ending_signals); i++)
		sigaction(ending_signals[i], &saved[i], NULL);
	if (ended_by)
		raise(ended_by);
	return r;
}
