# The Java programs of the tests, and `make test-java`: tests/live/java_test.c on the versions that Debian lacks.
JAVAS ?= 11 21 25
JAVA_TOOLS ?= $(BUILD)/conda-java
JAVA_TEST := $(BUILD)/tests/live/java_test
JAVAC = javac -encoding UTF-8 -Xlint:all -Werror

JAVA_SHOP := $(BUILD)/tests/workloads/java/Shop.class
workloads: $(JAVA_SHOP)
$(JAVA_TEST) $(BUILD)/tests/live/every_type_test: | $(JAVA_SHOP)
$(JAVA_SHOP): tests/workloads/runtimes/Shop.java
	$(JAVAC) --release 11 -d $(@D) $<

# One web service has the faults of `make incidents`, and without them is the server of `make bench`.
JAVA_SERVICE := $(BUILD)/tests/incidents/java/Bookings.class
incident-programs bench-programs: $(JAVA_SERVICE)
$(JAVA_SERVICE): tests/incidents/programs/Bookings.java
	$(JAVAC) -d $(@D) $<

.PHONY: test-java
test-java:
	@scripts/install-packages.sh build test
	@$(AS_OWNER) $(MAKE) --no-print-directory -s $(PARALLEL) all $(JAVA_TEST) $(BUILD)/tests/workloads/false_java \
		$(JAVAS:%=$(JAVA_TOOLS)/java-%/bin/java)
	@for version in $(JAVAS); do \
		echo "Java $$version"; \
		CI=true TRACERD_TEST_FULL=1 TRACERD_TEST_JAVA=$(abspath $(JAVA_TOOLS))/java-$$version/bin/java $(JAVA_TEST) || exit 1; \
	done

$(JAVA_TOOLS)/java-%/bin/java:
	$(call conda_install,$(JAVA_TOOLS)/java-$*,--no-deps openjdk=$*)

# Each input is also decoded as machine code, which is slow.
FUZZ_RUNS_java := 3000
