#include "daemon/capture/rings.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/text/units.h"

#define ALL_RINGS_BYTES (64 * MIB)

static int ring_map(struct ring *ring, int fd)
{
	size_t page = getpagesize();
	struct bpf_map_info info = {};
	uint32_t info_size = sizeof(info);

	if (fd < 0)
		return -errno;
	ring->fd = fd;
	if (bpf_obj_get_info_by_fd(fd, &info, &info_size) < 0)
		return -errno;
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (consumer == MAP_FAILED)
		return -errno;
	ring->consumer = consumer;
	ring->size = info.max_entries;
	void *producer = mmap(NULL, page + 2 * ring->size, PROT_READ, MAP_SHARED, fd, (off_t)page);

	if (producer == MAP_FAILED)
		return -errno;
	ring->producer = producer;
	ring->data = (const uint8_t *)producer + page;
	return 0;
}

static void ring_close(struct ring *ring)
{
	if (ring->consumer)
		munmap(ring->consumer, getpagesize());
	if (ring->producer)
		munmap((void *)ring->producer, getpagesize() + 2 * ring->size);
	if (ring->fd > 0)
		close(ring->fd);
}

static uint64_t usual_bytes(unsigned shards)
{
	uint64_t bytes = 16 * MIB;

	while (bytes > 4 * MIB && bytes * shards > ALL_RINGS_BYTES)
		bytes /= 2;
	return bytes;
}

int rings_open(struct rings *rings, struct kernel *kernel, uint64_t bytes, struct error *error)
{
	uint32_t keys[MAX_SHARDS], fds[MAX_SHARDS], cpu_count;
	volatile struct cpu_state *cpus = kernel_cpus(kernel, &cpu_count);
	/* A virtual machine may have many more possible CPUs than it will ever run. */
	uint32_t count = MIN(MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), MAX_SHARDS);
	int r = ring_map(&rings->lifecycle, fcntl(kernel_map_fd(kernel, "lifecycle"), F_DUPFD_CLOEXEC, 3));

	bytes = bytes ?: usual_bytes(count);
	for (uint32_t i = 0; i < count && r == 0; i++) {
		r = ring_map(&rings->shards[rings->count++],
			     bpf_map_create(BPF_MAP_TYPE_RINGBUF, "events", 0, 0, bytes, NULL));
		keys[i] = i;
		fds[i] = rings->shards[i].fd;
	}
	/* At once, since the kernel waits for a grace period after each call. */
	if (r == 0)
		r = bpf_map_update_batch(kernel_map_fd(kernel, "rings"), keys, fds, &(uint32_t){count}, NULL);
	if (r < 0)
		return error_set(error, r, "cannot make %u kernel buffers of %s: %m. Try a smaller --buffer-size",
				 count, format_size_exact(bytes).text);
	for (unsigned cpu = 0; cpu < cpu_count; cpu++)
		cpus[cpu].shard = cpu % count;
	kernel_control(kernel)->wake_bytes = bytes / 4;
	return 0;
}

void rings_close(struct rings *rings)
{
	ring_close(&rings->lifecycle);
	for (unsigned i = 0; i < rings->count; i++)
		ring_close(&rings->shards[i]);
	*rings = (struct rings){};
}

void ring_begin_pass(struct ring *ring)
{
	ring->end = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

static const uint8_t *head_of(const struct ring *ring)
{
	return ring->data + (*ring->consumer & (ring->size - 1));
}

static uint32_t size_at(const uint8_t *at)
{
	return __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE);
}

bool ring_can_take(const struct ring *ring)
{
	return *ring->consumer < ring->end && !(size_at(head_of(ring)) & BPF_RINGBUF_BUSY_BIT);
}

uint64_t ring_head_ns(const struct ring *ring)
{
	if (*ring->consumer >= ring->end)
		return UINT64_MAX;
	return ring_can_take(ring) ? ((const struct record *)(head_of(ring) + RECORD_PREFIX))->time_ns : ring->last_ns;
}

record_list ring_take(struct ring *ring, size_t limit)
{
	const uint8_t *first = head_of(ring);
	size_t size = 0, last = 0;
	record_list list = {};

	limit = MIN(limit, ring->end - *ring->consumer);
	for (uint32_t next; size < limit && !((next = size_at(first + size)) & BPF_RINGBUF_BUSY_BIT);) {
		__builtin_prefetch(first + size + 512);
		last = size;
		size += record_stride(next);
	}
	if (size == 0)
		return list;
	vec_reserve(&list, size);
	memcpy(list.items, first, size);
	list.count = size;
	ring->last_ns = ((const struct record *)(first + last + RECORD_PREFIX))->time_ns;
	__atomic_store_n(ring->consumer, *ring->consumer + size, __ATOMIC_RELEASE);
	return list;
}
