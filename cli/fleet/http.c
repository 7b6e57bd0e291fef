#include "cli/fleet/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include "cli/term/memory.h"

#define LIBRARY "libcurl.so.4"
#define FUNCTIONS(X)   \
	X(easy_init)   \
	X(easy_setopt) \
	X(easy_perform) X(easy_getinfo) X(easy_cleanup) X(easy_strerror) X(slist_append) X(slist_free_all)

#define DECLARE(name) __typeof__(curl_##name) *(name);
static struct {
	FUNCTIONS(DECLARE)
} curl;

struct http {
	CURL *handle;
	struct curl_slist *plain_headers, *gzip_headers;
	char message[CURL_ERROR_SIZE];
};

static int load_library(struct error *error)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);
	bool is_whole = library != NULL;

#define RESOLVE(name) is_whole = is_whole && (curl.name = dlsym(library, "curl_" #name));
	FUNCTIONS(RESOLVE)
	if (!library)
		memory_suspect();
	return is_whole ? 0 : error_set(error, ELIBACC, "%s; tracectl fleet needs the package libcurl4", dlerror());
}

static size_t take_reply(char *data, size_t size, size_t count, void *context)
{
	struct out *reply = context;

	if (reply->used + size * count > HTTP_REPLY_MAX)
		return 0;
	out_bytes(reply, data, size * count);
	return size * count;
}

int http_open(const struct http_options *options, struct http **result, struct error *error)
{
	int r = load_library(error);

	if (r < 0)
		return r;
	CURL *handle = curl.easy_init();

	if (!handle)
		return error_set(error, ENOMEM, "libcurl cannot start");
	struct http *http = xcalloc(1, sizeof(*http));

	http->handle = handle;
	http->plain_headers = curl.slist_append(curl.slist_append(NULL, "Content-Type: text/plain"), "Expect:");
	http->gzip_headers =
		curl.slist_append(curl.slist_append(NULL, "Content-Type: application/octet-stream"), "Expect:");
	http->gzip_headers = curl.slist_append(http->gzip_headers, "Content-Encoding: gzip");
	curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, http->message);
	curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_reply);
	curl.easy_setopt(handle, CURLOPT_USERAGENT, "tracectl/" TRACERD_VERSION);
	curl.easy_setopt(handle, CURLOPT_USERNAME, options->user);
	curl.easy_setopt(handle, CURLOPT_PASSWORD, options->password);
	curl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)MIN(MAX(options->timeout_ns / NS_PER_MS, 1), INT32_MAX));
	/* An http_proxy that was set for something else must not be handed the password. */
	curl.easy_setopt(handle, CURLOPT_PROXY, "");
	if (options->ca_file) {
		curl.easy_setopt(handle, CURLOPT_CAINFO, options->ca_file);
		curl.easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
	*result = http;
	return 0;
}

void http_close(struct http *http)
{
	if (!http)
		return;
	curl.easy_cleanup(http->handle);
	curl.slist_free_all(http->plain_headers);
	curl.slist_free_all(http->gzip_headers);
	free(http);
}

static int explain(const struct http *http, CURLcode code, struct error *error)
{
	const char *message = http->message[0] ? http->message : curl.easy_strerror(code);

	switch (code) {
	case CURLE_PEER_FAILED_VERIFICATION:
		return error_set(error, EKEYREJECTED,
				 "its certificate is not trusted (%s); --ca-file names a private authority", message);
	case CURLE_SSL_CACERT_BADFILE:
		return error_set(error, EINVAL, "the authorities' certificates cannot be read (%s)", message);
	case CURLE_UNSUPPORTED_PROTOCOL:
	case CURLE_WEIRD_SERVER_REPLY:
		return error_set(error, EPROTO, "it does not speak HTTP (%s); ClickHouse's usual port for that is 8123",
				 message);
	case CURLE_WRITE_ERROR:
		return error_set(error, EFBIG, "its answer is too large; ask for fewer rows");
	default:
		return error_set(error, EAGAIN, "%s", message);
	}
}

int http_post(struct http *http, const char *url, struct bytes body, bool is_gzip, struct out *reply,
	      struct error *error)
{
	long status = 0;

	http->message[0] = '\0';
	reply->used = 0;
	curl.easy_setopt(http->handle, CURLOPT_URL, url);
	curl.easy_setopt(http->handle, CURLOPT_HTTPHEADER, is_gzip ? http->gzip_headers : http->plain_headers);
	curl.easy_setopt(http->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
	curl.easy_setopt(http->handle, CURLOPT_POSTFIELDS, body.data);
	curl.easy_setopt(http->handle, CURLOPT_WRITEDATA, reply);
	/* libcurl repeats a request by itself if a connection that it reused is closed without an answer. */
	curl.easy_setopt(http->handle, CURLOPT_FRESH_CONNECT, (long)is_gzip);
	CURLcode code = curl.easy_perform(http->handle);

	/* Names are resolved in a thread. */
	if (code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_OUT_OF_MEMORY)
		memory_suspect();
	if (code != CURLE_OK)
		return explain(http, code, error);
	curl.easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &status);
	return (int)status;
}
