/* Names the kernel's functions. /proc/kallsyms would need CAP_SYSLOG, and the service's unit hides that file. */
#include "bpf/core/common.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct kernel_name);
} kernel_name SEC(".maps");

/* The worker runs this by hand, with an address, and then reads the map. */
SEC("raw_tp")
int name_kernel_address(__u64 *args)
{
	static const char format[] = "%ps";
	__u32 zero = 0;
	__u64 address = args[0];
	struct kernel_name *name = bpf_map_lookup_elem(&kernel_name, &zero);

	if (name && bpf_snprintf(name->text, sizeof(name->text), format, &address, sizeof(address)) < 0)
		name->text[0] = '\0';
	return 0;
}
