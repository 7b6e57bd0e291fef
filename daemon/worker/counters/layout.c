#include "daemon/worker/counters/layout.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/counters/pages.h"
#include "daemon/worker/libc/arenas.h"
#include "daemon/worker/proc.h"
#include "lib/base/pids.h"

/* A thread's stack lies just above a few pages that allow no access. */
#define MAX_GUARD_BYTES (64 * KIB)
#define MIN_STACK_BYTES (16 * KIB)
/* If the longest kind of mapping is longer than this, its pages are not counted: it has what the others leave. */
#define MAX_COUNTED_BYTES (512 * MIB)
#define STATUS_LIMIT (64 * KIB)
#define LINES_FOR_EACH_CLOCK 64

enum region_kind {
	REGION_HEAP,
	REGION_STACK,
	REGION_OTHER,
	REGION_KIND_COUNT,
};

/* A private mapping that can have anonymous pages. */
struct region {
	uint64_t start, end;
	enum region_kind kind;
	bool is_break; /* what brk has made */
	bool has_file;
};

struct address_space {
	VEC(struct region) regions;
	struct region allocator_data; /* glibc's, or else the first file's, which is a static program's */
	bool has_glibc;
	uint64_t guard_end, last_end;
};

static void address_space_free(struct address_space *space)
{
	vec_free(&space->regions);
}

static void add_mapping(struct address_space *space, const struct mapping_line *line)
{
	struct region region = {
		.start = line->start,
		.end = line->end,
		.kind = REGION_OTHER,
		.is_break = streq(line->path, "[heap]"),
		.has_file = line->inode != 0,
	};
	uint64_t length = line->end - line->start;
	bool is_guarded = line->start == space->guard_end;

	/* A mapping that grows while the list is read can be in it twice. */
	region.start = MAX(region.start, MIN(space->last_end, line->end));
	space->last_end = line->end;
	if (starts_with(line->access, "---")) {
		space->guard_end = !region.has_file && length <= MAX_GUARD_BYTES ? line->end : 0;
		return;
	}
	/* The kernel's totals leave out the pages of hugetlbfs. */
	if (line->access[1] != 'w' || line->access[3] != 'p' || starts_with(line->path, "/anon_hugepage"))
		return;
	if (streq(line->path, "[stack]") ||
	    (is_guarded && !region.has_file && line->access[2] != 'x' && length >= MIN_STACK_BYTES))
		region.kind = REGION_STACK;
	if (region.has_file && !space->has_glibc && (arenas_are_in_file(line->path) || !space->allocator_data.end)) {
		space->has_glibc = arenas_are_in_file(line->path);
		space->allocator_data = region;
	}
	vec_push(&space->regions, region);
}

static int read_address_space(int dir_fd, uint64_t deadline_ns, struct address_space *space)
{
	FILE *maps = proc_open_maps(dir_fd);
	_free_ char *text = NULL;
	struct mapping_line line;
	size_t room = 0;
	int r = 0;

	if (!maps)
		return -errno;
	for (size_t count = 1; r == 0 && getline(&text, &room, maps) > 0; count++) {
		if (proc_parse_mapping(text, &line))
			add_mapping(space, &line);
		if (count % LINES_FOR_EACH_CLOCK == 0 && clock_ns(CLOCK_THREAD_CPUTIME_ID) >= deadline_ns)
			r = -ETIME;
	}
	fclose(maps);
	return r;
}

/* The kernel merges a heap with a neighbour that has the same flags. */
static void cut_at_heaps(struct address_space *space, const struct arenas *arenas)
{
	for (size_t i = 0; i < space->regions.count; i++) {
		struct region rest = space->regions.items[i];

		rest.start = arenas_next_edge(arenas, rest.start);
		if (rest.start >= rest.end)
			continue;
		space->regions.items[i].end = rest.start;
		vec_push(&space->regions, rest);
	}
}

/* A program may move the break itself, for a pool that is far more than the main arena has. */
static void mark_heaps(struct address_space *space, const struct arenas *arenas)
{
	uint64_t break_bytes = 0;

	cut_at_heaps(space, arenas);
	VEC_FOREACH(region, &space->regions)
		break_bytes += region->is_break ? region->end - region->start : 0;
	VEC_FOREACH(region, &space->regions)
		if (region->is_break ? arenas->main_bytes >= break_bytes / 2
				     : arenas_have_heap_at(arenas, region->start))
			region->kind = REGION_HEAP;
}

static int count_pages(const struct address_space *space, struct pages *pages, struct args_of_MEMORY_LAYOUT *layout)
{
	uint64_t lengths[REGION_KIND_COUNT] = {0}, bytes[REGION_KIND_COUNT] = {0}, counted = 0;
	uint64_t total = layout->anonymous + layout->swapped;
	enum region_kind longest = REGION_HEAP;

	VEC_FOREACH(region, &space->regions) {
		lengths[region->kind] += region->end - region->start;
		if (lengths[region->kind] > lengths[longest])
			longest = region->kind;
	}
	bool skips_longest = lengths[longest] > MAX_COUNTED_BYTES;

	VEC_FOREACH(region, &space->regions) {
		uint64_t more;

		if (skips_longest && region->kind == longest)
			continue;
		int r = pages_count(pages, region->start, region->end, &more);

		if (r < 0)
			return r;
		bytes[region->kind] += more;
		counted += more;
	}
	if (skips_longest)
		bytes[longest] = total - MIN(total, counted);
	layout->heap = bytes[REGION_HEAP];
	layout->stacks = bytes[REGION_STACK];
	layout->other = bytes[REGION_OTHER];
	layout->other_mapped = lengths[REGION_OTHER];
	return 0;
}

/* Asking pagemap again takes longer than a busy list stays as it is, so that is only for a page that seems absent. */
static int read_memory(void *context, uint64_t address, void *to, size_t size, bool afresh)
{
	struct pages *pages = context;

	if (afresh)
		pages->copy_address = 0;
	int r = pages_read(pages, address, to, size, false);

	return r == -EFAULT && afresh ? pages_read(pages, address, to, size, true) : r;
}

static int count_memory(void *pages, uint64_t start, uint64_t end, uint64_t *bytes)
{
	return pages_count(pages, start, end, bytes);
}

/* The kernel spreads these counts over the CPUs, in a way that changes between versions, so BPF does not read them. */
bool layout_totals(pid_t pid, struct args_of_PROCESS_RESOURCES *resources)
{
	_free_ char *path = xasprintf("/proc/%d/status", pid_in_proc(pid)), *status = NULL;

	read_file_at(AT_FDCWD, path, STATUS_LIMIT, &status, NULL);
	/* A first thread that has exited shows no memory. */
	if (status && !strstr(status, "\nRssAnon:")) {
		_close_ int dir_fd = proc_open(pid, NULL);

		free(TAKE_PTR(status));
		read_file_at(dir_fd, "status", STATUS_LIMIT, &status, NULL);
	}
	if (!status || !strstr(status, "\nRssAnon:"))
		return false;
	resources->anonymous = proc_number(status, "RssAnon:") * KIB;
	resources->file = proc_number(status, "RssFile:") * KIB;
	resources->shared = proc_number(status, "RssShmem:") * KIB;
	resources->swapped = proc_number(status, "VmSwap:") * KIB;
	return true;
}

static int look(pid_t pid, int dir_fd, struct pages *pages, struct args_of_MEMORY_LAYOUT *result)
{
	const struct arena_memory memory = {.context = pages, .read = read_memory, .count = count_memory};
	_cleanup_(address_space_free) struct address_space space = {0};
	_cleanup_(arenas_free) struct arenas arenas = {0};
	struct args_of_PROCESS_RESOURCES totals;
	int r = read_address_space(dir_fd, pages->deadline_ns, &space);

	if (r < 0)
		return r;
	r = arenas_find(&arenas, &memory, space.allocator_data.start, space.allocator_data.end);
	if (r == -ETIME)
		return r;
	if (!layout_totals(pid, &totals))
		return -ESRCH;
	struct args_of_MEMORY_LAYOUT layout = {
		.pid = pid,
		.anonymous = totals.anonymous,
		.swapped = totals.swapped,
		.known = r == 0 ? LAYOUT_ARENAS : 0,
	};

	if (layout.known)
		mark_heaps(&space, &arenas);
	r = count_pages(&space, pages, &layout);
	if (r < 0)
		return r;
	if (layout.known) {
		struct free_chunks chunks = arenas_count_free(&arenas, &memory);

		layout.known |= (chunks.has_all ? LAYOUT_ALL_FREE : 0) | (chunks.has_all_large ? LAYOUT_LARGE_FREE : 0);
		layout.known |= arenas.knows_large_blocks ? LAYOUT_LARGE_BLOCKS : 0;
		layout.heap_free = MIN(chunks.bytes, layout.heap);
		layout.large_free = MIN(chunks.large_bytes, layout.heap);
		layout.large_blocks =
			arenas.knows_large_blocks ? MIN(arenas.large_block_bytes, layout.other_mapped) : 0;
	}
	/* What was read of a process that was ending may be only a part. */
	if (!layout_totals(pid, &totals))
		return -ESRCH;
	*result = layout;
	return 0;
}

int layout_look(pid_t pid, uint64_t limit_ns, struct args_of_MEMORY_LAYOUT *layout)
{
	uint64_t deadline_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + limit_ns;
	_close_ int dir_fd = proc_open(pid, NULL);

	if (dir_fd < 0)
		return dir_fd;
	_cleanup_(pages_close) struct pages pages;
	int r = pages_open(&pages, dir_fd);

	if (r < 0)
		return r;
	pages.deadline_ns = deadline_ns;
	return look(pid, dir_fd, &pages, layout);
}
