# `make test-python`: tests/live/python_test.c on the versions of CPython that Debian lacks.
PYTHONS ?= 3.9 3.10 3.12 3.13 3.14
PYTHON_TEST := $(BUILD)/tests/live/python_test

.PHONY: test-python
test-python:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(PYTHON_TEST) $(WORKLOAD_DIR)/false_python \
		$(PYTHONS:%=$(BUILD)/conda-python-%/bin/python)
	@for version in $(PYTHONS); do \
		echo "CPython $$version"; \
		CI=true TRACERD_TEST_PYTHON=$(abspath $(BUILD))/conda-python-$$version/bin/python $(PYTHON_TEST) || exit 1; \
	done

$(BUILD)/conda-python-%/bin/python:
	$(call conda_install,$(BUILD)/conda-python-$*,python=$*)
