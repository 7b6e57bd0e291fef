/* What the attacher tells the user when a zone cannot be probed in a process. */
#include "daemon/log.h"
#include "daemon/worker/attach/attacher.h"
#include "proto/events.h"

void attacher_fail(struct attacher *attacher, enum zone zone, const struct error *why)
{
	log_debug("%s", why->text);
	inbox_note(attacher->config.inbox, NOTE_WARNING, zone, "%s", why->text);
	capture_state_probes_failed(attacher->config.state, zone, why);
}

void attacher_check_attached(struct attacher *attacher, pid_t pid, const struct attachment *attachment, int result)
{
	struct error why;

	if (result == 0 || result == -ESRCH)
		return;
	error_format(&why, result,
		     "cannot trace %s in pid %d: the kernel refused the probes in %s: %m. Run `tracectl doctor`",
		     zone_name(attachment->zone), pid, attachment->file->path);
	attacher_fail(attacher, attachment->zone, &why);
}

void attacher_fail_patched(struct attacher *attacher, pid_t pid, const struct mapped_file *file, enum zone zone)
{
	struct error why;

	error_format(&why, 0,
		     "cannot trace %s in pid %d: it has patched the code of %s in its memory, and a probe there could "
		     "crash it",
		     zone_name(zone), pid, file->path);
	attacher_fail(attacher, zone, &why);
}

/* A dynamic program gets what it lacks from a library that is still to be mapped; these never will. */
void attacher_check_provided(struct attacher *attacher, const struct mapped_file *program, uint32_t provided)
{
	const struct elf_layout *layout = program ? elf_file_layout(program->elf) : NULL;
	uint32_t lacking = attacher_zones(attacher) & (ZONE_BIT(ZONE_PTHREAD) | ZONE_BIT(ZONE_HEAP)) & ~provided;
	struct error why;

	for (unsigned zone = 0; layout && zone < ZONE_COUNT; zone++) {
		const char *function = zone == ZONE_HEAP ? "malloc" : "pthread_mutex_lock";
		const char *path = program->path;

		if (!(lacking & ZONE_BIT(zone)) || (layout->is_64bit && !layout->is_static))
			continue;
		if (!layout->is_64bit)
			error_format(&why, 0, "%s is a 32-bit program, whose calls cannot be probed", path);
		else if (layout->is_go)
			error_format(&why, 0, "%s is a Go program, whose runtime does not call %s", path, function);
		else if (layout->has_symtab)
			error_format(&why, 0, "%s is static and has no %s", path, function);
		else
			error_format(&why, 0, "%s is static and stripped, so %s has no symbol. Install its debug file",
				     path, function);
		error_format(&why, 0, "cannot trace %s: %s", zone_name(zone), why.text);
		attacher_fail(attacher, zone, &why);
	}
}

/* A process that ends under our hands may seem to refuse us, so a refusal counts only the second time. */
void attacher_check_refusal(struct attacher *attacher, pid_t pid)
{
	_cleanup_(proc_free_mappings) mapping_list mappings = {};
	_close_ int dir_fd = proc_open(pid, NULL);
	int r = dir_fd < 0 ? dir_fd : proc_read_mappings(dir_fd, &mappings);
	struct error why;

	for (unsigned zone = 0; zone < ZONE_COUNT && r < 0 && r != -ESRCH; zone++) {
		if (!(attacher_zones(attacher) & ZONES_UPROBE & ZONE_BIT(zone)))
			continue;
		error_format(&why, r,
			     "cannot trace %s in pid %d, whose mappings cannot be read: %m. Run `tracectl doctor`",
			     zone_name(zone), pid);
		attacher_fail(attacher, zone, &why);
	}
}

/* Not one that is a device, or that has gone with its mapping. */
void attacher_warn_of_unopened(struct attacher *attacher, const struct mapped_file *file)
{
	int code = -file->fd;

	if (code != ENODEV && code != ENOENT && code != ESTALE && code != ESRCH)
		inbox_note(attacher->config.inbox, NOTE_WARNING, ZONE_PROCESS,
			   "cannot open %s (%s), so no call in it is recorded", file->path, strerror(code));
}
