#include "daemon/worker/stream/rings.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static int map_kernel_ring(struct ring *ring, struct kernel *kernel, const char *name)
{
	int fd = fcntl(kernel_map_fd(kernel, name), F_DUPFD_CLOEXEC, 3);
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
	ring->data = (uint8_t *)producer + page;
	return 0;
}

static void close_kernel_ring(struct ring *ring)
{
	if (ring->consumer)
		munmap(ring->consumer, getpagesize());
	if (ring->producer)
		munmap((void *)ring->producer, getpagesize() + 2 * ring->size);
	if (ring->fd > 0)
		close(ring->fd);
}

static int map_shards(struct rings *rings, struct kernel *kernel)
{
	unsigned count;
	size_t size = kernel_ring_bytes(kernel, &count);
	uint8_t *all = mmap(NULL, count * RING_STRIDE(size), PROT_READ | PROT_WRITE, MAP_SHARED,
			    kernel_map_fd(kernel, "rings"), 0);

	if (all == MAP_FAILED)
		return -errno;
	for (; rings->count < count; rings->count++) {
		struct ring_head *head = (void *)(all + rings->count * RING_STRIDE(size));

		rings->shards[rings->count] = (struct ring){.size = size,
							    .consumer = &head->consumer,
							    .producer = &head->producer,
							    .data = (void *)(head + 1)};
	}
	return 0;
}

int rings_open(struct rings *rings, struct kernel *kernel, struct error *error)
{
	int r = map_kernel_ring(&rings->lifecycle, kernel, "lifecycle");

	if (r == 0)
		r = map_kernel_ring(&rings->doorbell, kernel, "doorbell");
	if (r == 0)
		r = map_shards(rings, kernel);
	return r < 0 ? error_set(error, r, "cannot map the kernel's buffers: %m. Try a smaller --buffer-size") : 0;
}

void rings_close(struct rings *rings)
{
	close_kernel_ring(&rings->lifecycle);
	close_kernel_ring(&rings->doorbell);
	if (rings->count)
		munmap(rings->shards->data - sizeof(struct ring_head), rings->count * RING_STRIDE(rings->shards->size));
	*rings = (struct rings){};
}

static uint64_t produced(const struct ring *ring)
{
	return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

void rings_begin_pass(struct rings *rings)
{
	__atomic_store_n(rings->doorbell.consumer, produced(&rings->doorbell), __ATOMIC_RELEASE);
	rings->lifecycle.end = produced(&rings->lifecycle);
	for (struct ring *ring = rings->shards; ring < rings->shards + rings->count; ring++)
		ring->end = produced(ring);
}

static uint8_t *head_of(const struct ring *ring)
{
	return ring->data + (*ring->consumer & (ring->size - 1));
}

/* 0 while the record is being written. */
static uint32_t size_at(const uint8_t *at)
{
	uint32_t size = __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE);

	return size & BPF_RINGBUF_BUSY_BIT ? 0 : size;
}

bool ring_can_take(const struct ring *ring)
{
	return *ring->consumer < ring->end && size_at(head_of(ring));
}

uint64_t ring_head_ns(const struct ring *ring)
{
	if (*ring->consumer >= ring->end)
		return UINT64_MAX;
	return ring_can_take(ring) ? ((const struct record *)(head_of(ring) + RECORD_PREFIX))->time_ns : ring->last_ns;
}

record_list ring_take(struct ring *ring, size_t limit)
{
	uint8_t *first = head_of(ring);
	size_t size = 0, last = 0;
	record_list list = {};

	limit = MIN(limit, ring->end - *ring->consumer);
	limit = MIN(limit, (size_t)(ring->data + ring->size - first));
	for (uint32_t next; size < limit && (next = size_at(first + size));) {
		__builtin_prefetch(first + size + 512);
		last = size;
		size += RECORD_STRIDE(next);
	}
	if (size == 0)
		return list;
	vec_reserve(&list, size);
	memcpy(list.items, first, size);
	list.count = size;
	ring->last_ns = ((const struct record *)(first + last + RECORD_PREFIX))->time_ns;
	if (!ring->fd)
		memset(first, 0, size);
	__atomic_store_n(ring->consumer, *ring->consumer + size, __ATOMIC_RELEASE);
	return list;
}
