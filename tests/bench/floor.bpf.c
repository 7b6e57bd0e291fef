/* The floor: programs that do nothing. To show that they sit where they should, they can be loaded to count the hits of
 * one process; otherwise the verifier removes that code. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "GPL";

const volatile __u32 counted_pid;
__u64 hits;

static __always_inline int hit(void)
{
	if (counted_pid && bpf_get_current_pid_tgid() >> 32 == counted_pid)
		__sync_fetch_and_add(&hits, 1);
	return 0;
}

#define EMPTY(name, section)                            \
	SEC(section)                                    \
	int name(void *context __attribute__((unused))) \
	{                                               \
		return hit();                           \
	}

EMPTY(on_call, "uprobe")
EMPTY(on_sys_enter, "tp_btf/sys_enter")
EMPTY(on_sys_exit, "tp_btf/sys_exit")
EMPTY(on_sched_switch, "tp_btf/sched_switch")
EMPTY(on_sched_waking, "tp_btf/sched_waking")
