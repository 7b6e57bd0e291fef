/* Lets go of the files that nobody maps, so that a capture can stand for days. */
#include <signal.h>

#include "daemon/log.h"
#include "daemon/worker/attach/attacher.h"
#include "daemon/worker/symbols/remapped_text.h"

static bool had_any(const struct probed_process *process, const struct map *files)
{
	VEC_FOREACH(file, &process->files)
		if (map_get(files, (*file)->id))
			return true;
	return false;
}

/* The stream does not hold a file whose record was lost. Asking for it keeps it. */
static void keep_what_is_mapped(struct attacher *attacher, const struct probed_process *process)
{
	_cleanup_(proc_free_mappings) mapping_list mappings = {};
	pid_t anchor = process->pid;
	_close_ int dir_fd = proc_open(process->pid, &anchor);

	if (dir_fd < 0 || mappings_read_with_remapped(attacher->config.files, dir_fd, &mappings) < 0)
		return;
	VEC_FOREACH(mapping, &mappings)
		files_get(attacher->config.files, dir_fd, mapping);
}

/* A process that is still known after the stream has let go of its files has had its exit lost, or has unloaded one. */
static void check_processes(struct attacher *attacher, struct policy *policy, const mapped_file_list *unused)
{
	_cleanup_(map_free) struct map ids = MAP_OF(bool);
	pid_list vanished = {};

	VEC_FOREACH(file, unused)
		map_put(&ids, (*file)->id, NULL);
	MAP_FOREACH(struct probed_process, process, &policy->processes) {
		if (!had_any(process, &ids))
			continue;
		if (!process->deferred_steps && kill(process->pid, 0) < 0 && errno == ESRCH)
			vec_push(&vanished, process->pid);
		else
			keep_what_is_mapped(attacher, process);
	}
	VEC_FOREACH(pid, &vanished) {
		attacher_forget(attacher, map_get(&policy->processes, *pid), "the process has ended");
		map_remove(&policy->processes, *pid);
	}
	vec_free(&vanished);
}

/* Returns whether any probes were in. */
static bool detach_file(struct probed_process *process, const struct mapped_file *file)
{
	bool had_links = false;

	for (size_t i = process->files.count; i-- > 0;)
		if (process->files.items[i] == file)
			vec_remove(&process->files, i);
	for (size_t i = process->attachments.count; i-- > 0;) {
		if (process->attachments.items[i].file != file)
			continue;
		had_links |= process->attachments.items[i].links.count > 0;
		attacher_detach_at(process, i, "nobody maps the file");
	}
	return had_links;
}

static bool drop_file(struct attacher *attacher, struct policy *policy, const struct mapped_file *file)
{
	bool had_links = detach_file(&attacher->everyone, file);

	log_debug("%s: closed, because nobody maps it", file->path);
	MAP_FOREACH(struct probed_process, process, &policy->processes)
		had_links |= detach_file(process, file);
	/* One that was overwritten shares its watch with what it has become. */
	if (file->elf && !mapped_file_has_changed(file))
		rewrites_unwatch(attacher->rewrites, file->fd);
	attacher_drop_plans(attacher, file);
	rules_drop_file(&attacher->rules, file);
	mapped_file_free(file);
	return had_links;
}

void attacher_drop_unused(struct attacher *attacher, struct policy *policy)
{
	mapped_file_list unused = files_list_unused(attacher->config.files);
	bool had_links = false;

	if (unused.count > 0)
		check_processes(attacher, policy, &unused);
	VEC_FOREACH(file, &unused)
		if (files_take_unused(attacher->config.files, *file))
			had_links |= drop_file(attacher, policy, *file);
	vec_free(&unused);
	/* If the file is mapped again, probes that are on their way out would fire beside the new ones. */
	if (had_links)
		links_wait();
}
