/* Has the tables by which HotSpot is known, with the version that its argument gives and nothing else in them. */
#include <stddef.h>

#include "tests/workloads/workload.h"

struct row {
	const char *type, *field;
	long is_static, offset;
	const void *address;
};

static int version;
static const struct row rows[] = {
	{"Abstract_VM_Version", "_vm_major_version", 1, 0, &version},
	{"Abstract_VM_Version", "_vm_security_version", 1, 0, &version},
	{},
};

const struct row *gHotSpotVMStructs = rows;
size_t gHotSpotVMStructEntryArrayStride = sizeof(struct row);
size_t gHotSpotVMStructEntryFieldNameOffset = offsetof(struct row, field);
size_t gHotSpotVMStructEntryIsStaticOffset = offsetof(struct row, is_static);
size_t gHotSpotVMStructEntryOffsetOffset = offsetof(struct row, offset);
size_t gHotSpotVMStructEntryAddressOffset = offsetof(struct row, address);

NOINLINE void JavaMain(void)
{
	workload_ready();
	KEEP(0);
}

int main(int argc, char **argv)
{
	version = argc > 1 ? atoi(argv[1]) : 0;
	JavaMain();
	return 0;
}
