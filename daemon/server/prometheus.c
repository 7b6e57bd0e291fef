#include "daemon/server/prometheus.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/privileges.h"
#include "lib/text/escape.h"

void prometheus_describe(struct out *out, const char *name, const char *help)
{
	bool is_counter = streq(strrchr(name, '_') ?: "", "_total");

	out_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, is_counter ? "counter" : "gauge");
}

/* One byte that is not UTF-8 would make node_exporter drop the whole file. */
static void write_label_value(struct out *out, const char *value)
{
	_free_ char *text = escaped(value);

	for (const char *c = text; *c; c++) {
		if (*c == '"' || *c == '\\')
			out_char(out, '\\');
		out_char(out, *c);
	}
}

void prometheus_sample(struct out *out, const char *name, const char *const *labels, double value)
{
	out_text(out, name);
	for (size_t i = 0; labels[i]; i += 2) {
		out_printf(out, "%c%s=\"", i ? ',' : '{', labels[i]);
		write_label_value(out, labels[i + 1]);
		out_text(out, labels[i + 2] ? "\"" : "\"}");
	}
	out_printf(out, " %.15g\n", value);
}

struct replacement {
	int dir_fd;
	const char *name;
	const struct out *content;
};

static int replace_file(void *context)
{
	const struct replacement *replacement = context;
	_free_ char *next = xasprintf(".%s.next", replacement->name);
	int dir_fd = replacement->dir_fd;

	unlinkat(dir_fd, next, 0);
	_close_ int fd = openat(dir_fd, next, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0)
		return -errno;
	int result = write_all(fd, replacement->content->data, replacement->content->used);

	if (result == 0 && renameat(dir_fd, next, dir_fd, replacement->name) < 0)
		result = -errno;
	if (result < 0)
		unlinkat(dir_fd, next, 0);
	return result;
}

int prometheus_write(const char *path, const struct out *out)
{
	const char *name = strrchr(path, '/') + 1;
	_free_ char *directory = xstrndup(path, name - path);
	_close_ int dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct replacement replacement = {.dir_fd = dir_fd, .name = name, .content = out};
	Control__Identity owner = CONTROL__IDENTITY__INIT;
	struct stat status;

	if (dir_fd < 0 || fstat(dir_fd, &status) < 0)
		return -errno;
	/* The directory often belongs to the exporter's user, and the daemon cannot override file permissions. */
	if (geteuid() != 0 || status.st_uid == 0)
		return replace_file(&replacement);
	owner.uid = status.st_uid;
	owner.gid = status.st_gid;
	return identity_run(&owner, replace_file, &replacement);
}
