/* The live view's services and layout. */
#include <locale.h>

#include "cli/top/view.h"
#include "tests/unit/command.h"

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void cgroups_make_up_services(void **state __attribute__((unused)))
{
	static const struct {
		const char *cgroup, *name, *top;
	} cases[] = {
		{.cgroup = "/"},
		{.cgroup = "/init.scope"},
		{.cgroup = "/user.slice/user-1000.slice/session-3.scope"},
		{.cgroup = "/user.slice/user-1000.slice/user@1000.service/app.slice/tmux-spawn-1.scope"},
		{"/system.slice/nginx.service", "nginx.service", "/system.slice/nginx.service"},
		{"/system.slice/udev.service/workers", "udev.service", "/system.slice/udev.service"},
		{"/user.slice/user@1.service/dbus.service", "dbus.service", "/user.slice/user@1.service/dbus.service"},
		{"/user.slice/user@1.service/run-r1.scope", "run-r1.scope", "/user.slice/user@1.service/run-r1.scope"},
		{"/batch/nightly", "/batch/nightly", "/batch/nightly"},
		{"/system.slice/docker-" CONTAINER ".scope/app", "container 0123456789ab",
		 "/system.slice/docker-" CONTAINER ".scope"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(service_free) struct service service = service_of_cgroup(cases[i].cgroup);

		assert_string_equal(service.name ?: "none", cases[i].name ?: "none");
		assert_string_equal(service.cgroup ?: "none", cases[i].top ?: "none");
	}
}

static struct row row_of(uint64_t key, const char *name, uint64_t running_ns)
{
	struct row row = {.key = key, .name = xstrdup(name), .time.running_ns = running_ns};

	vec_push(&row.stays, (struct stay){.ns = running_ns});
	return row;
}

static void add_service(struct top_frame *frame, uint64_t key, const char *name, uint64_t running_ns)
{
	struct service_row *service = xcalloc(1, sizeof(*service));
	struct place place = {.doing = xstrdup(name), .brief = xstrdup(name)};
	struct shown_finding shown = {.finding = {.cause = CAUSE_LOCK, .text = xstrdup(name)}};

	vec_push(&place.frames, xstrdup(name));
	finding_detail(&shown.finding, "waiting in", "%s", name);
	service->row = row_of(key, name, running_ns);
	service->row.service = service;
	vec_push(&service->threads, row_of(key + 1000, name, running_ns));
	vec_push(&service->places, place);
	vec_push(&service->findings, shown);
	vec_push(&frame->services, service);
}

static struct top_frame empty_frame(void)
{
	return (struct top_frame){.number = 1,
				  .window_ns = NS_PER_SEC,
				  .has_running = true,
				  .has_waits = true,
				  .limits = xstrdup("lost 0")};
}

static void assert_fits(struct view *view, const struct top_frame *frame, unsigned width, unsigned height)
{
	_cleanup_(lines_free) struct lines screen = view_layout(view, frame, width, height);

	assert_int_equal(screen.all.count, height);
	VEC_FOREACH(line, &screen.all) {
		_free_ char *again = escaped(line->text);

		assert_string_equal(line->text, again);
		assert_in_range(shown_width(line->text), 0, width);
	}
}

static void every_page_fits_every_size(void **state __attribute__((unused)))
{
	static const char *const names[] = {
		"", "\033[2J\n\xff\xe2\x80\xae", "日本語日本語日本語日本語日本語日本語日本語", "e\xcc\x81%s%n",
		"a name of so many words that no column is wide enough to hold all of it at once"};
	static const enum view_command tour[] = {COMMAND_LAST,      COMMAND_OPEN,  COMMAND_DOWN, COMMAND_OPEN,
						 COMMAND_PAGE_DOWN, COMMAND_NOTES, COMMAND_HELP};
	static const unsigned heights[] = {0, 1, 3, 4, 5, 12, 24};
	_cleanup_(top_frame_free) struct top_frame frame = empty_frame();

	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		add_service(&frame, i + 1, names[i], NS_PER_SEC << 3 * i);
		vec_push(&frame.warnings, xstrdup(names[i]));
	}
	for (unsigned width = 0; width <= 120; width++) {
		_cleanup_(view_free) struct view view = view_new(names[2], false);

		for (size_t step = 0; step < ARRAY_SIZE(tour); step++) {
			view_act(&view, &frame, tour[step]);
			for (size_t i = 0; i < ARRAY_SIZE(heights); i++)
				assert_fits(&view, &frame, width, heights[i]);
		}
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			_cleanup_(out_free) struct out cell = OUT_TO_MEMORY;

			out_name_cell(&cell, names[i], width);
			assert_int_equal(shown_width(out_string(&cell)), width);
		}
	}
}

static void assert_selected(struct view *view, const struct top_frame *frame, const char *beginning)
{
	_cleanup_(lines_free) struct lines screen = view_layout(view, frame, 80, 24);
	const char *selected = "";

	VEC_FOREACH(line, &screen.all)
		if (line->is_selected)
			selected = line->text;
	if (!starts_with(selected, beginning))
		fail_msg("\"%s\" is selected, and not \"%s\"", selected, beginning);
}

static void chosen_row_stays_selected_as_it_moves(void **state __attribute__((unused)))
{
	_cleanup_(top_frame_free) struct top_frame before = empty_frame(), after = empty_frame();
	_cleanup_(view_free) struct view view = view_new("all", false);

	add_service(&before, 1, "first", 2 * NS_PER_SEC);
	add_service(&before, 2, "second", NS_PER_SEC);
	add_service(&after, 1, "first", NS_PER_SEC);
	add_service(&after, 2, "second", 3 * NS_PER_SEC);
	assert_selected(&view, &before, "first     200     .");
	assert_selected(&view, &after, "second    300     .");
	view_act(&view, &after, COMMAND_DOWN);
	assert_selected(&view, &after, "first");
	assert_selected(&view, &before, "first");
}

static void what_was_not_seen_is_no_zero(void **state __attribute__((unused)))
{
	_cleanup_(top_frame_free) struct top_frame frame = empty_frame();
	_cleanup_(view_free) struct view view = view_new("all", false);

	add_service(&frame, 1, "shop", NS_PER_SEC / 2);
	frame.has_waits = false;
	assert_selected(&view, &frame, "shop       50     ?     ?    ?    ?    ?     ?          ?  Lock");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cgroups_make_up_services),
		cmocka_unit_test(every_page_fits_every_size),
		cmocka_unit_test(chosen_row_stays_selected_as_it_moves),
		cmocka_unit_test(what_was_not_seen_is_no_zero),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
