/* What a capture's header says of its processor, machine and service. */
#include "lib/base/checksum.h"
#include "lib/control/container.h"
#include "lib/control/target.h"
#include "lib/trace/meta.h"
#include "proto/log.pb-c.h"
#include "tests/unit/command.h"

#include <fcntl.h>

#define X86_64_READ 0

static json_t *info_of(const char *path)
{
	return json_array_get(json_lines_of(TRACECTL("info", path, "--json")), 0);
}

static void assert_key(json_t *info, const char *key, const char *expected)
{
	json_t *value = json_object_get(info, key);

	assert_true(expected ? json_is_string(value) : json_is_null(value));
	if (expected)
		assert_string_equal(json_string_value(value), expected);
}

TEST(the_meta_file_and_each_slice_say_it)
{
	CAPTURE(capture, synthetic_new_with(&(struct trace_info){.id.bytes = {0xab, [15] = 1},
								 .machine_id.bytes = {0, 0xcd},
								 .architecture = "x86_64",
								 .cgroup = "/system.slice/shop.service",
								 .unit = "shop.service"}));

	synthetic_process(capture, 0, 100, "shop");
	_free_ char *slice = xasprintf("%s/slice-000001.pb.zst", synthetic_finish(capture));
	const char *const paths[] = {capture->path, slice};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		json_t *info = info_of(paths[i]);

		assert_key(info, "id", "ab000000000000000000000000000001");
		assert_key(info, "machine_id", "00cd0000000000000000000000000000");
		assert_key(info, "architecture", "x86_64");
		assert_key(info, "cgroup", "/system.slice/shop.service");
		assert_key(info, "unit", "shop.service");
	}
	const char *text = output_of(TRACECTL("info", capture->path));

	assert_holds(text, " ab000000000000000000000000000001\n");
	assert_holds(text, " 00cd0000000000000000000000000000\n");
	assert_holds(text, " x86_64\n");
	assert_holds(text, " shop.service\n");
	assert_holds(text, " /system.slice/shop.service\n");
}

TEST(an_older_capture_is_of_x86_64_and_has_no_ids)
{
	json_t *info = info_of("tests/data/sample");

	assert_key(info, "architecture", "x86_64");
	assert_key(info, "id", NULL);
	assert_key(info, "machine_id", NULL);
	assert_key(info, "cgroup", NULL);
	assert_key(info, "unit", NULL);
}

static struct synthetic *blocked_in_syscall(const char *architecture)
{
	struct trace_info info = {.cpu_count = 1};

	snprintf(info.architecture, sizeof(info.architecture), "%s", architecture);
	struct synthetic *capture = synthetic_new_with(&info);
	const struct entry entries[] = {
		{ENTRY_OF(SYSCALL_ENTRY, .number = X86_64_READ), .time_ns = 1000, .tid = 100},
		{ENTRY_OF(SWITCH_OUT, .state = THREAD_SLEEPING), .time_ns = 2000, .tid = 100},
		{ENTRY_OF(SWITCH_IN), .time_ns = NS_PER_SEC, .tid = 100},
		{ENTRY_OF(SYSCALL_EXIT, .number = X86_64_READ), .time_ns = NS_PER_SEC + 1000, .tid = 100},
	};

	synthetic_zones(capture, ZONE_BIT(ZONE_SYSCALL) | ZONE_BIT(ZONE_SCHED));
	synthetic_process(capture, 0, 100, "shop");
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		synthetic_add(capture, &entries[i]);
	synthetic_finish(capture);
	return capture;
}

static void assert_names_read(const char *architecture, bool named)
{
	CAPTURE(capture, blocked_in_syscall(architecture));
	const char *path = capture->path;

	assert_int_equal(!!strstr(output_of(TRACECTL("dump", path)), " read("), named);
	assert_int_equal(!!strstr(output_of(TRACECTL("dump", path, "--json")), "\"read\""), named);
	assert_int_equal(!!strstr(output_of(TRACECTL("export", "csv", path, "-o", "-")), ",read,"), named);
	assert_int_equal(!!strstr(output_of(TRACECTL("report", "syscalls", path, "--json")), "\"read\""), named);
	assert_int_equal(!!strstr(output_of(TRACECTL("report", "threads", path, "--json")), "\"read\""), named);
	assert_int_equal(!strstr(output_of(TRACECTL("info", path)), "whose syscalls this release cannot name"), named);
}

TEST(syscalls_are_named_only_by_their_own_processors_table)
{
	assert_names_read("", true);
	assert_names_read("x86_64", true);
	assert_names_read("aarch64", false);
}

TEST(the_unit_is_the_innermost_in_the_path)
{
	static const struct {
		const char *cgroup, *unit;
	} cases[] = {
		{"/", NULL},
		{"/docker/1f2e", NULL},
		{"/.service", NULL},
		{"/system.slice", "system.slice"},
		{"/system.slice/made-by-hand", NULL},
		{"/system.slice/shop.service", "shop.service"},
		{"/system.slice/shop.service/workers", "shop.service"},
		{"/system.slice/_cpu.service", "cpu.service"},
		{"/user.slice/user@1000.service/app.slice/editor.scope", "editor.scope"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_free_ char *unit = cgroup_unit(cases[i].cgroup);

		assert_string_equal(unit ? unit : "none", cases[i].unit ? cases[i].unit : "none");
	}
}

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define NODE_ID "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"
#define POD "1b4e28ba-2fa1-11d2-883f-0016d3cca427"
#define POD_IN_SLICE "1b4e28ba_2fa1_11d2_883f_0016d3cca427"
#define STATIC_POD "1b4e28ba2fa111d2883f0016d3cca427"

TEST(the_container_and_pod_are_the_innermost_in_the_path)
{
	static const char *const cases[][3] = {
		{"/system.slice/docker.service", "", ""},
		{"/docker/" ID "0", "", ""},
		{"/podman/pod", "", ""},
		{"/machine.slice/libpod-conmon-" ID ".scope", "", ""},
		{"/docker/" ID, ID, ""},
		{"/system.slice/docker-" ID ".scope/init.scope", ID, ""},
		{"/machine.slice/libpod-" ID ".scope/container", ID, ""},
		{"4:memory:/docker/" ID "\n0::/\n", ID, ""},
		{"/kubepods/burstable/pod" POD "/" ID, ID, POD},
		{"/kubepods/pod" STATIC_POD "/crio-" ID, ID, STATIC_POD},
		{"/kubepods.slice/kubepods-pod" POD_IN_SLICE ".slice", "", POD},
		{"/../../kubepods-besteffort-pod" POD_IN_SLICE ".slice/cri-containerd-" ID ".scope", ID, POD},
		{"/system.slice/containerd.service/kubepods-pod" POD_IN_SLICE ".slice:cri-containerd:" ID, ID, POD},
		{"/docker/" NODE_ID "/kubelet-kubepods-pod" POD_IN_SLICE ".slice", "", POD},
		{"/docker/" NODE_ID "/kubepods/pod" POD "/" ID, ID, POD},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct container found = container_in(cases[i][0]);

		assert_string_equal(found.id, cases[i][1]);
		assert_string_equal(found.pod, cases[i][2]);
	}
}

static bool is_taken_for_meta(const uint8_t *data, size_t size)
{
	Tracer__LogMetaProto *meta = checksum_unpack(&tracer__log_meta_proto__descriptor, (struct bytes){data, size});

	tracer__log_meta_proto__free_unpacked(meta, NULL);
	return meta != NULL;
}

TEST(any_changed_byte_or_lost_end_of_the_meta_file_is_noticed)
{
	CAPTURE(capture, synthetic_new_with(&(struct trace_info){.host = "alpha", .cpu_count = 2}));
	_free_ char *path = xasprintf("%s/" META_NAME, synthetic_finish(capture));
	_free_ uint8_t *data = NULL;
	size_t size;

	assert_int_equal(read_file_at(AT_FDCWD, path, KIB, (char **)&data, &size), 0);
	assert_true(is_taken_for_meta(data, size));
	for (size_t at = 0; at < size; at++) {
		assert_false(is_taken_for_meta(data, at));
		for (unsigned change = 1; change <= UINT8_MAX; change++) {
			data[at] ^= change;
			assert_false(is_taken_for_meta(data, size));
			data[at] ^= change;
		}
	}
	output_of(RUN("sed", "-i", "s/alpha/omega/", path));
	const char *text = output_of(TRACECTL("info", capture->path));

	assert_holds(text, "its meta file is damaged");
	assert_holds(text, " alpha,");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_meta_file_and_each_slice_say_it),
		cmocka_unit_test(an_older_capture_is_of_x86_64_and_has_no_ids),
		cmocka_unit_test(syscalls_are_named_only_by_their_own_processors_table),
		cmocka_unit_test(the_unit_is_the_innermost_in_the_path),
		cmocka_unit_test(the_container_and_pod_are_the_innermost_in_the_path),
		cmocka_unit_test(any_changed_byte_or_lost_end_of_the_meta_file_is_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
