#include "daemon/worker/symbols/kernel_frames.h"

#define UNKNOWN_NAME "[unknown]"

struct kernel_frame {
	uint32_t location; /* 0 if it cannot be named */
	bool is_tracing;
};

void kernel_frames_init(struct kernel_frames *frames, struct kernel *kernel, struct dictionary *dictionary)
{
	*frames = (struct kernel_frames){
		.kernel = kernel,
		.dictionary = dictionary,
		.by_address = MAP_OF(struct kernel_frame),
		.by_name = MAP_OF(uint32_t),
	};
}

void kernel_frames_free(struct kernel_frames *frames)
{
	map_free(&frames->by_address);
	map_free(&frames->by_name);
}

/* Whether the function, and so all that it calls, runs only because something is being traced. */
static bool is_tracing(const char *name)
{
	static const char *const prefixes[] = {"bpf_trace_run", "__bpf_trace_",   "__traceiter_",
					       "__probestub_",  "trace_syscall_", "uprobe_notify_resume"};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (starts_with(name, prefixes[i]))
			return true;
	return false;
}

static struct kernel_frame name_frame(struct kernel_frames *frames, uint64_t address)
{
	struct kernel_name name;
	uint64_t key = 0;

	if (!frames->kernel || kernel_name_address(frames->kernel, address, &name) < 0)
		return (struct kernel_frame){};
	/* The kernel prints an address for which it has no name. */
	const char *symbol = *name.text && !starts_with(name.text, "0x") ? name.text : UNKNOWN_NAME;

	for (const char *at = symbol; *at; at++)
		key = hash_mix(key, (uint8_t)*at);
	uint32_t *id = map_put(&frames->by_name, key, NULL);

	if (!*id)
		*id = dictionary_add_location(frames->dictionary,
					      &(struct location){.symbol = symbol, .kind = FRAME_KIND_KERNEL});
	return (struct kernel_frame){.location = *id, .is_tracing = is_tracing(symbol)};
}

size_t kernel_frames_locate(struct kernel_frames *frames, const uint64_t *addresses, size_t count, uint32_t *locations)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		/* A call can be a function's last instruction, and then returns to the next function. */
		uint64_t address = addresses[i] - (i > 0);
		bool is_new;
		struct kernel_frame *frame = map_put(&frames->by_address, address, &is_new);

		if (is_new)
			*frame = name_frame(frames, address);
		if (frame->is_tracing)
			kept = 0;
		else if (frame->location)
			locations[kept++] = frame->location;
	}
	return kept;
}
