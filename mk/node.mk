# `make test-node`: tests/live/node_test.c on each version of node that can be read.
NODES ?= 18 20 22 24
NODE_TEST := $(BUILD)/tests/live/node_test

.PHONY: test-node
test-node:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(NODE_TEST) $(WORKLOAD_DIR)/false_node \
		$(NODES:%=$(BUILD)/conda-node-%/bin/node)
	@for version in $(NODES); do \
		echo "node $$version"; \
		CI=true TRACERD_TEST_FULL=1 TRACERD_TEST_NODE=$(abspath $(BUILD))/conda-node-$$version/bin/node $(NODE_TEST) || exit 1; \
	done

$(BUILD)/conda-node-%/bin/node:
	$(call conda_install,$(BUILD)/conda-node-$*,nodejs=$*)
