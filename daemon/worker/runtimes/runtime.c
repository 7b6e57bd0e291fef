#include "daemon/worker/runtimes/runtime.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "daemon/worker/symbols/remapped_text.h"

#define RETRY_NS (100 * NS_PER_MS)

static const struct {
	const struct runtime_type *type;
	const char *language;
} runtimes[] = {
#define RUNTIME(id, name, language) [RUNTIME_##id] = {&name##_runtime, language},
#include "bpf/abi/runtimes.def"
#undef RUNTIME
};

static enum runtime_kind find_kind(struct elf_file *elf)
{
	for (size_t kind = RUNTIME_NONE + 1; elf && elf_file_layout(elf)->is_64bit && kind < ARRAY_SIZE(runtimes);
	     kind++)
		if (runtimes[kind].type->is_in(elf))
			return kind;
	return RUNTIME_NONE;
}

static enum runtime_kind kind_in(const struct mapped_file *file)
{
	if (!file->runtime)
		((struct mapped_file *)file)->runtime = find_kind(file->elf) + 1;
	return file->runtime - 1;
}

/* The lower, the sooner it is chosen. */
static unsigned rank_of(const struct mapped_file *file)
{
	return elf_file_layout(file->elf)->is_program ? 0 : kind_in(file);
}

void runtime_consider(struct runtime *chosen, const struct mapped_file *file, uint64_t bias, pid_t pid)
{
	if (!kind_in(file) || (chosen->type && rank_of(chosen->file) <= rank_of(file)))
		return;
	runtime_close(chosen);
	*chosen = (struct runtime){.type = runtimes[kind_in(file)].type, .file = file, .bias = bias, .pid = pid};
}

static struct runtime runtime_choose(struct files *files, pid_t pid, int dir_fd, const mapping_list *mappings)
{
	struct runtime runtime = {};
	uint64_t bias;

	VEC_FOREACH(mapping, mappings) {
		const struct mapped_file *file = files_get(files, dir_fd, mapping);

		if (mapped_file_bias(file, mapping, &bias))
			runtime_consider(&runtime, file, bias, pid);
	}
	return runtime;
}

enum runtime_kind runtime_kind_of(struct files *files, pid_t pid)
{
	_cleanup_(proc_free_mappings) mapping_list mappings = {};
	_close_ int dir_fd = pid > 0 ? proc_open(pid, NULL) : -ESRCH;

	if (dir_fd < 0 || mappings_read_with_remapped(files, dir_fd, &mappings) < 0)
		return RUNTIME_NONE;
	struct runtime runtime = runtime_choose(files, pid, dir_fd, &mappings);

	return runtime.type ? runtime.type->kind : RUNTIME_NONE;
}

struct runtime runtime_of_child(const struct runtime *parent, pid_t pid)
{
	return (struct runtime){.type = parent->type, .file = parent->file, .bias = parent->bias, .pid = pid};
}

const char *runtime_language(const struct runtime *runtime)
{
	return runtimes[runtime->type->kind].language;
}

int runtime_open(struct runtime *runtime, struct error *why)
{
	_close_ int dir_fd = proc_open(runtime->pid, NULL);

	if (dir_fd < 0)
		return error_set(why, ESRCH, "the process has ended");
	runtime->memory_fd = proc_open_memory(dir_fd);
	if (runtime->memory_fd < 0)
		return error_set(why, runtime->memory_fd, "its memory cannot be read: %m");
	int r = runtime->type->open(runtime, why);

	if (r < 0)
		closep(&runtime->memory_fd);
	return r;
}

bool runtime_is_ready(struct runtime *runtime)
{
	if (runtime->state || !runtime->type || runtime->has_failed)
		return runtime->state;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns < runtime->tried_ns + RETRY_NS)
		return false;
	int r = runtime_open(runtime, NULL);

	runtime->tried_ns = now_ns;
	runtime->has_failed = r < 0 && r != -EAGAIN;
	return r == 0;
}

void runtime_close(struct runtime *runtime)
{
	if (runtime->type && runtime->state) {
		runtime->type->close(runtime);
		closep(&runtime->memory_fd);
	}
	*runtime = (struct runtime){};
}

bool runtime_read(const struct runtime *runtime, uint64_t address, void *to, size_t size)
{
	return address && proc_read_memory(runtime->memory_fd, address, to, size);
}

uint64_t runtime_read_word(const struct runtime *runtime, uint64_t address)
{
	uint64_t word;

	return runtime_read(runtime, address, &word, sizeof(word)) ? word : 0;
}

uint64_t runtime_symbol(const struct runtime *runtime, const char *name)
{
	struct elf_symbol symbol;

	return elf_file_lookup(runtime->file->elf, name, &symbol) ? symbol.address + runtime->bias : 0;
}
