/* Hands each step of a walk to the process's runtime first. Each has a header here with one function:
 *
 *     enum runtime_step NAME_step(struct walker *walker, bool remote)
 */
#pragma once

#include "bpf/runtimes/go.h"
#include "bpf/runtimes/java.h"
#include "bpf/runtimes/node.h"
#include "bpf/runtimes/python.h"

/* For the current thread each is a global function, which is verified once. Another thread's task cannot be handed to
 * such a function before Linux 6.8. */
#define RUNTIME(id, name, ...)                                                                  \
	extern int name##_step_current(struct scratch *scratch, struct runtime_layout *layout); \
	static __noinline __attribute__((unused)) int name##_step_other(struct walker *walker)  \
	{                                                                                       \
		return name##_step(walker, true);                                               \
	}
#include "bpf/abi/runtimes.def"
#undef RUNTIME

static __always_inline enum runtime_step runtime_step(struct walker *walker, bool remote)
{
	__u64 kind = walker->layout->kind;

	/* node goes by the rule of the frame at hand. To look it up from within its step would take a ninth call. */
	if (has_part(PART_OF_RUNTIME(RUNTIME_NODE)) && kind == RUNTIME_NODE)
		walker->scratch->walk.rule = walk_rule(walker->scratch);
#define RUNTIME(id, name, ...)                                               \
	if (has_part(PART_OF_RUNTIME(RUNTIME_##id)) && kind == RUNTIME_##id) \
		return remote ? name##_step_other(walker) : name##_step_current(walker->scratch, walker->layout);
#include "bpf/abi/runtimes.def"
#undef RUNTIME
	return STEP_NATIVE;
}
