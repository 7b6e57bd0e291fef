#include "daemon/worker/stream/descriptor_names.h"

#include "daemon/worker/stream/resource_names.h"

char *descriptor_complete(const struct record *record, struct entry *entry)
{
	const union record_args *args = record_args(record);
	bool is_made = record->type == EV_DESCRIPTOR_MADE;
	struct resource_facts facts =
		is_made ? (struct resource_facts){.kind = args->descriptor.kind, .form = args->descriptor.form}
			: args->wait.resource;
	struct resource_name name = resource_name_of(&facts, record);

	entry->data_count = 0;
	if (is_made) {
		entry->as.DESCRIPTOR_MADE.kind = name.kind;
		entry->arg_count = EVENT_ARG_COUNT(DESCRIPTOR_MADE);
	} else {
		entry->as.DESCRIPTOR_PEER = (struct args_of_DESCRIPTOR_PEER){.pid = record->pid, .fd = args->wait.fd};
		entry->arg_count = EVENT_ARG_COUNT(DESCRIPTOR_PEER);
	}
	/* A socket that is not bound has port 0. */
	const char *port = strrchr(name.address, ':');
	bool has_name = record_data(record).size > 0 && !(port && streq(port, ":0"));

	free(name.address);
	if (!has_name)
		free(TAKE_PTR(name.name));
	return name.name;
}
