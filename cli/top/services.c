#include "cli/top/services.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/report/report.h"
#include "lib/control/container.h"
#include "lib/control/target.h"

/* Set in a key of `users` that is a cgroup's id, and not a resource's. */
#define CGROUP_KEY (UINT64_C(1) << 63)

static bool has_suffix(const char *text, const char *suffix)
{
	return streq(strrchr(text, '.') ?: "", suffix);
}

bool target_is_one_service(const struct target *target)
{
	if (target->kind == TARGET_PIDS)
		return target->pids.count == 1;
	if (target->kind == TARGET_UNIT)
		return !has_suffix(target->text, ".slice");
	return target->kind != TARGET_SYSTEM && target->kind != TARGET_CGROUP;
}

static struct service service_named(const char *name, const char *cgroup)
{
	return (struct service){.key = hash_text(hash_text(0, name), cgroup ?: ""),
				.name = xstrdup(name),
				.cgroup = cgroup ? xstrdup(cgroup) : NULL};
}

/* The cgroups below a unit or a container are its own affair. */
static struct service service_up_to(const char *name, const char *cgroup, const char *part)
{
	const char *end = strchrnul(strstr(cgroup, part) ?: cgroup, '/');
	_free_ char *path = xstrndup(cgroup, end - cgroup);

	return service_named(name, path);
}

struct service service_of_cgroup(const char *cgroup)
{
	struct container container = container_in(cgroup);
	_free_ char *unit = cgroup_unit(cgroup);

	if (container.id[0]) {
		_free_ char *name = xasprintf("container %.*s", CONTAINER_SHORT_ID_LENGTH, container.id);

		return service_up_to(name, cgroup, container.id);
	}
	if (!unit)
		return streq(cgroup, "/") ? (struct service){0} : service_named(cgroup, cgroup);
	/* A login session or a terminal holds whatever its user happens to run. */
	bool is_session = starts_with(cgroup, "/user.slice/") && !starts_with(unit, "run-");

	if (streq(unit, "init.scope") || (is_session && has_suffix(unit, ".scope")))
		return (struct service){0};
	return service_up_to(unit, cgroup, unit);
}

void service_free(struct service *service)
{
	free(service->name);
	free(service->cgroup);
	*service = (struct service){0};
}

static uint64_t start_key(uint64_t pid, uint64_t start_time)
{
	return hash_mix(hash_mix(0, pid), start_time);
}

struct member *service_map_find(const struct service_map *service_map, uint32_t pid)
{
	struct member **member = map_get(&service_map->by_pid, pid);

	return member ? *member : NULL;
}

static const struct member *find_parent(const struct service_map *service_map, const struct member *member)
{
	return service_map_find(service_map, member->peer_of ?: member->parent_pid);
}

static bool announces_process(const struct entry *entry)
{
	return entry->type == EV_PROGRAM_START || entry->type == EV_SYNC_PROCESS;
}

/* The arguments of PROGRAM_START are the first of SYNC_PROCESS's. */
static void see_process(struct service_map *service_map, const struct entry *entry)
{
	const struct args_of_SYNC_PROCESS *args = &entry->as.SYNC_PROCESS;
	struct member **member = map_put(&service_map->by_start, start_key(args->pid, args->start_time), NULL);

	if (!*member) {
		*member = xcalloc(1, sizeof(**member));
		**member = (struct member){.pid = args->pid,
					   .parent_pid = args->parent,
					   .peer_of = entry->type == EV_SYNC_PROCESS ? args->peer_of : 0,
					   .start_time = args->start_time,
					   .service = NO_SERVICE};
		(*member)->parent = find_parent(service_map, *member);
		vec_push(&service_map->members, *member);
	}
	*(struct member **)map_put(&service_map->by_pid, args->pid, NULL) = *member;
}

/* An entry that has no thread may name its process first. */
static uint32_t pid_of(const struct entry *entry)
{
	const struct event *event = &event_table[entry->type];

	if (entry->tid)
		return entry->pid;
	return event->arg_count > 0 && streq(event->args[0].name, "pid") ? entry->arg[0] : 0;
}

static void note_use(struct service_map *service_map, uint64_t key, struct member *member)
{
	member_list *users = map_put(&service_map->users, key, NULL);

	VEC_FOREACH(user, users)
		if (*user == member)
			return;
	vec_push(users, member);
}

static void see_entry_of(struct service_map *service_map, struct member *member, const struct entry *entry)
{
	if (announces_process(entry) || entry->type == EV_PROCESS_EXEC ||
	    (entry->type == EV_THREAD_NAME && entry->tid == member->pid))
		snprintf(member->name, sizeof(member->name), "%.*s", entry->data_count ? (int)entry->data[0].size : 0,
			 entry->data_count ? (const char *)entry->data[0].data : "");
	switch (entry->type) {
	case EV_PROGRAM_EXIT:
		member->has_exited = true;
		break;
	case EV_WAIT_FOR:
		note_use(service_map, entry->as.WAIT_FOR.resource, member);
		if (entry->as.WAIT_FOR.limit)
			note_use(service_map, entry->as.WAIT_FOR.limit, member);
		break;
	case EV_REPLY_WAIT:
		note_use(service_map, entry->as.REPLY_WAIT.resource, member);
		break;
	case EV_SHARED_FUTEX:
		note_use(service_map, entry->as.SHARED_FUTEX.resource, member);
		break;
	case EV_PROCESS_RESOURCES:
		if (entry->as.PROCESS_RESOURCES.cpu_cgroup)
			note_use(service_map, CGROUP_KEY | entry->as.PROCESS_RESOURCES.cpu_cgroup, member);
		if (entry->as.PROCESS_RESOURCES.memory_cgroup)
			note_use(service_map, CGROUP_KEY | entry->as.PROCESS_RESOURCES.memory_cgroup, member);
		if (service_map->readings_ns.count == 0 ||
		    service_map->readings_ns.items[service_map->readings_ns.count - 1] < entry->time_ns)
			vec_push(&service_map->readings_ns, entry->time_ns);
		break;
	default:
		break;
	}
}

/* Its name is NULL if the process is gone, or if the id is another's by now or in our PID namespace. */
static struct service service_in_proc(const struct member *member)
{
	_free_ char *cgroup = member->has_exited ? NULL : cgroup_of_process((pid_t)member->pid);
	uint64_t tick_ns = NS_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK);
	struct process_facts facts;

	if (member->has_exited || process_facts((pid_t)member->pid, &facts) < 0 ||
	    facts.start_ticks != member->start_time / tick_ns)
		return (struct service){0};
	/* No program's name is this long. */
	if (facts.kernel_thread)
		return service_named("[kernel threads]", NULL);
	struct service service = service_of_cgroup(cgroup ?: "/");

	return service.name ? service : service_named(member->name, NULL);
}

static struct service service_of_named(const struct member *member)
{
	_free_ char *name = xasprintf("%s/%u", member->name, member->pid);
	struct service service = service_named(name, NULL);

	service.key = start_key(member->pid, member->start_time);
	return service;
}

/* Its name is NULL if the process is to go with its parent. */
static struct service own_service(const struct service_map *service_map, const struct member *member)
{
	if (target_is_one_service(service_map->target))
		return service_named(service_map->target_name, NULL);
	if (service_map->target->kind == TARGET_PIDS) {
		VEC_FOREACH(pid, &service_map->target->pids)
			if (*pid == member->pid)
				return service_of_named(member);
		return (struct service){0};
	}
	return service_in_proc(member);
}

static struct service service_copy(const struct service *service)
{
	struct service copy = service_named(service->name, service->cgroup);

	copy.key = service->key;
	return copy;
}

/* Takes the service over. */
static void join(struct service_map *service_map, struct map *indices, struct member *member, struct service service)
{
	bool is_new;
	uint32_t *index = map_put(indices, service.key, &is_new);

	if (is_new) {
		*index = service_map->services.count;
		vec_push(&service_map->services, service_copy(&service));
	}
	member->service = *index;
	*(struct service *)map_put(&service_map->known, start_key(member->pid, member->start_time), NULL) = service;
}

static uint32_t service_of_ancestor(const struct service_map *service_map, const struct member *member)
{
	/* Ids that were used again can make a circle. */
	for (size_t steps = 0; member && steps < service_map->members.count; member = member->parent, steps++)
		if (member->service != NO_SERVICE)
			return member->service;
	return NO_SERVICE;
}

static void forget_known(struct map *known)
{
	MAP_FOREACH(struct service, service, known)
		service_free(service);
	map_free(known);
}

static void assign_services(struct service_map *service_map)
{
	_cleanup_(forget_known) struct map earlier = TAKE(service_map->known, MAP_OF(struct service));
	_cleanup_(map_free) struct map indices = MAP_OF(uint32_t);

	VEC_FOREACH(each, &service_map->members) {
		struct member *member = *each;

		if (member->peer_of)
			continue;
		struct service service = own_service(service_map, member);
		struct service *known = map_get(&earlier, start_key(member->pid, member->start_time));

		if (!service.name && known)
			service = TAKE(*known, (struct service){0});
		if (service.name)
			join(service_map, &indices, member, service);
	}
	VEC_FOREACH(each, &service_map->members) {
		struct member *member = *each;
		uint32_t index = service_of_ancestor(service_map, member);

		if (member->service == NO_SERVICE && !member->peer_of)
			join(service_map, &indices, member,
			     index == NO_SERVICE ? service_named(member->name, NULL)
						 : service_copy(&service_map->services.items[index]));
	}
	VEC_FOREACH(member, &service_map->members)
		if (service_of_ancestor(service_map, *member) != NO_SERVICE)
			vec_push(&(*member)->hosts, service_of_ancestor(service_map, *member));
}

static void clear(struct service_map *service_map)
{
	VEC_FOREACH(service, &service_map->services)
		service_free(service);
	vec_free(&service_map->services);
	VEC_FOREACH(member, &service_map->members) {
		vec_free(&(*member)->hosts);
		free(*member);
	}
	vec_free(&service_map->members);
	MAP_FOREACH(member_list, users, &service_map->users)
		vec_free(users);
	map_free(&service_map->users);
	map_free(&service_map->by_start);
	map_free(&service_map->by_pid);
	vec_free(&service_map->readings_ns);
}

static bool is_of_cgroup(const struct entry *entry)
{
	return entry->type == EV_CGROUP_CPU || entry->type == EV_CGROUP_MEMORY;
}

void service_map_read(struct service_map *service_map, struct reader *reader)
{
	_cleanup_(map_free) struct map outer = MAP_OF(bool);

	clear(service_map);
	service_map->by_start = service_map->by_pid = MAP_OF(struct member *);
	service_map->users = MAP_OF(member_list);
	for (const struct entry *entry; (entry = reader_next(reader));) {
		if (announces_process(entry))
			see_process(service_map, entry);
		/* CGROUP_MEMORY begins with the same two arguments. */
		if (is_of_cgroup(entry))
			map_put(&outer, CGROUP_KEY | entry->as.CGROUP_CPU.above, NULL);
		struct member *member = service_map_find(service_map, pid_of(entry));

		if (member)
			see_entry_of(service_map, member, entry);
	}
	/* A resync lists processes in no order, so a parent may have come after its child. */
	VEC_FOREACH(member, &service_map->members)
		(*member)->parent = (*member)->parent ?: find_parent(service_map, *member);
	/* A cgroup that contains others may limit any process. */
	MAP_FOREACH(bool, cgroup, &outer) {
		member_list *users = map_get(&service_map->users, map_key(cgroup));

		if (users)
			vec_free(users);
		map_remove(&service_map->users, map_key(cgroup));
	}
	service_map->from_ns = reader_summary(reader)->from_ns;
	service_map->to_ns = reader_summary(reader)->to_ns;
	assign_services(service_map);
}

bool service_map_follow(struct service_map *service_map, const struct entry *entry, struct member *const **members,
			size_t *count)
{
	if (entry->type == EV_RESOURCE || entry->type == EV_OTHER_END || is_of_cgroup(entry)) {
		/* Each begins with its id. */
		const member_list *users =
			map_get(&service_map->users, (is_of_cgroup(entry) ? CGROUP_KEY : 0) | entry->arg[0]);

		*members = users ? users->items : NULL;
		*count = users ? users->count : 0;
		return users || !is_of_cgroup(entry);
	}
	if (announces_process(entry))
		see_process(service_map, entry);
	*members = map_get(&service_map->by_pid, pid_of(entry));
	*count = *members != NULL;
	return entry->tid || pid_of(entry);
}

void service_map_free(struct service_map *service_map)
{
	clear(service_map);
	forget_known(&service_map->known);
}
