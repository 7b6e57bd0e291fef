/* Which zones are wanted, sampled, shed and failed, and what the BPF programs are told. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/worker/capture_state.h"

#define ASKED (ZONE_BIT(ZONE_PROCESS) | ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_HEAP))

static struct control control;
static struct inbox inbox;
static struct notifier notifier;
static struct settings settings;
static struct capture_state *shared;

static uint32_t apply(const char *changed_key)
{
	struct setting_text change = {.key = (char *)changed_key, .value = ""};

	return capture_state_apply(shared, &settings, &(setting_list){.items = &change, .count = changed_key != NULL},
				   0);
}

static int set_up(void **state)
{
	control = (struct control){};
	settings = (struct settings){.zones = ASKED, .level = LEVEL_DATA, .max_overhead_ppm = 50000};
	notifier.fd = eventfd(0, EFD_CLOEXEC);
	shared = capture_state_new(&control, &inbox, &notifier);
	assert_int_equal(apply(NULL), 0);
	assert_int_equal(control.zones, ASKED);
	return 0;
}

static int tear_down(void **state)
{
	capture_state_free(shared);
	vec_free(&inbox.records);
	return close(notifier.fd);
}

static struct zone_status status_of(enum zone zone)
{
	struct zone_status status[ZONE_COUNT];

	capture_state_tick(shared, false);
	capture_state_status(shared, status);
	return status[zone];
}

static void shed_heap(void)
{
	capture_state_sample(shared, &(struct sampling){.shed = ZONE_BIT(ZONE_HEAP)});
}

static void a_shed_zone_comes_back_when_the_zones_or_the_limit_are_set(void **state)
{
	shed_heap();
	assert_int_equal(apply("rate"), 0);
	assert_int_equal(control.zones, ASKED & ~ZONE_BIT(ZONE_HEAP));
	assert_int_equal(status_of(ZONE_HEAP).state, ZONE_SHED);
	assert_int_equal(apply("zones"), ZONE_BIT(ZONE_HEAP));
	shed_heap();
	assert_int_equal(apply("max-overhead"), ZONE_BIT(ZONE_HEAP));
	assert_int_equal(status_of(ZONE_HEAP).state, ZONE_ON);
}

static void a_sampled_zone_records_only_in_bursts_until_the_limit_is_lifted(void **state)
{
	struct open_burst accounts;

	capture_state_sample(shared, &(struct sampling){.sampled = ZONE_BIT(ZONE_HEAP)});
	assert_int_equal(apply("max-overhead"), 0);
	assert_int_equal(status_of(ZONE_HEAP).state, ZONE_SAMPLED);
	assert_int_equal(control.zones, ASKED & ~ZONE_BIT(ZONE_HEAP));
	uint64_t began_ns = capture_state_open_burst(shared, ZONE_HEAP, BURST_TAG, 20, 500);

	assert_int_equal(control.zones, ASKED);
	assert_int_equal(control.burst.from_ns, began_ns);
	assert_int_equal(control.burst.until_ns, began_ns + 500);
	capture_state_close_burst(shared, &accounts);
	assert_int_equal(control.zones, ASKED & ~ZONE_BIT(ZONE_HEAP));
	settings.max_overhead_ppm = 0;
	assert_int_equal(apply("max-overhead"), ZONE_BIT(ZONE_HEAP));
	assert_int_equal(status_of(ZONE_HEAP).state, ZONE_ON);
}

static void sampled_waits_stay_on(void **state)
{
	settings.zones |= ZONES_OF_WAITS;
	apply("zones");
	capture_state_sample(shared,
			     &(struct sampling){.sampled = ZONES_OF_WAITS, .wait_rate = 8, .long_wait_ns = 900});
	assert_int_equal(control.zones, settings.zones);
	assert_int_equal(control.wait_rate, 8);
	assert_int_equal(control.long_wait_ns, 900);
	settings.max_overhead_ppm = 0;
	apply("max-overhead");
	assert_int_equal(control.wait_rate, 0);
}

static void no_limit_is_in_force_in_the_middle_of_a_change(void **state)
{
	capture_state_begin_change(shared);
	assert_int_equal(capture_state_limit(shared).ppm, 0);
	apply("rate");
	assert_int_equal(capture_state_limit(shared).ppm, 50000);
}

static void probes_fail_a_zone_only_while_they_work_in_no_process(void **state)
{
	capture_state_probes_failed(shared, ZONE_HEAP, &(struct error){.text = "first"});
	capture_state_probes_failed(shared, ZONE_HEAP, &(struct error){.text = "second"});
	struct zone_status status = status_of(ZONE_HEAP);

	assert_int_equal(status.state, ZONE_UNAVAILABLE);
	assert_string_equal(status.reason, "first");
	capture_state_probes_work(shared, ZONE_HEAP);
	assert_int_equal(status_of(ZONE_HEAP).state, ZONE_ON);
}

static void failed_hooks_switch_off_every_zone_but_process(void **state)
{
	capture_state_hooks_failed(shared, ZONE_PROCESS, &(struct error){.text = "refused"});
	capture_state_hooks_failed(shared, ZONE_SYSCALL, &(struct error){.text = "refused"});
	apply("zones");
	assert_int_equal(control.zones, ASKED & ~ZONE_BIT(ZONE_SYSCALL));
	assert_int_equal(status_of(ZONE_PROCESS).state, ZONE_UNAVAILABLE);
}

static void nothing_comes_back_after_the_stop(void **state)
{
	capture_state_stop(shared);
	apply("zones");
	assert_int_equal(control.zones, 0);
}

static void a_signal_stack_ends_return_probes_for_good(void **state)
{
	capture_state_allow_return_probes(shared);
	assert_int_equal(capture_state_withdraw_return_probes(shared), 0);
	assert_true(capture_state_uses_return_probes(shared));
	control.signal_stack_pid = 7;
	assert_int_equal(capture_state_withdraw_return_probes(shared), 7);
	assert_int_equal(capture_state_withdraw_return_probes(shared), 0);
	capture_state_allow_return_probes(shared);
	assert_false(capture_state_uses_return_probes(shared));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_shed_zone_comes_back_when_the_zones_or_the_limit_are_set),
		TEST(a_sampled_zone_records_only_in_bursts_until_the_limit_is_lifted),
		TEST(sampled_waits_stay_on),
		TEST(no_limit_is_in_force_in_the_middle_of_a_change),
		TEST(probes_fail_a_zone_only_while_they_work_in_no_process),
		TEST(failed_hooks_switch_off_every_zone_but_process),
		TEST(nothing_comes_back_after_the_stop),
		TEST(a_signal_stack_ends_return_probes_for_good),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
