#include "daemon/server/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/capture_directory.h"
#include "daemon/log.h"
#include "daemon/server/access.h"
#include "daemon/server/retention.h"
#include "daemon/server/state_files.h"
#include "lib/trace/writer.h"

#define OUTSIDE_RECORD_LIMIT 100
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define LEFT_RUNNING "tracerd was killed, or the machine went down"

/* Adds up, and perhaps removes, the files that a worker wrote. Whatever else somebody has put there is left alone. */
static uint64_t visit_files(const struct store *store, const char *name, bool remove)
{
	_close_ int dir_fd = openat(store->captures_fd, name, DIRECTORY_FLAGS);
	_cleanup_(string_list_free) string_list files = {0};
	uint64_t bytes = 0;

	directory_names(dir_fd, &files);
	VEC_FOREACH(file, &files) {
		struct stat status;

		if (!slice_number(*file) && !streq(*file, META_NAME))
			continue;
		if (fstatat(dir_fd, *file, &status, AT_SYMLINK_NOFOLLOW) == 0)
			bytes += status.st_size;
		if (remove)
			unlinkat(dir_fd, *file, 0);
	}
	if (remove)
		unlinkat(dir_fd, META_NEXT_NAME, 0);
	return bytes;
}

static ssize_t index_of(const struct store *store, const char *name)
{
	for (size_t i = 0; i < store->records.count; i++)
		if (streq(store->records.items[i]->name, name))
			return (ssize_t)i;
	return -1;
}

const Control__Capture *store_find(const struct store *store, const char *name)
{
	ssize_t at = index_of(store, name);

	return at < 0 ? NULL : store->records.items[at];
}

bool store_holds(const struct store *store, const char *name)
{
	return faccessat(store->captures_fd, name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0;
}

static void forget(struct store *store, size_t at)
{
	unlinkat(store->records_fd, store->records.items[at]->name, 0);
	message_free(store->records.items[at]);
	vec_remove(&store->records, at);
}

/* Takes the record, and keeps the order. */
static void insert(struct store *store, Control__Capture *record)
{
	size_t at = store->records.count;

	if (record->in_store) {
		_free_ char *path = xasprintf("%s/%s", store->path, record->name);

		message_set_text(&record->path, path); /* the state directory may have moved */
	}
	vec_push(&store->records, record);
	for (; at > 0 && store->records.items[at - 1]->started_ns > record->started_ns; at--)
		store->records.items[at] = store->records.items[at - 1];
	store->records.items[at] = record;
}

static void limit_outside_records(struct store *store)
{
	size_t seen = 0;

	for (size_t at = store->records.count; at-- > 0;)
		if (!store->records.items[at]->in_store && ++seen > OUTSIDE_RECORD_LIMIT)
			forget(store, at);
}

void store_put(struct store *store, const Control__Capture *capture)
{
	Control__Capture *record = message_copy(&capture->base);
	ssize_t old = index_of(store, capture->name);
	int result;

	if (old >= 0) {
		message_free(store->records.items[old]);
		vec_remove(&store->records, old);
	}
	/* Retention and pushes go by such a record, so it must survive a power cut. A start does not wait for the disk.
	 */
	bool is_stored = record->in_store && !state_is_live(record->state);

	if (is_stored)
		record->bytes = visit_files(store, record->name, false);
	result = message_save(store->records_fd, record->name, &record->base, is_stored);
	if (result < 0)
		log_line(LOG_WARNING, "cannot keep the record of %s: %s", record->name, strerror(-result));
	insert(store, record);
	limit_outside_records(store);
}

static Control__Capture *describe_stored(const struct store *store, const char *name)
{
	_close_ int dir_fd = openat(store->captures_fd, name, DIRECTORY_FLAGS);

	return dir_fd < 0 ? NULL : capture_describe(dir_fd, name);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* It runs for each push and each write of the metrics, and a store may hold many thousands of captures. */
void store_refresh(struct store *store)
{
	_cleanup_(string_list_free) string_list names = {0};

	directory_names(store->captures_fd, &names);
	vec_sort(&names, compare_texts);
	_free_ bool *has_record = xcalloc(names.count + 1, sizeof(*has_record));

	for (size_t at = store->records.count; at-- > 0;) {
		const Control__Capture *record = store->records.items[at];
		char **name = names.count
				      ? bsearch(&record->name, names.items, names.count, sizeof(*name), compare_texts)
				      : NULL;

		if (name)
			has_record[name - names.items] = true;
		else if (record->in_store && !store_holds(store, record->name))
			forget(store, at);
	}
	for (size_t i = 0; i < names.count; i++) {
		Control__Capture *found = has_record[i] ? NULL : describe_stored(store, names.items[i]);

		if (found) {
			found->in_store = true;
			insert(store, found);
		}
	}
}

/* The record was written as the capture began; its meta file knows how far it came. */
static void recover(struct store *store, Control__Capture *record)
{
	_message_ Control__Capture *meta = record->in_store ? describe_stored(store, record->name) : NULL;

	record->state = meta ? meta->state : CONTROL__STATE__STATE_INCOMPLETE;
	record->worker_pid = 0;
	message_set_text(&record->end_reason, meta && *meta->end_reason ? meta->end_reason : LEFT_RUNNING);
	if (meta) {
		record->elapsed_ns = meta->elapsed_ns;
		record->events = meta->events;
		record->lost = meta->lost;
	}
	log_line(LOG_WARNING, "%s is %s: %s", record->name, state_name(record->state), record->end_reason);
	store_put(store, record);
}

static void load_records(struct store *store)
{
	_cleanup_(string_list_free) string_list names = {0};

	directory_names(store->records_fd, &names);
	VEC_FOREACH(name, &names) {
		_message_ Control__Capture *record =
			message_load(store->records_fd, *name, &control__capture__descriptor);

		if (!record || !streq(record->name, *name)) {
			log_line(LOG_WARNING,
				 "the record of %s is damaged, so no schedule will push or remove that capture", *name);
			unlinkat(store->records_fd, *name, 0);
			continue;
		}
		if (state_is_live(record->state))
			recover(store, record);
		else
			insert(store, TAKE_PTR(record));
	}
	store_refresh(store);
}

static int open_part(const struct store *store, const char *name, mode_t mode, int *fd)
{
	if (mkdirat(store->state_fd, name, mode) < 0 && errno != EEXIST)
		return -errno;
	*fd = openat(store->state_fd, name, DIRECTORY_FLAGS);
	if (*fd < 0 || fchown(*fd, geteuid(), store->group) < 0 || fchmod(*fd, mode) < 0)
		return -errno;
	return 0;
}

static void choose_group(struct store *store)
{
	gid_t group = access_group();

	setfsgid(group);
	store->group = setfsgid(NO_GROUP);
	store->file_mode = store->group == group ? 0640 : 0600;
}

static int open_parts(struct store *store, const char *state_dir, struct error *error)
{
	_free_ char *absolute = NULL;
	int result = make_directories(state_dir);

	if (result == 0 &&
	    (!(absolute = realpath(state_dir, NULL)) || (store->state_fd = open(absolute, DIRECTORY_FLAGS)) < 0))
		result = -errno;
	if (result == 0 && flock(store->state_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_set(error, EBUSY, "another tracerd uses %s: stop it, or choose another --state-dir",
				 state_dir);
	choose_group(store);
	if (result < 0 ||
	    (result = open_part(store, "captures", directory_mode(store->file_mode), &store->captures_fd)) < 0 ||
	    (result = open_part(store, "records", 0700, &store->records_fd)) < 0 ||
	    (result = open_part(store, "schedules", 0700, &store->schedules_fd)) < 0)
		return error_set(error, result,
				 "cannot use the state directory %s: %m; %schoose another with --state-dir", state_dir,
				 geteuid() ? "run tracerd as root, or " : "");
	store->path = xasprintf("%s/captures", absolute);
	return 0;
}

int store_open(const char *state_dir, struct store **store, struct error *error)
{
	struct store *opened = xcalloc(1, sizeof(*opened));
	int result;

	opened->state_fd = opened->captures_fd = opened->records_fd = opened->schedules_fd = -1;
	result = open_parts(opened, state_dir, error);
	if (result < 0) {
		store_free(opened);
		return result;
	}
	load_records(opened);
	*store = opened;
	return 0;
}

void store_free(struct store *store)
{
	if (!store)
		return;
	VEC_FOREACH(record, &store->records)
		message_free(*record);
	vec_free(&store->records);
	closep(&store->captures_fd);
	closep(&store->records_fd);
	closep(&store->schedules_fd);
	closep(&store->state_fd);
	free(store->path);
	free(store);
}

int store_create(struct store *store, const char *name, struct error *error)
{
	int fd = -1;

	if (mkdirat(store->captures_fd, name, directory_mode(store->file_mode)) == 0)
		fd = openat(store->captures_fd, name, DIRECTORY_FLAGS);
	return fd < 0 ? error_set(error, errno, "cannot make %s/%s: %m; write elsewhere with -o", store->path, name)
		      : fd;
}

void store_abandon(struct store *store, const char *name)
{
	unlinkat(store->captures_fd, name, AT_REMOVEDIR);
}

static int set_modes(int dir_fd, mode_t file_mode, mode_t own_mode)
{
	_cleanup_(string_list_free) string_list files = {0};
	int result = directory_names(dir_fd, &files);

	VEC_FOREACH(file, &files)
		if ((slice_number(*file) || streq(*file, META_NAME)) &&
		    fchmodat(dir_fd, *file, file_mode, AT_SYMLINK_NOFOLLOW) < 0)
			result = -errno;
	return fchmod(dir_fd, own_mode) < 0 ? -errno : result;
}

int store_lend(const struct store *store, const char *name)
{
	_close_ int dir_fd = openat(store->captures_fd, name, DIRECTORY_FLAGS);

	if (dir_fd < 0)
		return -errno;
	int result = set_modes(dir_fd, 0644, 0755);

	if (result < 0) {
		store_take_back(store, dir_fd);
		return result;
	}
	return TAKE_FD(dir_fd);
}

void store_take_back(const struct store *store, int dir_fd)
{
	set_modes(dir_fd, store->file_mode, directory_mode(store->file_mode));
}

bool record_is_member(const Control__Capture *record, const char *series)
{
	return record->in_store && !state_is_live(record->state) && streq(record->series, series);
}

uint64_t store_series_bytes(const struct store *store, const char *series)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < store->records.count; i++)
		if (record_is_member(store->records.items[i], series))
			bytes += store->records.items[i]->bytes;
	return bytes;
}

static size_t count_excess(const struct store *store, const char *series, const struct settings *settings,
			   uint64_t growing_bytes)
{
	_free_ struct retained *members = xcalloc(store->records.count + 1, sizeof(*members));
	size_t count = 0;

	for (size_t i = 0; i < store->records.count; i++) {
		const Control__Capture *record = store->records.items[i];

		if (record_is_member(record, series))
			members[count++] = (struct retained){.time_ns = record->started_ns + record->elapsed_ns,
							     .bytes = record->bytes};
	}
	return retention_excess(settings, members, count, clock_ns(CLOCK_REALTIME), growing_bytes);
}

void store_prune(struct store *store, const char *series, const struct settings *settings, uint64_t growing_bytes,
		 record_list *removed)
{
	size_t excess;

	if (!settings_have_retention(settings) || !count_excess(store, series, settings, growing_bytes))
		return;
	store_refresh(store); /* somebody may have made room already */
	excess = count_excess(store, series, settings, growing_bytes);
	for (size_t at = 0; excess;) {
		const Control__Capture *record = store->records.items[at];

		if (!record_is_member(record, series)) {
			at++;
			continue;
		}
		log_line(LOG_INFO, "removing %s, the oldest capture of %s", record->name, series);
		if (removed)
			vec_push(removed, message_copy(&record->base));
		visit_files(store, record->name, true);
		store_abandon(store, record->name);
		forget(store, at);
		excess--;
	}
}
