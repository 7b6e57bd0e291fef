#include "daemon/worker/stream/resource_names.h"

#include <arpa/inet.h>

static char *host_text(const __u64 words[2])
{
	char text[INET6_ADDRSTRLEN];
	struct in6_addr address;

	memcpy(&address, words, sizeof(address));
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return xstrdup(inet_ntop(AF_INET, &address.s6_addr32[3], text, sizeof(text)));
	return xasprintf("[%s]", inet_ntop(AF_INET6, &address, text, sizeof(text)));
}

static void name_inet(struct resource_name *result, const struct resource_facts *facts, struct bytes data)
{
	const char *protocol = facts->kind == RESOURCE_TCP ? "TCP" : "UDP";
	bool listens = facts->traits & RESOURCE_LISTENING;
	struct endpoints ends;

	if (data.size != sizeof(ends))
		return;
	memcpy(&ends, data.data, sizeof(ends));
	_free_ char *host = host_text(listens ? ends.local : ends.remote);

	result->address = xasprintf("%s:%u", host, listens ? ends.local_port : ends.remote_port);
	if (listens)
		result->name = xasprintf("%s at %s", protocol, result->address);
	else if (facts->traits & RESOURCE_ACCEPTED) /* a client's port says nothing, and differs each time */
		result->name = xasprintf("%s from %s to port %u", protocol, host, ends.local_port);
	else
		result->name = xasprintf("%s to %s", protocol, result->address);
}

/* An abstract name begins with a zero byte and may have more. They are shown as `ss` shows them. */
static char *unix_address(struct bytes data)
{
	if (data.data[0] != '\0')
		return xstrndup(data.data, strnlen((const char *)data.data, data.size));
	char *text = xcalloc(data.size + 1, 1);

	for (size_t i = 0; i < data.size; i++)
		text[i] = (char)(data.data[i] ? data.data[i] : '@');
	return text;
}

static void name_unix(struct resource_name *result, const struct resource_facts *facts, struct bytes data)
{
	if (data.size == 0)
		return;
	const char *relation = facts->traits & RESOURCE_CONNECTED  ? "to"
			       : facts->traits & RESOURCE_ACCEPTED ? "accepted at"
								   : "at";

	result->address = unix_address(data);
	result->name = xasprintf("Unix socket %s %s", relation, result->address);
}

/* Its path is its type, such as "/[eventfd]" or "/inotify". */
static void name_pseudo(struct resource_name *result, const char *path)
{
	path += strspn(path, "/[");
	result->name = xstrndup(path, strcspn(path, "]"));
	if (streq(result->name, "eventfd"))
		result->kind = RESOURCE_EVENTFD;
	else if (streq(result->name, "timerfd"))
		result->kind = RESOURCE_TIMER;
	else if (streq(result->name, "signalfd"))
		result->kind = RESOURCE_SIGNAL;
	else if (streq(result->name, "eventpoll") || streq(result->name, "io_uring"))
		result->kind = RESOURCE_POLL;
}

static char *kernel_lock_name(enum resource_form form, const char *path)
{
	switch (form) {
	case FORM_MMAP_LOCK:
		return xstrdup("the process's mmap lock");
	case FORM_INODE_LOCK:
		return xasprintf("the inode lock of %s", path);
	case FORM_POSITION_LOCK:
		return xasprintf("the file position lock of %s", path);
	case FORM_MUTEX:
		return xstrdup("a kernel mutex");
	default:
		return xstrdup("a kernel read-write semaphore");
	}
}

static char *plain_name(const struct resource_facts *facts, const char *path)
{
	switch (facts->kind) {
	case RESOURCE_PIPE:
		return facts->form == FORM_UNNAMED ? xasprintf("pipe:[%llu]", facts->number) : xstrdup(path);
	case RESOURCE_UNIX:
	case RESOURCE_TCP:
	case RESOURCE_SOCKET:
		return xasprintf("socket:[%llu]", facts->number);
	case RESOURCE_POLL:
		return xstrdup(facts->form == FORM_URING      ? "io_uring"
			       : facts->form == FORM_POLL_SET ? "several descriptors"
							      : "epoll");
	case RESOURCE_SHARED_FUTEX:
		/* That is the kernel's name for shared memory with no file. */
		return xasprintf("%s+0x%llx", streq(path, "/dev/zero") ? "shared memory" : path, facts->amount);
	case RESOURCE_SYSV_SEMAPHORE:
		return xasprintf("System V semaphore set %llu", facts->number);
	case RESOURCE_SYSV_QUEUE:
		return xasprintf("System V message queue %llu", facts->number);
	case RESOURCE_CHILD:
		return facts->number ? xasprintf("child %llu", facts->number) : xstrdup("any child");
	case RESOURCE_TIMER:
		return xstrdup("a timer");
	case RESOURCE_SIGNAL:
		return xstrdup("a signal");
	case RESOURCE_DISK:
		return xstrdup("a disk");
	case RESOURCE_CPU:
		return xstrdup("a CPU");
	case RESOURCE_MAPPING:
		return xstrdup(*path ? path : facts->form == FORM_UNNAMED ? "anonymous memory" : "an unknown mapping");
	case RESOURCE_MEMORY:
	case RESOURCE_QUOTA:
		return xstrdup(*path ? path : facts->amount ? "/" : "the machine's memory");
	case RESOURCE_KERNEL_LOCK:
		return kernel_lock_name(facts->form, path);
	default:
		return xstrdup(path);
	}
}

static char *path_of(const struct record *record)
{
	if ((record->marks & RECORD_DATA_MASK) != RECORD_PATH)
		return xstrdup("");
	_free_ char *path = record_path(record);

	return record->flags & ENTRY_DATA_TRUNCATED ? xasprintf("...%s", path) : TAKE_PTR(path);
}

struct resource_name resource_name_of(const struct resource_facts *facts, const struct record *record)
{
	struct resource_name result = {.kind = facts->kind};
	_free_ char *path = path_of(record);

	if (facts->kind == RESOURCE_TCP || facts->form == FORM_UDP)
		name_inet(&result, facts, record_data(record));
	else if (facts->kind == RESOURCE_UNIX)
		name_unix(&result, facts, record_data(record));
	else if (facts->form == FORM_PSEUDO)
		name_pseudo(&result, path);
	if (!result.name)
		result.name = plain_name(facts, path);
	if (!result.address)
		result.address = xstrdup("");
	return result;
}
