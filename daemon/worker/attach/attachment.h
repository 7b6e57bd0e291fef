/* The uprobe links of one zone in one file of one process: puts a plan's probes in, and takes them out. */
#pragma once

#include "daemon/worker/attach/plan.h"
#include "daemon/worker/proc.h"

/* It stays through exec, which mostly maps the same libc again. */
struct attachment {
	const struct mapped_file *file;
	enum zone zone;
	bool multi;
	bool refused;     /* it has no links, and keeps the file from being tried again */
	bool dormant;     /* its zone is sampled, and each burst has links of its own */
	bool takes_turns; /* it has so many probes that they should not go in while others come out */
	/* Where the file's code was at the latest look at the process, without paths. A file can be mapped twice. */
	mapping_list mappings;
	link_list links;
	link_list returns, entries; /* return probes, and the entry probes at their sites */
	link_list keepers;          /* see keep_sites in attacher.c */
};

/* `anchor` is the thread that perf events are attached through. After a failure, the links made so far remain. */
int attachment_add(struct attachment *attachment, struct kernel *kernel, const struct plan *plan, pid_t pid,
		   pid_t anchor);
/* Appends to `links` probes that do nothing at the plan's sites. */
int attachment_add_idle(const struct attachment *attachment, struct kernel *kernel, const struct plan *plan, bool multi,
			pid_t pid, link_list *links);
/* Adds the probes that the plan `without` return probes has beyond the one `with` them, and then closes the return
 * probes. */
int attachment_replace_returns(struct attachment *attachment, struct kernel *kernel, const struct plan *with,
			       const struct plan *without, pid_t pid, pid_t anchor);
void attachment_close(struct attachment *attachment);
/* Gives its uprobe_multi links to links_retire. */
void attachment_retire(struct attachment *attachment);
