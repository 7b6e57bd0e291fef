#include "cli/fleet/selection.h"

#include <time.h>

#include "cli/fleet/when.h"
#include "cli/fleet/wire.h"
#include "lib/settings/store_url.h"

#define BUILD_DIGITS_MIN 6

int option_texts(const struct cli_option *option, const char *text, struct error *error)
{
	if (!*text)
		return error_set(error, EINVAL, "the name is empty");
	vec_push((text_list *)option->to, text);
	return 0;
}

bool labels_have_key(const text_list *labels, const char *label)
{
	VEC_FOREACH(other, labels)
		if (strncmp(*other, label, strcspn(label, "=") + 1) == 0)
			return true;
	return false;
}

int option_labels(const struct cli_option *option, const char *text, struct error *error)
{
	text_list *labels = option->to;
	int r = label_check(text, error);

	if (r < 0)
		return r;
	if (labels_have_key(labels, text))
		return error_set(error, EINVAL, "\"%.*s\" is given twice, and a capture has one value for each key",
				 (int)strcspn(text, "="), text);
	if (labels->count == LABELS_MAX)
		return error_set(error, E2BIG, "a capture has at most %d labels", LABELS_MAX);
	vec_push(labels, text);
	return 0;
}

int option_builds(const struct cli_option *option, const char *text, struct error *error)
{
	if (strlen(text) < BUILD_DIGITS_MIN || text[strspn(text, "0123456789abcdefABCDEF")])
		return error_set(error, EINVAL,
				 "\"%s\" is no build id: give at least %d of its hexadecimal digits, as fleet report "
				 "and readelf -n show them",
				 text, BUILD_DIGITS_MIN);
	vec_push((text_list *)option->to, text);
	return 0;
}

int option_when(const struct cli_option *option, const char *text, struct error *error)
{
	return when_parse(text, time(NULL), option->to, error);
}

static int parse_period(struct selection *side, const char *text, const char *dots, struct error *error)
{
	_free_ char *since = xstrndup(text, dots - text);
	const char *until = dots + strlen("..");
	int r = *since ? when_parse(since, time(NULL), &side->since, error) : 0;

	if (r < 0)
		return r;
	r = *until ? when_parse(until, time(NULL), &side->until, error) : 0;
	if (r < 0)
		return r;
	if (side->until && side->since >= side->until)
		return error_set(error, EINVAL, "the period \"%s\" is empty: the earlier time comes first", text);
	return 0;
}

int option_side(const struct cli_option *option, const char *text, struct error *error)
{
	struct selection *side = option->to;
	const char *dots = strstr(text, "..");

	if (starts_with(text, "build:"))
		return option_builds(&(struct cli_option){.to = &side->builds}, strchr(text, ':') + 1, error);
	if (starts_with(text, "host:"))
		return option_texts(&(struct cli_option){.to = &side->hosts}, strchr(text, ':') + 1, error);
	if (starts_with(text, "service:"))
		return option_texts(&(struct cli_option){.to = &side->services}, strchr(text, ':') + 1, error);
	if (strchr(text, '='))
		return option_labels(&(struct cli_option){.to = &side->labels}, text, error);
	if (dots)
		return parse_period(side, text, dots, error);
	return error_set(error, EINVAL, "\"%s\" is none of KEY=VALUE, build:ID, host:NAME, service:NAME and WHEN..WHEN",
			 text);
}

bool selection_is_everything(const struct selection *selection)
{
	return selection->services.count + selection->hosts.count + selection->builds.count + selection->labels.count ==
		       0 &&
	       !selection->since && !selection->until;
}

void selection_free(struct selection *selection)
{
	vec_free(&selection->services);
	vec_free(&selection->hosts);
	vec_free(&selection->builds);
	vec_free(&selection->labels);
}

static void add_one_of(struct out *sql, const char *column, const text_list *texts)
{
	if (texts->count == 0)
		return;
	out_printf(sql, " AND %s IN (", column);
	VEC_FOREACH(text, texts) {
		out_text(sql, text > texts->items ? ", " : "");
		sql_text(sql, *text);
	}
	out_char(sql, ')');
}

/* What both tables can test, so that their indexes and partitions are used. */
static void add_shared(struct out *sql, const struct selection *selection)
{
	add_one_of(sql, "service", &selection->services);
	add_one_of(sql, "host", &selection->hosts);
	if (selection->since)
		out_printf(sql, " AND start >= toDateTime(%ju)", (uintmax_t)selection->since);
	if (selection->until)
		out_printf(sql, " AND start < toDateTime(%ju)", (uintmax_t)selection->until);
}

static void add_labels_and_builds(struct out *sql, const struct selection *selection)
{
	VEC_FOREACH(label, &selection->labels) {
		_free_ char *key = xstrndup(*label, strcspn(*label, "="));

		out_text(sql, " AND labels.value[indexOf(labels.key, ");
		sql_text(sql, key);
		out_text(sql, ")] = ");
		sql_text(sql, strchr(*label, '=') + 1);
	}
	if (selection->builds.count == 0)
		return;
	out_text(sql, " AND arrayExists(id -> 0");
	VEC_FOREACH(build, &selection->builds) {
		out_text(sql, " OR position(id, lower(");
		sql_text(sql, *build);
		out_text(sql, ")) = 1");
	}
	out_text(sql, ", images.build)");
}

char *selection_of_captures(const struct selection *selection)
{
	struct out sql = OUT_TO_MEMORY;

	out_text(&sql, "1");
	for (; selection; selection = selection->within) {
		add_shared(&sql, selection);
		add_labels_and_builds(&sql, selection);
	}
	return out_take(&sql);
}

char *selection_of_totals(const struct selection *selection, const char *kind)
{
	_free_ char *captures = selection_of_captures(selection);
	struct out sql = OUT_TO_MEMORY;

	out_printf(&sql, "PREWHERE kind = '%s'", kind);
	for (; selection; selection = selection->within)
		add_shared(&sql, selection);
	out_printf(&sql, " AND push IN (SELECT push FROM @.captures FINAL WHERE %s)", captures);
	return out_take(&sql);
}
