/* The kernel types and fields that bpf/ reads. libbpf relocates every access against the running kernel's BTF, so
 * the order of fields does not matter here, and the build needs no BTF.
 *
 * The size of a struct matters only if it is an array's element: an index that is not a constant in the source is not
 * relocated. So such structs are declared whole, and a test compares their sizes with the running kernel's. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#define PF_EXITING 0x4
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define __TASK_STOPPED 0x4
#define __TASK_TRACED 0x8
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define SIGNAL_GROUP_EXIT 0x4
#define SYSCALL_WORK_SYSCALL_TRACE 0x4
#define TASK_COMM_LEN 16
#define RLIMIT_STACK 3
#define RLIMIT_NOFILE 7
#define SCHED_DEADLINE 6
#define TLB_REMOTE_SHOOTDOWN 1
#define TLB_LOCAL_MM_SHOOTDOWN 3
#define TIMER_SOFTIRQ 1
#define HRTIMER_SOFTIRQ 8
#define VM_EXEC 0x4

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#include "vmlinux/arch/x86_64.h"
#include "vmlinux/waits.h"

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct inode {
	unsigned long i_ino;
	unsigned short i_mode;
	__u32 i_generation, i_rdev;
	struct super_block *i_sb;
	struct rw_semaphore i_rwsem;
	struct file_lock_context *i_flctx;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	void *private_data;
	unsigned int f_mode;
	struct mutex f_pos_lock;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
	unsigned long *open_fds;
};

struct files_struct {
	atomic_t count;
	struct fdtable *fdt;
};

struct fs_struct {
	struct path root;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_pgoff, vm_flags;
	struct file *vm_file;
	struct mm_struct *vm_mm;
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct maple_tree {
	unsigned int ma_flags;
	void *ma_root;
};

struct ma_state {
	struct maple_tree *tree;
};

struct vm_unmapped_area_info {
	unsigned long length;
};

struct percpu_counter {
	__s64 count;
};

/* Up to Linux 6.1. It holds an array of counts, and only its offset is used. */
struct mm_rss_stat {
	long first_count;
};

struct mm_struct___counted_by_cpu {
	struct percpu_counter rss_stat[4];
};

struct mm_struct___batched_by_task {
	struct mm_rss_stat rss_stat;
};

struct mm_struct {
	struct maple_tree mm_mt;
	struct rw_semaphore mmap_lock;
	unsigned long exec_vm, start_code, start_brk, brk, start_stack, env_end;
	unsigned long total_vm;
	int map_count;
	struct file *exe_file;
	struct uprobes_state uprobes_state;
};

struct return_instance {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	unsigned long vaddr, xol_vaddr;
	struct return_instance *return_instances;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct rlimit {
	unsigned long rlim_cur, rlim_max;
};

struct task_io_accounting {
	__u64 rchar, wchar, read_bytes, write_bytes;
};

struct sched_info {
	unsigned long long run_delay;
};

/* It begins with its sequence number. */
typedef struct {
} seqlock_t;

struct signal_struct {
	struct list_head thread_head;
	seqlock_t stats_lock;
	__u64 utime, stime, sum_sched_runtime;
	unsigned long min_flt, maj_flt;
	atomic_t live;
	int group_exit_code;
	struct task_struct *group_exec_task;
	unsigned int flags;
	struct rlimit rlim[16];
};

struct sigaction {
	void *sa_handler;
	unsigned long sa_flags;
	void *sa_restorer;
	unsigned long sa_mask;
};

struct k_sigaction {
	struct sigaction sa;
};

struct sighand_struct {
	struct k_sigaction action[64];
};

struct kernfs_node {
	__u64 id;
	struct kernfs_node *__parent;
	const char *name;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
	struct cgroup_subsys_state *subsys[1];
};

struct restart_block {
	struct {
		__u32 *uaddr;
		__u32 val;
	} futex;
	struct {
		void *ufds;
	} poll;
};

struct sched_entity {
	unsigned char custom_slice;
	struct cfs_rq *cfs_rq;
	__u64 slice, sum_exec_runtime, prev_sum_exec_runtime;
};

struct sched_dl_entity {
	__u64 dl_runtime;
};

struct task_struct {
	struct thread_info thread_info;
	void *stack;
	unsigned int __state, flags, ptrace, policy;
	int on_cpu, prio, normal_prio, exit_code, pid, tgid, pagefault_disabled;
	unsigned short migration_disabled;
	unsigned long nvcsw, nivcsw;
	struct sched_entity se;
	struct sched_dl_entity dl;
	struct mm_struct *mm;
	struct restart_block restart_block;
	struct task_struct *real_parent, *parent, *group_leader;
	struct pid *thread_pid;
	struct list_head thread_node;
	unsigned long jobctl;
	__u64 utime, stime;
	unsigned long min_flt, maj_flt;
	struct sched_info sched_info;
	struct task_io_accounting ioac;
	__u64 start_boottime, self_exec_id;
	char comm[TASK_COMM_LEN];
	struct fs_struct *fs;
	struct files_struct *files;
	struct signal_struct *signal;
	struct sighand_struct *sighand;
	unsigned long sas_ss_sp, sas_ss_size;
	struct css_set *cgroups;
	struct uprobe_task *utask;
	struct list_head children, sibling;
	struct nsproxy *nsproxy;
	struct task_group *sched_task_group;
	unsigned long blocker;
	unsigned int in_iowait : 1;
	struct thread_struct thread;
};

struct irqaction {
	const char *name;
};

struct linux_binprm {
	const char *filename;
};

struct kernel_siginfo {
	int si_code;
};

struct bpf_perf_event_data {
	__u64 addr;
};

struct bpf_prog_stats {
	struct {
		long v;
	} misses;
};

struct bpf_prog {
	struct bpf_prog_stats *stats;
};

struct bpf_array {
	void *pptrs[1];
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop
