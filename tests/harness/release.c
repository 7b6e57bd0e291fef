#include "tests/harness/release.h"

enum type_bit {
	TYPE_NULL = 1 << 0,
	TYPE_BOOLEAN = 1 << 1,
	TYPE_NUMBER = 1 << 2,
	TYPE_STRING = 1 << 3,
	TYPE_ARRAY = 1 << 4,
	TYPE_OBJECT = 1 << 5,
};

const char *kept_path(const char *relative)
{
	return source_path(fmt("tests/data/release/%s", relative));
}

json_t *kept_json(const char *relative)
{
	return parse_json_values(file_text(kept_path(relative)));
}

const char *release_tracectl(void)
{
	const char *path = build_path("release/tracectl");

	require_file(path, "release 0.1.0 is built from the git history, which is absent or shallow here");
	return path;
}

json_t *parse_json_values(const char *text)
{
	json_t *values = parse_json("[]");

	while (text[strspn(text, " \n")]) {
		json_error_t error;
		json_t *value =
			json_loads(text, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);

		check(value, "%s in: %s", error.text, text);
		json_array_append_new(values, value);
		text += error.position;
	}
	return values;
}

static enum type_bit type_of(const json_t *value)
{
	if (json_is_boolean(value))
		return TYPE_BOOLEAN;
	if (json_is_number(value))
		return TYPE_NUMBER;
	if (json_is_string(value))
		return TYPE_STRING;
	if (json_is_array(value))
		return TYPE_ARRAY;
	return json_is_object(value) ? TYPE_OBJECT : TYPE_NULL;
}

static const char *type_names(json_int_t types)
{
	static const char *const names[] = {"null", "boolean", "number", "string", "array", "object"};
	const char *text = "";

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (types & 1 << i)
			text = fmt("%s%s%s", text, *text ? " or " : "", names[i]);
	return *text ? text : "absent";
}

/* `types` maps each path, such as ".rows[].name", to the type_bits of the values there. */
static void collect_types(json_t *types, const char *path, json_t *value)
{
	json_int_t known = json_integer_value(json_object_get(types, path));
	const char *key;
	json_t *child;

	json_object_set_new(types, path, json_integer(known | type_of(value)));
	for (size_t i = 0; i < json_array_size(value); i++)
		collect_types(types, fmt("%s[]", path), json_array_get(value, i));
	json_object_foreach(value, key, child)
	{
		collect_types(types, fmt("%s.%s", path, key), child);
	}
}

static bool types_are_kept(json_int_t before, json_int_t after)
{
	if (before == TYPE_NULL)
		return after != 0;
	return after == before || after == (before & ~TYPE_NULL);
}

size_t assert_keys_kept(json_t *old, json_t *new, const char *what)
{
	json_t *old_types = parse_json("{}"), *new_types = parse_json("{}"), *types;
	const char *path, *changes = "";
	size_t keys = 0;

	collect_types(old_types, "", old);
	collect_types(new_types, "", new);
	json_object_foreach(old_types, path, types)
	{
		json_int_t before = json_integer_value(types);
		json_int_t after = json_integer_value(json_object_get(new_types, path));

		/* An array may be empty today, as when a warning was wrong. That loses a key only if it held objects.
		 */
		bool is_element = *path && path[strlen(path) - 1] == ']';

		if (is_element && after == 0)
			continue;
		if (!types_are_kept(before, after))
			changes =
				fmt("%s\n  %s was %s and is %s", changes, path, type_names(before), type_names(after));
		keys += *path && !is_element;
	}
	check(!*changes, "%s:%s", what, changes);
	return keys;
}

size_t assert_prints_the_releases_keys(const char *const *arguments)
{
	arguments = argv_join(arguments, ARGV("--json"));
	struct process *old = run(argv_join(ARGV(release_tracectl()), arguments));
	struct process *new = run(argv_join(ARGV(TRACECTL), arguments));

	check(old->status == new->status, "%s ends with %d, and the release with %d:\n%s%s", new->command, new->status,
	      old->status, new->err, old->err);
	return assert_keys_kept(parse_json_values(old->out), parse_json_values(new->out), new->command);
}
