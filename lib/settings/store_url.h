/* Where a fleet's store is, and the labels that go with a capture. tracectl and schedules accept the same. */
#pragma once

#include "lib/base/error.h"

#define STORE_DEFAULT_DATABASE "tracerd"
#define LABELS_MAX 32
#define LABEL_KEY_MAX 128
#define LABEL_VALUE_MAX 1024

struct store_url {
	char server[320];  /* "https://host:8443" */
	char database[64]; /* letters, digits and underscores */
};

/* http(s)://HOST[:PORT][/DATABASE]. An error never quotes the text, which may hold a password. */
int store_url_parse(const char *text, struct store_url *url, struct error *error);
/* KEY=VALUE, in which the first = divides the two. */
int label_check(const char *text, struct error *error);
