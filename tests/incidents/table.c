/* Every incident, one a row. An expectation is what was planted, and never what the rules happen to say. */
#include "tests/incidents/incidents.h"

/* Transactions for pgbench. */
#define HOT_ROW "begin; update stock set amount = amount - 1 where item = 7; select pg_sleep(0.03); commit;"
#define ANY_ROW "\\set item random(1, 1000)\nupdate stock set amount = amount - 1 where item = :item;"
#define BY_KEY "select amount from stock where item = 7;"
#define NO_INDEX "select count(*) from orders where customer = 7;"
#define SMALL_INSERT "insert into orders values (7, 'paid');"
#define LARGE_INSERT "select pg_logical_emit_message(true, 'audit', repeat('entry ', 20000));"

#define FAULT(name_, stage_, with_, cause_, culprit_)                                                        \
	{                                                                                                    \
		.name = #name_, .stage = (stage_), .with = (with_), .cause = (cause_), .culprit = (culprit_) \
	}
#define TWIN(name, stage, with) FAULT(name, stage, with, NULL, NULL)

const struct incident incidents[] = {
	FAULT(lock_go_mutex, stage_go, "slow-reload", "lock", "reloadPrices"),
	FAULT(lock_postgres_row, stage_postgres_many_clients, HOT_ROW, "lock",
	      "pg_sleep|XactLockTableWait|heap_update"),
	FAULT(lock_postgres_wal, stage_postgres_many_clients, LARGE_INSERT, "lock", "XLog|pg_wal"),
	FAULT(lock_mutex, stage_service, "long-hold", "lock", "recompute_prices"),
	FAULT(lock_python_gil, stage_python_threads, "gil", "lock", "rebuild_index"),
	FAULT(lock_python_lock, stage_python_threads, "long-hold", "lock", "reload_prices"),
	FAULT(lock_java_monitor, stage_java, "long-hold", "lock", "reloadRates"),
	FAULT(lock_file, stage_batch, "share-spool", "lock", "queue.lock"),

	FAULT(cpu_go_sort, stage_go_flat_out, "ranking", "cpu", "rankVisitors"),
	FAULT(cpu_quadratic, stage_service_flat_out, "quadratic", "cpu", "drop_duplicates"),
	FAULT(cpu_java_search, stage_java_flat_out, "slow-search", "cpu", "findGuest"),
	FAULT(cpu_python_search, stage_python_threads_flat_out, "slow-search", "cpu", "find_customer"),
	FAULT(cpu_node_filter, stage_node_flat_out, "slow-filter", "cpu", "isDuplicate"),
	FAULT(cpu_postgres_scan, stage_postgres_one_client, NO_INDEX, "cpu", "ExecScan|SeqNext|heap_getnextslot"),
	FAULT(cpu_nginx_gzip, stage_nginx_gzip, NULL, "cpu", "deflate|gzip"),

	FAULT(spin_closed_socket, stage_event_loop, "missed-close", "spin", "read_request|dispatch_events"),
	FAULT(spin_child_poll, stage_batch, "poll-child", "spin", "await_helper"),

	FAULT(stall_redis_keys, stage_redis_periodic_command, "KEYS cart:*", "stall", "keysCommand"),
	FAULT(stall_busy_loop, stage_event_loop_flat_out, "long-expiry", "stall", "expire_sessions"),
	FAULT(stall_java_collector, stage_java, "full-collections", "stall", "releaseMemory"),
	FAULT(stall_node_export, stage_node, "periodic-export", "stall", "exportCatalogue"),
	FAULT(stall_node_child, stage_node, "blocking-child", "stall", "refreshRates"),

	FAULT(no_cpu_memcached, stage_memcached_with_neighbours, NULL, "no-cpu", "log-cruncher"),
	FAULT(no_cpu_low_priority, stage_batch_at_low_priority, "encode", "no-cpu", "indexer"),

	FAULT(throttled_batch, stage_batch_under_quota, "encode", "throttled", NULL),
	FAULT(throttled_nginx, stage_nginx_under_quota, NULL, "throttled", NULL),

	FAULT(disk_postgres_commits, stage_postgres_one_client, SMALL_INSERT, "disk", "pg_wal"),
	FAULT(disk_redis_fsync, stage_redis_fsync, "INCR visits", "disk", "appendonly.aof"),
	FAULT(disk_direct_reads, stage_batch_with_data, "read-uncached", "disk", "records.db"),

	FAULT(paging_memory_limit, stage_batch_short_of_memory, "join-mapped", "paging", "records.db"),
	FAULT(paging_cold_mapping, stage_service_with_archive, "archive", "paging", "records.db"),

	FAULT(peer_nginx_upstream, stage_nginx_proxy, "slow", "peer", NULL),
	FAULT(peer_nagle, stage_backend, "two-writes", "peer", "Nagle"),
	FAULT(peer_unix_socket, stage_backend_on_unix_socket, "slow", "peer", "inventory"),
	FAULT(peer_pipe_reader, stage_pipeline, "export", "peer", "compressor"),
	FAULT(peer_short_children, stage_service_with_helper, "shell-out", "peer", "thumbnailer"),

	FAULT(sleep_backoff, stage_service, "backoff", "sleep", "retry_with_backoff"),
	FAULT(sleep_rate_limit, stage_service, "rate-limit", "sleep", "respect_rate_limit"),
	FAULT(sleep_embedded_backend, stage_service, "embedded", "sleep", "query_warehouse"),

	FAULT(deadlock_mutexes, stage_stuck, "mutex-order", "deadlock", "post_payment|close_books"),
	FAULT(deadlock_python_rlocks, stage_python_threads, "lock-order", "deadlock", "refund|charge"),
	FAULT(deadlock_java, stage_java, "lock-order", "deadlock", "checkIn|checkOut"),
	FAULT(deadlock_flock, stage_stuck, "flock-order", "deadlock", "users.lock|groups.lock"),
	FAULT(deadlock_records, stage_stuck, "record-order", "deadlock", "ledger.dat"),
	FAULT(deadlock_two_pipes, stage_stuck, "feed-filter", "deadlock", "base64"),
	FAULT(deadlock_unread_child, stage_stuck, "collect-output", "deadlock", "collect_output"),
	FAULT(deadlock_signal_handler, stage_stuck, "malloc-in-handler", "deadlock", "note_reload"),
	FAULT(deadlock_holder_gone, stage_stuck, "holder-gone", "deadlock", "read_balance"),

	FAULT(hang_silent_backend, stage_backend, "silent", "hang", "inventory"),
	FAULT(hang_postgres_transaction, stage_postgres_open_transaction, HOT_ROW, "hang",
	      "XactLockTableWait|heap_update"),

	FAULT(heap_redis_backlog, stage_redis_backlog, "RPUSH jobs", "heap", "quicklistPush|pushGenericCommand"),
	FAULT(heap_slow_leak, stage_busy_shop, "slow-leak", "heap", "describe_rejection"),
	FAULT(heap_one_buffer, stage_shop, "endless-journal", "heap", "append_to_journal"),

	FAULT(mapping_short_unmap, stage_shop, "short-unmap", "mapping", "scale_picture"),
	FAULT(mapping_file_views, stage_shop, "file-views", "mapping", "view_catalogue"),

	FAULT(descriptors_nginx_clients, stage_nginx_forgotten_connections, NULL, "descriptors", "ngx_event_accept"),
	FAULT(descriptors_error_path, stage_busy_shop, "early-return", "descriptors", "check_coupon"),

	FAULT(threads_never_told, stage_shop, "watchers", "threads", "watch_delivery"),
	FAULT(threads_never_joined, stage_shop, "unjoined", "threads", "send_receipt"),

	FAULT(fragmentation_pinned_holes, stage_shop, "pinned-holes", "fragmentation", "allocator|malloc"),
	FAULT(fragmentation_many_arenas, stage_shop, "many-arenas", "fragmentation", "allocator|malloc"),

	FAULT(threads_go_lost_answers, stage_go, "lost-answers", "threads", "askReplica"),
	FAULT(memory_python_list, stage_python, "hoard", "memory", "hoard"),
	FAULT(memory_own_pool, stage_busy_shop, "own-pool", "memory", "remember_visit"),

	FAULT(lock_inlined_cxx, stage_ranking, NULL, "lock", "Leaderboard::rerank (ranking.cc:"),
	FAULT(lock_rust_rwlock, stage_ledger, "slow-audit", "lock", "audit_balances"),
	FAULT(hang_rust_mutexes, stage_ledger, "crossed-transfers", "hang", "move_funds"),
	FAULT(heap_rust_vector, stage_ledger, "kept-receipts", "heap", "file_receipt"),
	TWIN(healthy_rust, stage_ledger, "healthy"),

	TWIN(healthy_postgres_reads, stage_postgres_light_load, BY_KEY),
	TWIN(healthy_postgres_writes, stage_postgres_light_load, ANY_ROW),
	TWIN(healthy_nginx_proxy, stage_nginx_proxy, "quick"),
	TWIN(healthy_nginx_quota, stage_nginx_within_quota, NULL),
	TWIN(healthy_redis_idle, stage_redis_idle, NULL),
	TWIN(healthy_redis_busy, stage_redis_flat_out, "INCR visits"),
	TWIN(healthy_memcached, stage_memcached, NULL),
	TWIN(healthy_mutex, stage_service, "short-hold"),
	TWIN(healthy_backend, stage_backend, "no-delay"),
	TWIN(healthy_event_loop, stage_event_loop, "healthy"),
	TWIN(healthy_java, stage_java, "healthy"),
	TWIN(healthy_go, stage_go, "healthy"),
	TWIN(healthy_node, stage_node, "healthy"),
	TWIN(healthy_reused_locks, stage_batch, "reuse-addresses"),
	TWIN(healthy_redis_full_cache, stage_redis_full_cache, NULL),
	TWIN(healthy_full_cache, stage_busy_shop, "full-cache"),
	TWIN(healthy_warm_up, stage_busy_shop, "warm-up"),
	TWIN(healthy_python_threads, stage_python_threads, "healthy"),
	TWIN(healthy_python_collector, stage_python, "cycles"),
};

const size_t incident_count = ARRAY_SIZE(incidents);
