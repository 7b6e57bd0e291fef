/* Control messages: an input arrives on a socket in two pieces, and is taken as requests and as replies. */
#include <assert.h>
#include <sys/socket.h>

#include "lib/control/message.h"

static void try_settings(const Control__Request *request)
{
	_cleanup_(setting_list_free) setting_list list = {0};
	struct error error;

	if (settings_from_message(request->settings, request->n_settings, &list, &error) < 0)
		return;
	for (enum settings_use use = SETTINGS_FOR_TARGET; use <= SETTINGS_FOR_SCHEDULE; use++) {
		_cleanup_(settings_free) struct settings settings = {0};

		if (settings_parse(&list, use, &settings, &error) == 0)
			settings_change(&settings, &list, &error);
	}
}

static void try_message(struct incoming *incoming)
{
	_message_ Control__Request *request = NULL;
	_message_ Control__Reply *reply = NULL;
	struct error error;

	if (incoming_reply(incoming, &reply, &error) == 0)
		for (size_t i = 0; i < reply->n_captures; i++)
			assert(state_name(reply->captures[i]->state));
	if (incoming_request(incoming, &request, &error) < 0)
		return;
	_free_ char *name = name_from_text(request->command);

	assert(name_check(name, &error) == 0);
	assert(name_check(request->name, &error) < 0 || (!strchr(request->name, '/') && request->name[0] != '.'));
	message_free(message_copy(&request->base));
	try_settings(request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(incoming_clear) struct incoming incoming = {0};
	const struct bytes pieces[] = {{data, size / 3}, {data + size / 3, size - size / 3}};
	int pair[2], result = -EAGAIN;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		abort();
	for (size_t i = 0; i < ARRAY_SIZE(pieces) && result == -EAGAIN; i++) {
		message_send_some(pair[0], pieces[i].data, pieces[i].size, NULL);
		for (; (result = incoming_read(&incoming, pair[1], CONTROL_REQUEST_LIMIT)) == 0;
		     incoming_clear(&incoming))
			try_message(&incoming);
	}
	closep(&pair[0]);
	closep(&pair[1]);
	return 0;
}
