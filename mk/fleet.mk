# `make demo-fleet`, and `make test-clickhouse`: the fleet's SQL on a current engine, which is a part of `make test-full`.
.PHONY: demo-fleet test-clickhouse

# Two releases of one program. Each has the same name, and a build id of its own.
SHOPS := $(BUILD)/tests/workloads/shop $(BUILD)/tests/workloads/regressed/shop
workloads: $(SHOPS)
$(BUILD)/tests/workloads/regressed/shop: tests/workloads/shop.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_BASE_FLAGS) -DREGRESSED=1 -o $@ $<

demo-fleet:
	@scripts/install-packages.sh build demo-fleet
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(SHOPS)
	@scripts/demo-fleet.sh $(BUILD)

SQL_TESTS := $(BUILD)/tests/formats/fleet_test $(BUILD)/tests/live/fleet_test

test-clickhouse:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(SHOPS) $(SQL_TESTS) $(BUILD)/chdb/libchdb.so \
		$(BUILD)/tests/workloads/chdb_http
	@TRACERD_TEST_CLICKHOUSE=current scripts/run-tests.sh '*' $(SQL_TESTS)

# Neither Debian nor conda-forge has a current ClickHouse. Its makers publish the engine as a library, on npm.
CHDB_PACKAGE := @chdb/lib-linux-x64-gnu@26.7.3-stable.1

$(BUILD)/chdb/libchdb.so:
	@command -v npm >/dev/null || { echo "$@ comes from npm: install npm" >&2; exit 1; }
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(@D) && npm pack --silent --cache npm-cache $(CHDB_PACKAGE) >/dev/null
	tar -x -f $(@D)/*.tgz -C $(@D) --strip-components=1 --touch package/libchdb.so
	rm -rf $(@D)/*.tgz $(@D)/npm-cache
