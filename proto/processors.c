#include "proto/processors.h"

#include "lib/base/base.h"

static const char *const processor_names[PROCESSOR_UNKNOWN] = {
	[PROCESSOR_X86_64] = "x86_64",
};

enum processor processor_by_name(const char *name)
{
	for (enum processor processor = 0; processor < PROCESSOR_UNKNOWN; processor++)
		if (streq(name, processor_names[processor]))
			return processor;
	return PROCESSOR_UNKNOWN;
}
