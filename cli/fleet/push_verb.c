/* tracectl fleet push */
#include "cli/fleet/push.h"
#include "cli/fleet/schema.h"
#include "cli/fleet/verbs.h"

#define NS_PER_DAY (SECONDS_PER_DAY * NS_PER_SEC)
#define NAME_MAX_BYTES 255

struct request {
	const char *socket;
	struct store_options store;
	const char *service, *host, *path;
	text_list labels;
	uint64_t expire_days;
	struct name_options names;
	bool json;
};

static void request_free(struct request *request)
{
	vec_free(&request->labels);
}

static int option_name(const struct cli_option *option, const char *text, struct error *error)
{
	if (strlen(text) > NAME_MAX_BYTES)
		return error_set(error, E2BIG, "a name has at most %d bytes", NAME_MAX_BYTES);
	return option_string(option, text, error);
}

static int option_expire(const struct cli_option *option, const char *text, struct error *error)
{
	uint64_t ns;
	int r = parse_duration(text, &ns, error);

	if (r < 0)
		return r;
	if (ns == 0 || ns % NS_PER_DAY != 0 || ns / NS_PER_DAY > EXPIRE_MAX_DAYS)
		return error_set(error, ERANGE, "\"%s\" is not a whole number of days from 1d to %dd", text,
				 EXPIRE_MAX_DAYS);
	*(uint64_t *)option->to = ns / NS_PER_DAY;
	return 0;
}

static void show(const struct push *push, struct json *json)
{
	if (!json) {
		_free_ char *sent = xasprintf("pushed, %s", format_size(push->sent_bytes).text);

		print_line(console_out(), "%s: %s, as %s on %s", push->path, push->was_stored ? "already stored" : sent,
			   push->service, push->host);
		return;
	}
	json_begin_object(json, NULL);
	json_text(json, "path", push->path);
	json_text(json, "id", push->reading->id.text);
	json_text(json, "service", push->service);
	json_text(json, "host", push->host);
	json_bool(json, "already_stored", push->was_stored);
	json_uint(json, "sent_bytes", push->sent_bytes);
	json_end_object(json);
}

static int send_one(const struct request *request, struct clickhouse *store, const struct fleet_reading *reading,
		    struct json *json, struct error *error)
{
	const struct trace_info *info = &reading->run.input.summary->info;
	_free_ char *real_path = realpath(reading->run.source.path, NULL);
	_free_ char *container = xasprintf("container=%s", info->container), *pod = xasprintf("pod=%s", info->pod);
	text_list labels = {0};
	struct push push = {
		.reading = reading,
		.service = request->service ?: reading->service,
		.host = request->host ?: info->host,
		.path = request->path ?: real_path ?: reading->run.source.path,
		.labels = &labels,
	};

	VEC_FOREACH(label, &request->labels)
		vec_push(&labels, *label);
	if (info->container[0] && !labels_have_key(&labels, container))
		vec_push(&labels, container);
	if (info->pod[0] && !labels_have_key(&labels, pod))
		vec_push(&labels, pod);
	int r = push_send(&push, store, error);

	vec_free(&labels);
	if (r < 0)
		return r;
	show(&push, json);
	return 0;
}

/* A schedule gives a bad capture up for good. */
static bool may_be_readable_later(int code)
{
	return code == -ENOMEM || code == -EMFILE || code == -ENFILE || code == -EIO || code == -EACCES ||
	       code == -EPROTONOSUPPORT;
}

/* Returns an exit status. */
static int push_one(const struct request *request, struct clickhouse *store, const struct schema *schema,
		    const char *capture, struct json *json)
{
	_cleanup_(fleet_reading_free) struct fleet_reading reading = {0};
	struct error error;
	int r = fleet_reading_take(&reading, request->socket, capture, &request->names, &error);

	if (r < 0) {
		fail_with(&error);
		return may_be_readable_later(r) ? EXIT_FAILED : EXIT_BAD_CAPTURE;
	}
	if (reading.start / SECONDS_PER_DAY < schema->first_day) {
		fail("%s is older than the %ju day%s that the store keeps; --expire changes that for the whole store",
		     request->path ?: capture, (uintmax_t)schema->expire_days, PLURAL(schema->expire_days));
		return EXIT_BAD_CAPTURE;
	}
	if (reading.start > UINT32_MAX) {
		fail("%s is dated after 2105; the clock of its host was wrong", request->path ?: capture);
		return EXIT_BAD_CAPTURE;
	}
	if (reading.run.input.summary->damages > 0)
		warning("%s is damaged; what can be read of it is pushed", request->path ?: capture);
	names_warn(reading.run.source.names);
	r = send_one(request, store, &reading, json, &error);
	return r < 0 ? fleet_fail("fleet push", r, &error) : EXIT_DONE;
}

/* A bad capture does not keep the others back. A failure of the store does. */
static int push_all(const struct request *request, char **captures, int count)
{
	_cleanup_(clickhouse_close) struct clickhouse store = {0};
	struct json json = JSON_TO(console_out());
	struct schema schema;
	struct error error;
	int status = EXIT_DONE, r = clickhouse_open(&store, &request->store, &error);

	if (r < 0)
		return fleet_fail("fleet push", r, &error);
	r = schema_prepare(&store, request->expire_days, &schema, &error);
	if (r < 0)
		return fleet_fail("fleet push", r, &error);
	r = schema_expire(&store, &schema, &error);
	if (r == -EAGAIN)
		return fleet_fail("fleet push", r, &error);
	if (r < 0)
		warning("expired captures were not removed: %s", error.text);
	if (request->json)
		json_begin_array(&json, NULL);
	for (int i = 0; i < count && (status == EXIT_DONE || status == EXIT_BAD_CAPTURE); i++)
		status = push_one(request, &store, &schema, captures[i], request->json ? &json : NULL) ?: status;
	if (request->json)
		json_end_array(&json);
	return status;
}

int fleet_fail(const char *verb, int code, const struct error *error)
{
	if (code == -EDESTADDRREQ)
		return fail_usage(verb, "%s", error->text);
	fail_with(error);
	return code == -EAGAIN ? EXIT_TRY_LATER : EXIT_FAILED;
}

int fleet_push(const struct global_options *global, int argc, char **argv)
{
	_cleanup_(request_free) struct request request = {.socket = global->socket};
	const struct cli_option options[] = {
		{"label", 0, "KEY=VALUE", "mark the captures, as in version=1.4; may be repeated", option_labels,
		 &request.labels},
		{"service", 0, "NAME", "the service (default: the target's systemd service, or its program)",
		 option_name, &request.service},
		{"host", 0, "NAME", "the host (default: the one that recorded it)", option_name, &request.host},
		{"path", 0, "PATH", "where reports should say that the capture is (default: where it is now)",
		 option_string, &request.path},
		{"expire", 0, "DURATION", "from now on, the whole store keeps captures for this long (at first 90d)",
		 option_expire, &request.expire_days},
		OPTIONS_NAMES(&request.names),
		OPTION_JSON(&request.json),
		{0},
	};
	const struct cli_option store_options[] = {OPTIONS_STORE(&request.store), {0}};
	struct command command = {
		.name = "fleet push",
		.usage = "CAPTURE... --store URL [OPTIONS]",
		.about = "Sends each capture's findings, counters and totals by stack to the store, and makes the "
			 "tables "
			 "if they are missing. Events and payloads stay here. A capture counts once, however often it "
			 "is "
			 "pushed. The exit status is 75 if the store may be back later, and 65 if a capture cannot be "
			 "pushed.",
		.groups = {{"Options", options}, {"The store", store_options}},
		.examples = "tracectl fleet push last --store https://clickhouse:8443 --label version=1.4",
		.min_operands = 1,
		.max_operands = OPERANDS_UNLIMITED,
	};

	if (!command_parse(&command, argc, argv))
		return command.status;
	if (request.path && command.operand_count > 1)
		return fail_usage(command.name, "--path goes with one capture");
	return push_all(&request, command.operands, command.operand_count);
}
