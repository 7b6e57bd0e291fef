#include "lib/settings/store_url.h"

#include <stdio.h>
#include <strings.h>

#include "lib/text/units.h"

#define DIGITS "0123456789"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
#define HOST_MAX 253

/* The length of the name or address that `text` begins with. */
static size_t host_length(const char *text)
{
	if (text[0] != '[')
		return strspn(text, WORD ".-");
	size_t inside = strspn(text + 1, DIGITS "abcdefABCDEF:.");

	return inside > 0 && text[1 + inside] == ']' ? inside + 2 : 0;
}

int store_url_parse(const char *text, struct store_url *url, struct error *error)
{
	struct store_url parsed;

	if (strpbrk(text, "@?#"))
		return error_set(error, EINVAL,
				 "a store's URL takes no user, password or parameters, because others can read it; "
				 "put the password in a file");
	if (strncasecmp(text, "http://", strlen("http://")) != 0 &&
	    strncasecmp(text, "https://", strlen("https://")) != 0)
		return error_set(error, EINVAL,
				 "a store's URL begins with https:// or http://, as in https://clickhouse:8443");
	const char *host = strchr(text, '/') + 2, *at = host + host_length(host);

	if (at == host || at - host > HOST_MAX || (*at && *at != ':' && *at != '/'))
		return error_set(error, EINVAL, "the store's URL has no valid host");
	if (*at == ':') {
		_free_ char *digits = xstrndup(at + 1, strcspn(at + 1, "/"));
		uint64_t port;

		if (strlen(digits) > strlen("65535") || digits[strspn(digits, DIGITS)] ||
		    parse_uint(digits, 1, UINT16_MAX, &port, NULL) < 0)
			return error_set(error, EINVAL, "the port in the store's URL must be from 1 to 65535");
		at += 1 + strlen(digits);
	}
	const char *database = at + (*at == '/');
	size_t length = strspn(database, WORD);

	if (length >= sizeof(parsed.database) || (database[length] && !streq(database + length, "/")))
		return error_set(error, EINVAL,
				 "the path of a store's URL names its database, in at most %zu letters, digits and "
				 "underscores",
				 sizeof(parsed.database) - 1);
	snprintf(parsed.server, sizeof(parsed.server), "%.*s", (int)(at - text), text);
	if (length > 0)
		snprintf(parsed.database, sizeof(parsed.database), "%.*s", (int)length, database);
	else
		snprintf(parsed.database, sizeof(parsed.database), STORE_DEFAULT_DATABASE);
	*url = parsed;
	return 0;
}

int label_check(const char *text, struct error *error)
{
	const char *equals = strchr(text, '=');

	if (!equals || equals == text || !equals[1])
		return error_set(error, EINVAL, "\"%s\" is no label: write KEY=VALUE, such as version=1.4", text);
	if (equals - text > LABEL_KEY_MAX || strlen(equals + 1) > LABEL_VALUE_MAX)
		return error_set(error, EINVAL, "a label's key has at most %d bytes, and its value %d", LABEL_KEY_MAX,
				 LABEL_VALUE_MAX);
	if (equals[-1] == ' ' || equals[1] == ' ')
		return error_set(error, EINVAL, "the label \"%s\" has a space beside its =; write KEY=VALUE", text);
	return 0;
}
