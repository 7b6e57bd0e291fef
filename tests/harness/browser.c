#include "tests/harness/browser.h"

#include <sys/stat.h>
#include <time.h>

#include "tests/harness/internal.h"

#define CLICK_PATIENCE_NS (10 * NS_PER_SEC)
#define WINDOW_HEIGHT_PX 800
#define MAX_PICTURE_PX 2400

static struct {
	struct process *process;
	size_t read_bytes;
	const char *session;
	int last_id;
	const char *loaded; /* the id of the latest navigation that is complete */
	enum page_look look;
} browser;

static void free_json(void *json)
{
	json_decref(json);
}

/* Messages end with a NUL. */
static json_t *receive(void)
{
	struct process *process = browser.process;

	while (!memchr(process->out + browser.read_bytes, '\0', process->out_size - browser.read_bytes))
		process_await_output(process, process->out_size);
	const char *text = process->out + browser.read_bytes;
	json_t *message = parse_json(text);
	const char *method = json_string_value(json_object_get(message, "method"));

	browser.read_bytes += strlen(text) + 1;
	if (method && streq(method, "Page.lifecycleEvent") && streq(json_text_at(message, "params.name"), "load"))
		browser.loaded = json_text_at(message, "params.loaderId");
	check(!method || !streq(method, "Inspector.targetCrashed"), "the page has crashed the browser");
	return message;
}

/* `shape` and what follows are the parameters, as json_pack takes them. */
static json_t *call(const char *method, const char *shape, ...)
{
	va_list args;

	va_start(args, shape);
	json_t *parameters = json_vpack_ex(NULL, 0, shape, args);

	va_end(args);
	json_t *request = at_test_end(free_json, json_pack("{si ss so ss*}", "id", ++browser.last_id, "method", method,
							   "params", parameters, "sessionId", browser.session));

	check(request, "cannot make a request for %s", method);
	_free_ char *text = json_dumps(request, JSON_COMPACT);

	process_send_bytes(browser.process, text, strlen(text) + 1);
	for (;;) {
		json_t *message = receive();

		if (json_integer_value(json_object_get(message, "id")) != browser.last_id)
			continue;
		check(!json_object_get(message, "error"), "%s: %s", method, json_text_at(message, "error.message"));
		return json_at(message, "result");
	}
}

static void forget_browser(void *unused)
{
	(void)unused;
	memset(&browser, 0, sizeof(browser));
}

static void start_browser(void)
{
	require_program("chromium");
	at_test_end(forget_browser, &browser);
	browser.process = spawn(
		ARGV("env", fmt("HOME=%s", scratch_path(".")), "sh", "-c", "exec \"$@\" 3<&0 4>&1 </dev/null >&2", "sh",
		     "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		     "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
		     "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-smooth-scrolling", "--remote-debugging-pipe",
		     fmt("--user-data-dir=%s", scratch_path("browser")), "--no-startup-window"));
	const char *target = json_text_at(call("Target.createTarget", "{ss}", "url", "about:blank"), "targetId");

	browser.session = json_text_at(call("Target.attachToTarget", "{ss sb}", "targetId", target, "flatten", true),
				       "sessionId");
	call("Page.enable", "{}");
	call("Page.setLifecycleEventsEnabled", "{sb}", "enabled", true);
	call("Emulation.setFocusEmulationEnabled", "{sb}", "enabled", true);
	call("Page.addScriptToEvaluateOnNewDocument", "{ss}", "source",
	     file_text(source_path("tests/harness/viewers/page-probe.js")));
}

static void size_window(int height)
{
	bool is_phone = browser.look == LOOK_PHONE;

	call("Emulation.setDeviceMetricsOverride", "{si si si sb}", "width", is_phone ? 400 : 1280, "height", height,
	     "deviceScaleFactor", 1, "mobile", is_phone);
}

static void emulate(enum page_look look)
{
	browser.look = look;
	size_window(WINDOW_HEIGHT_PX);
	call("Emulation.setTouchEmulationEnabled", "{sb}", "enabled", look == LOOK_PHONE);
	call("Emulation.setEmulatedMedia", "{s[{ss ss}]}", "features", "name", "prefers-color-scheme", "value",
	     look == LOOK_DARK ? "dark" : "light");
}

void page_look(enum page_look look)
{
	emulate(look);
	WAIT_UNTIL(page_is("matchMedia('(width %s 400px) and (prefers-color-scheme: %s)').matches",
			   look == LOOK_PHONE ? "=" : ">", look == LOOK_DARK ? "dark" : "light"));
	page_eval("probe.settle().then(probe.settle)");
}

void page_open(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	assert_in_range(status.st_size, 1, PAGE_LIMIT_BYTES - 1);
	if (!browser.process)
		start_browser();
	emulate(LOOK_LIGHT);

	/* The query makes it another address than the last, so that it is loaded anew. */
	const char *address = fmt("file://%s?%d", scratch_path(path), browser.last_id);
	const char *loader = json_text_at(call("Page.navigate", "{ss}", "url", address), "loaderId");

	while (!browser.loaded || !streq(browser.loaded, loader))
		receive();
	page_eval("probe.settle()");
}

json_t *page_eval(const char *format, ...)
{
	_free_ char *expression = NULL;
	va_list args;

	va_start(args, format);
	check(vasprintf(&expression, format, args) >= 0, "out of memory");
	va_end(args);

	json_t *answer = call("Runtime.evaluate", "{ss sb sb}", "expression",
			      fmt("Promise.resolve(%s).then((value) => probe.checked(value))", expression),
			      "returnByValue", true, "awaitPromise", true);

	check(!json_find(answer, "exceptionDetails"), "%s\n%s", expression,
	      json_text_at(answer, "exceptionDetails.exception.description"));
	return json_find(answer, "result.value") ?: json_null();
}

static const char *quoted(const char *text)
{
	return at_test_end(free, json_dumps(at_test_end(free_json, json_string(text)), JSON_ENCODE_ANY));
}

const char *page_text(const char *where)
{
	return json_string_value(page_eval("probe.text(%s)", quoted(where)));
}

void assert_page_text(const char *text, const char *part, bool is_wanted)
{
	if (is_wanted)
		assert_contains(text, part);
	else
		assert_lacks(text, part);
}

struct point page_point(const char *where, double x_share, double y_share)
{
	json_t *point = page_eval("probe.point(%s, %f, %f)", quoted(where), x_share, y_share);

	return (struct point){.x = json_number_value(json_at(point, "x")), .y = json_number_value(json_at(point, "y"))};
}

static void mouse(const char *type, struct point point)
{
	call("Input.dispatchMouseEvent", "{ss sf sf ss si}", "type", type, "x", point.x, "y", point.y, "button",
	     streq(type, "mouseMoved") && !page_is("probe.isPressed") ? "none" : "left", "clickCount", 1);
}

const char *page_hover(struct point point)
{
	mouse("mouseMoved", point);
	return page_text(".tooltip");
}

void page_press(struct point point)
{
	mouse("mouseMoved", point);
	mouse("mousePressed", point);
}

void page_release(struct point point)
{
	mouse("mouseMoved", point);
	mouse("mouseReleased", point);
	page_eval("probe.settle()");
}

static bool tap_counts(struct point point, double taps)
{
	double now = (double)clock_ns(CLOCK_REALTIME) / NS_PER_SEC;

	call("Input.dispatchTouchEvent", "{ss s[{sf sf}] sf}", "type", "touchStart", "touchPoints", "x", point.x, "y",
	     point.y, "timestamp", now);
	call("Input.dispatchTouchEvent", "{ss s[] sf}", "type", "touchEnd", "touchPoints", "timestamp", now + 0.05);
	for (uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + CLICK_PATIENCE_NS; clock_ns(CLOCK_MONOTONIC) < end_ns;)
		if (page_number("probe.settle().then(() => probe.taps)") > taps)
			return true;
	return false;
}

/* The click comes some time after the touch has ended, and never if a slow machine has made that a long press. */
static void tap(struct point point)
{
	double taps = page_number("probe.taps");

	WAIT_UNTIL(tap_counts(point, taps));
	page_eval("probe.settle()");
}

void page_click_at(struct point point)
{
	if (browser.look == LOOK_PHONE) {
		tap(point);
		return;
	}
	page_press(point);
	page_release(point);
}

void page_click(const char *where)
{
	page_click_at(page_point(where, 0.5, 0.5));
}

static void press_key(const char *name)
{
	static const struct {
		const char *name, *text;
		int code;
	} keys[] = {{.name = "Tab", .text = "", .code = 9},
		    {.name = "Enter", .text = "\r", .code = 13},
		    {.name = " ", .text = " ", .code = 32}};
	const char *text = name[1] ? "" : name;
	int code = 0;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (streq(keys[i].name, name)) {
			text = keys[i].text;
			code = keys[i].code;
		}
	}
	call("Input.dispatchKeyEvent", "{ss ss ss si}", "type", "keyDown", "key", name, "text", text,
	     "windowsVirtualKeyCode", code);
	call("Input.dispatchKeyEvent", "{ss ss si}", "type", "keyUp", "key", name, "windowsVirtualKeyCode", code);
}

void page_keys(const char *keys)
{
	for (char *rest = fmt("%s", keys), *key; (key = strsep(&rest, " "));)
		press_key(streq(key, "Space") ? " " : key);
}

void page_type(const char *where, const char *text)
{
	page_eval("(probe.find(%s).focus(), document.activeElement.select())", quoted(where));
	call("Input.insertText", "{ss}", "text", text);
}

/* The window is made as tall as the page for it. */
static void save_picture(const char *path)
{
	size_window((int)MIN(page_number("document.documentElement.scrollHeight"), MAX_PICTURE_PX));
	page_eval("probe.settle().then(probe.settle)");
	json_t *picture = call("Page.captureScreenshot", "{}");

	size_window(WINDOW_HEIGHT_PX);
	file_write("picture.txt", json_text_at(picture, "data"));
	run_ok(ARGV("sh", "-c", "base64 -d picture.txt >\"$0\"", path));
}

void page_check_looks(const char *name)
{
	static const char *const names[LOOK_COUNT] = {"light", "dark", "phone"};
	const char *directory = getenv("TRACERD_TEST_SCREENSHOTS");

	for (int i = 1; i <= LOOK_COUNT; i++) {
		enum page_look look = i % LOOK_COUNT;

		page_look(look);
		page_eval("(scrollTo(0, 0), probe.settle().then(() => probe.checkLook(%d, %s)))",
			  look == LOOK_PHONE ? 400 : 1280, look == LOOK_DARK ? "true" : "false");
		if (directory)
			save_picture(fmt("%s/%s-%s.png", directory, name, names[look]));
	}
}

json_t *page_sweep(const char *search)
{
	return page_eval("probe.sweep(%s)", quoted(search));
}

json_t *page_probe(const char *path, const char *search)
{
	page_open(path);
	return page_sweep(search);
}
