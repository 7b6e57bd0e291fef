/* Incidents: faults that an on-call engineer meets, and healthy twins of them, on which `tracectl why` is scored.
 * docs/testing.md says how to run and add them. */
#pragma once

#include "tests/harness/cgroups.h"
#include "tests/harness/live.h"

struct scene;

struct incident {
	const char *name;
	void (*stage)(struct scene *scene);
	const char *with;  /* for `stage`: the mode of a program, or the statements of a client */
	const char *cause; /* of the first finding; NULL for a healthy twin, which must have none */
	/* What that finding must name; "a|b" takes either. NULL if `stage` knows it, as with a port. */
	const char *culprit;
};

/* The table (table.c) */

extern const struct incident incidents[];
extern const size_t incident_count;

/* A staged incident (scene.c) */

#define MAX_ACTORS 8
#define PROGRAM(name) build_path(fmt("tests/incidents/%s", name))
#define HTTP_REQUEST "GET / HTTP/1.1\r\nHost: shop\r\n\r\n"
#define HTTP_REPLY_END "done\n"

struct scene {
	const char *with, *culprit; /* at first the table's */
	struct process *target;
	struct process *actors[MAX_ACTORS]; /* they must last until the capture has ended */
	size_t actor_count;
};

struct process *scene_add(struct scene *scene, struct process *actor);
/* Adds a program of programs/ once it is ready. */
struct process *scene_start(struct scene *scene, const char *const *command);
/* Adds programs/client.c. */
void scene_client(struct scene *scene, const char *address, unsigned connections, unsigned pause_ms,
		  const char *request, const char *reply_end);
/* A path that runs one of programs/ under another process name. */
const char *program_as(const char *program, const char *name);
/* A wrapper that confines a command to one CPU, always the same, and not that of a client without pauses. */
const char *const *on_one_cpu(void);

/* Staging: programs of our own (own_programs.c) */

void stage_service(struct scene *scene);
void stage_service_flat_out(struct scene *scene);
void stage_service_with_archive(struct scene *scene);
void stage_service_with_helper(struct scene *scene);
void stage_backend(struct scene *scene);
void stage_backend_on_unix_socket(struct scene *scene);
void stage_event_loop(struct scene *scene);
void stage_event_loop_flat_out(struct scene *scene);
void stage_batch(struct scene *scene);
void stage_batch_with_data(struct scene *scene);
void stage_batch_short_of_memory(struct scene *scene);
void stage_batch_under_quota(struct scene *scene);
void stage_batch_at_low_priority(struct scene *scene);
void stage_pipeline(struct scene *scene);
void stage_stuck(struct scene *scene);
void stage_ledger(struct scene *scene);
void stage_ranking(struct scene *scene);

/* Staging: Debian's servers (debian_servers.c) */

void stage_postgres_one_client(struct scene *scene);
void stage_postgres_many_clients(struct scene *scene);
void stage_postgres_light_load(struct scene *scene);
void stage_postgres_open_transaction(struct scene *scene);
void stage_nginx_proxy(struct scene *scene);
void stage_nginx_gzip(struct scene *scene);
void stage_nginx_under_quota(struct scene *scene);
void stage_nginx_within_quota(struct scene *scene);
void stage_redis_idle(struct scene *scene);
void stage_redis_flat_out(struct scene *scene);
void stage_redis_periodic_command(struct scene *scene);
void stage_redis_fsync(struct scene *scene);
void stage_redis_backlog(struct scene *scene);
void stage_memcached(struct scene *scene);
void stage_memcached_with_neighbours(struct scene *scene);

/* Staging: growth, and what only looks like it (growth.c) */

void stage_shop(struct scene *scene);
void stage_busy_shop(struct scene *scene);
void stage_nginx_forgotten_connections(struct scene *scene);
void stage_redis_full_cache(struct scene *scene);

/* Staging: Java (java.c) */

void stage_java(struct scene *scene);
void stage_java_flat_out(struct scene *scene);

/* Staging: Python (python.c) */

void stage_python(struct scene *scene);
void stage_python_threads(struct scene *scene);
void stage_python_threads_flat_out(struct scene *scene);

/* Staging: Go (go.c) */

void stage_go(struct scene *scene);
void stage_go_flat_out(struct scene *scene);

/* Staging: node (node.c) */

void stage_node(struct scene *scene);
void stage_node_flat_out(struct scene *scene);

/* Recording and judging (trial.c) */

struct verdict {
	bool is_right;
	const char *text; /* what was found, and what was expected if that differs */
};

/* Stages it and runs `tracectl why`. The new directory `dir` gets the capture, the answer and the expectation. */
void incident_record(const struct incident *incident, const char *dir);
/* Compares the summary of the capture in such a directory with its expectation. */
struct verdict incident_judge(const char *dir);
/* The value for --max-overhead, or NULL for the default. */
const char *incident_limit(void);
