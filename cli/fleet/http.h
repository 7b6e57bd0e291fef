/* HTTP POSTs by libcurl. The library is loaded on first use: with the 30 others that it needs, linking it would make
 * every start of tracectl five times slower. */
#pragma once

#include "lib/base/error.h"
#include "lib/text/out.h"

#define HTTP_REPLY_MAX (256 * MIB)

struct http_options {
	const char *user, *password;
	const char *ca_file; /* NULL for the system's authorities */
	uint64_t timeout_ns; /* of each request */
};

struct http;

int http_open(const struct http_options *options, struct http **result, struct error *error);
void http_close(struct http *http);

/* Returns the HTTP status, with the body in `reply`; or -EAGAIN if the server was not reached or did not answer, or
 * another negative errno. With `is_gzip`, the request is never sent a second time. */
int http_post(struct http *http, const char *url, struct bytes body, bool is_gzip, struct out *reply,
	      struct error *error);
