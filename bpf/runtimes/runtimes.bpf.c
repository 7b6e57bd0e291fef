/* Each runtime's step through the current thread's stack. */
#include "bpf/runtimes/runtimes.h"

#define RUNTIME(id, name, ...)                                                                                 \
	__noinline int name##_step_current(struct scratch *scratch, struct runtime_layout *layout)             \
	{                                                                                                      \
		if (!has_part(PART_STACKS) || !has_part(PART_OF_RUNTIME(RUNTIME_##id)) || !scratch || !layout) \
			return STEP_NATIVE;                                                                    \
		struct walker walker = {scratch, bpf_get_current_task_btf(), layout};                          \
                                                                                                               \
		return name##_step(&walker, false);                                                            \
	}
#include "bpf/abi/runtimes.def"
