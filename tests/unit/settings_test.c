/* Settings: their values, defaults, the rules between them, and changes while recording. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/settings/settings.h"

#define ZONE(name) ZONE_BIT(ZONE_##name)

static struct settings settings;
static struct error error;

/* "key=value;key=value" */
static int list_of(const char *text, setting_list *list)
{
	_free_ char *copy = xstrdup(text);

	for (char *rest = copy, *value; (value = strsep(&rest, ";")) && *value;) {
		const char *key = strsep(&value, "=");

		if (setting_list_add(list, key, value, &error) < 0)
			return -EINVAL;
	}
	return 0;
}

static int try_parse(enum settings_use use, const char *text)
{
	_cleanup_(setting_list_free) setting_list list = {0};

	settings_free(&settings);
	return list_of(text, &list) ?: settings_parse(&list, use, &settings, &error);
}

static const struct settings *parse(enum settings_use use, const char *text)
{
	if (try_parse(use, text) < 0)
		fail_msg("%s: %s", text, error.text);
	return &settings;
}

#define command(text) parse(SETTINGS_FOR_COMMAND, text)
#define target(text) parse(SETTINGS_FOR_TARGET, text)
#define schedule(text) parse(SETTINGS_FOR_SCHEDULE, "comm=x;for=1s;" text)

static int change(const char *text)
{
	_cleanup_(setting_list_free) setting_list list = {0};

	return list_of(text, &list) ?: settings_change(&settings, &list, &error);
}

static void defaults_follow_the_target(void **state)
{
	(void)state;
	assert_int_equal(command("")->zones, ZONES_DEFAULT | ZONE(PROCESS));
	assert_int_equal(settings.children, CHILDREN_EXACT);
	assert_int_equal(settings.level, LEVEL_TIMESTAMPS);
	assert_int_equal(settings.rate, 1);
	assert_int_equal(target("all=yes")->zones, ZONE(PROCESS) | ZONE(SCHED) | ZONE(LOCKWAIT) | ZONE(SYSCALL) |
							   ZONE(PROFILE) | ZONE(COUNTERS) | ZONE(GROWTH));
	assert_int_equal(settings.children, CHILDREN_LATE);
	assert_int_equal(command("")->frequency_hz, 99);
	assert_int_equal(command("zones=default,vm")->frequency_hz, 99);
	assert_int_equal(command("zones=default,Profile")->frequency_hz, 999);
	assert_int_equal(command("zones=all")->frequency_hz, 999);
	assert_int_equal(command("zones=syscall")->frequency_hz, 999);
	assert_int_equal(command("frequency=250")->frequency_hz, 250);
}

static void overhead_is_limited_unless_the_user_chose(void **state)
{
	(void)state;
	assert_int_equal(target("pid=1")->max_overhead_ppm, 20000);
	assert_int_equal(schedule("every=1h;zones=heap")->max_overhead_ppm, 20000);
	assert_int_equal(target("pid=1;zones=heap")->max_overhead_ppm, 0);
	assert_int_equal(command("")->max_overhead_ppm, 0);
	assert_int_equal(command("max-overhead=0.5%")->max_overhead_ppm, 5000);
	assert_int_equal(schedule("every=1h;max-overhead=none")->max_overhead_ppm, 0);
}

static void settings_bring_the_zones_that_they_need(void **state)
{
	(void)state;
	assert_int_equal(command("zones=Heap, vm;function=f*;watch=v;usdt=p:*;frequency=99")->zones,
			 ZONE(PROCESS) | ZONE(HEAP) | ZONE(VM) | ZONE(FUNCTION) | ZONE(MEMORY) | ZONE(USER) |
				 ZONE(PROFILE));
	assert_int_equal(command("zones=process;ring=1s;dump-on=deadlock,syscall>1s")->zones,
			 ZONE(PROCESS) | ZONE(LOCKWAIT) | ZONE(SYSCALL));
	assert_int_equal(command("zones=process;ring=1s;dump-on=syscall>1s;max-overhead=2%")->zones,
			 ZONE(PROCESS) | ZONE(SCHED) | ZONE(SYSCALL));
	assert_int_equal(command("zones=process;stacks=none;ring=1s;dump-on=stall>1s")->zones,
			 ZONE(PROCESS) | ZONE(SCHED) | ZONE(LOCKWAIT) | ZONE(PROFILE));
	assert_int_equal(settings.stacks, ZONE(SCHED) | ZONE(LOCKWAIT) | ZONE(PROFILE));
}

static void values_are_read_as_people_write_them(void **state)
{
	(void)state;
	assert_int_equal(command("MAX_SIZE=2G")->max_size_bytes, 2048 * MIB);
	assert_int_equal(command("max-size=2GiB")->max_size_bytes, 2048 * MIB);
	assert_int_equal(command("max-size=2 GB")->max_size_bytes, 2000000000);
	assert_int_equal(command("level=TENSORS")->level, LEVEL_DATA);
	assert_int_equal(command("count=-1")->count, 0);
	assert_int_equal(target("pid=7, 8;pid=7")->target.pids.count, 2);
	assert_string_equal(target("comm=a-name-of-over-fifteen")->target.text, "a-name-of-over-");
	assert_string_equal(target("comm=/usr/bin/redis-server")->target.text, "redis-server");
	assert_string_equal(target("comm=./a-name-of-over-fifteen")->target.text, "a-name-of-over-");
	assert_string_equal(target("comm=kworker/0:1")->target.text, "kworker/0:1");
	assert_string_equal(target("comm=tmux: server")->target.text, "tmux: server");
	assert_int_equal(schedule("every=1h;keep=7d;keep=3")->keep_ns, NS_PER_SEC * 7 * 86400);
	assert_int_equal(settings.keep_count, 3);
	assert_int_equal(schedule("at=2:00")->timing.weekdays, 0x7f);
	assert_int_equal(schedule("at=Fri-Mon 14:30:15")->timing.weekdays, 0x63);
	assert_int_equal(settings.timing.second_of_day, 14 * 3600 + 30 * 60 + 15);
	assert_int_equal(schedule("at=00:00 saturday,SUN")->timing.weekdays, 0x41);
}

static void conditions_are_read_with_their_operands(void **state)
{
	const struct trigger wanted[] = {{TRIGGER_LOCK_WAIT, 50 * NS_PER_MS},
					 {TRIGGER_SYSCALL, NS_PER_SEC},
					 {TRIGGER_SIGNAL, SIGSEGV},
					 {TRIGGER_SIGNAL, SIGABRT},
					 {TRIGGER_DEADLOCK},
					 {TRIGGER_EXIT},
					 {TRIGGER_RSS, 2000000000},
					 {TRIGGER_RSS, 1536 * MIB},
					 {TRIGGER_OOM}};

	(void)state;
	command("ring=10s;dump-on=lock-wait > 50ms, syscall>1s;dump-on=signal=SIGSEGV,signal=6,Deadlock,exit;"
		"dump-on=rss>2GB,RSS > 1.5 GiB,oom");
	assert_int_equal(settings.cooldown_ns, 10 * NS_PER_SEC);
	assert_int_equal(settings.dump_on.count, ARRAY_SIZE(wanted));
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		assert_int_equal(settings.dump_on.items[i].kind, wanted[i].kind);
		assert_int_equal(settings.dump_on.items[i].value, wanted[i].value);
	}
}

static void refusals_name_the_way_out(void **state)
{
	static const struct {
		enum settings_use use;
		const char *text, *part;
	} rows[] = {
		{SETTINGS_FOR_TARGET, "", "no target"},
		{SETTINGS_FOR_TARGET, "pid=1;comm=x", "one target"},
		{SETTINGS_FOR_TARGET, "pid=nginx", "--comm"},
		{SETTINGS_FOR_TARGET, "comm=/usr/bin/", "directory"},
		{SETTINGS_FOR_TARGET, "comm=/usr/bin/redis-server *:6379", "command line"},
		{SETTINGS_FOR_SCHEDULE, "comm=x;for=1s;every=1h;label=a=b", "--store URL"},
		{SETTINGS_FOR_SCHEDULE, "label=a=b;label=a=c", "twice"},
		{SETTINGS_FOR_SCHEDULE, "comm=x;for=1s;every=1h;store=http://store;store-ca-file=/ca", "https://"},
		{SETTINGS_FOR_TARGET, "unit=a/b", "--cgroup"},
		{SETTINGS_FOR_TARGET, "pid=1;children=exact", "--children late"},
		{SETTINGS_FOR_TARGET, "pid=1;every=1h", "schedule add"},
		{SETTINGS_FOR_TARGET, "pid=1;keep=3", "--max-size"},
		{SETTINGS_FOR_COMMAND, "pid=1", "not both"},
		{SETTINGS_FOR_COMMAND, "zonse=heap", "did you mean zones"},
		{SETTINGS_FOR_COMMAND, "zones=haep", "did you mean heap"},
		{SETTINGS_FOR_COMMAND, "zones=memory", "--watch"},
		{SETTINGS_FOR_COMMAND, "for=", "empty"},
		{SETTINGS_FOR_COMMAND, "for=0", "1ms"},
		{SETTINGS_FOR_COMMAND, "rate=0", "the least is 1"},
		{SETTINGS_FOR_COMMAND, "count=0", "-1"},
		{SETTINGS_FOR_COMMAND, "level=loud", "timestamps"},
		{SETTINGS_FOR_COMMAND, "max-overhead=0", "none"},
		{SETTINGS_FOR_COMMAND, "buffer-size=5M", "power of two"},
		{SETTINGS_FOR_COMMAND, "name=123", "add a letter"},
		{SETTINGS_FOR_COMMAND, "name=../up", "cannot be a name"},
		{SETTINGS_FOR_COMMAND, "watch=a;watch=b;watch=c;watch=d;watch=e", "fifth"},
		{SETTINGS_FOR_COMMAND, "watch=a:3", "1, 2, 4 or 8"},
		{SETTINGS_FOR_COMMAND, "watch=0x10zz", "not like"},
		{SETTINGS_FOR_COMMAND, "watch=:4", "not like"},
		{SETTINGS_FOR_COMMAND, "dump-on=exit", "--ring"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=lock-wait", "quotes"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=signal=OOPS", "SEGV"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=rss", "quotes"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=rss>2000000", "no unit"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=rss>1,500MB", "no unit"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=rss>80%", "not a size"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=rss>-1GB", "not a size"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=rss>", "not a size"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=rss>2KB", "1MB or more"},
		{SETTINGS_FOR_COMMAND, "ring=1s;cooldown=1s", "--dump-on"},
		{SETTINGS_FOR_COMMAND, "ring=1s;dump-on=exit;after=1s", "longer than --after"},
		{SETTINGS_FOR_COMMAND, "ring=1s;max-size=1M", "--max-disk"},
		{SETTINGS_FOR_SCHEDULE, "comm=x;for=1s", "--every"},
		{SETTINGS_FOR_SCHEDULE, "comm=x;every=1h", "--for"},
		{SETTINGS_FOR_SCHEDULE, "comm=x;for=1s;every=1h;at=02:00", "not both"},
		{SETTINGS_FOR_SCHEDULE, "comm=x;for=1s;every=1h;jitter=1h", "shorter"},
		{SETTINGS_FOR_SCHEDULE, "at=24:00", "02:00"},
		{SETTINGS_FOR_SCHEDULE, "at=2:00 pm", "02:00"},
		{SETTINGS_FOR_SCHEDULE, "at=02:00,14:00", "one time"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		error.text[0] = '\0';
		if (try_parse(rows[i].use, rows[i].text) == 0 || !strstr(error.text, rows[i].part))
			fail_msg("%s: \"%s\" is missing from \"%s\"", rows[i].text, rows[i].part, error.text);
	}
}

static void change_touches_only_what_is_given(void **state)
{
	(void)state;
	target("pid=1;rate=4;count=9");
	assert_int_equal(change("level=data"), 0);
	assert_int_equal(settings.level, LEVEL_DATA);
	assert_int_equal(settings.rate, 4);
	assert_int_equal(settings.count, 9);
	assert_int_equal(settings.max_overhead_ppm, 20000);

	assert_int_equal(change("rate=2;for=1s"), -EINVAL);
	assert_int_equal(change("rate=2;zones=memory"), -EINVAL);
	assert_int_equal(settings.rate, 4);
	assert_int_equal(settings.zones, ZONES_DEFAULT | ZONE(PROCESS));

	assert_int_equal(change("zones=heap"), 0);
	assert_int_equal(settings.zones, ZONE(PROCESS) | ZONE(HEAP));
	assert_int_equal(settings.max_overhead_ppm, 0);
}

static void change_of_zones_does_not_disarm_a_condition(void **state)
{
	(void)state;
	target("pid=1;ring=10s;dump-on=lock-wait>50ms");
	assert_int_equal(change("zones=sched"), 0);
	assert_int_equal(settings.zones, ZONE(PROCESS) | ZONE(SCHED) | ZONE(LOCKWAIT));
}

static void any_text_makes_a_name(void **state)
{
	const char *const texts[] = {"", "123", "last", "..", "-rf", "a/b\n\033[0m", "\xc3\xa9t\xc3\xa9"};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		_free_ char *name = name_from_text(texts[i]);

		assert_int_equal(name_check(name, NULL), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_follow_the_target),
		cmocka_unit_test(overhead_is_limited_unless_the_user_chose),
		cmocka_unit_test(settings_bring_the_zones_that_they_need),
		cmocka_unit_test(values_are_read_as_people_write_them),
		cmocka_unit_test(conditions_are_read_with_their_operands),
		cmocka_unit_test(refusals_name_the_way_out),
		cmocka_unit_test(change_touches_only_what_is_given),
		cmocka_unit_test(change_of_zones_does_not_disarm_a_condition),
		cmocka_unit_test(any_text_makes_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
