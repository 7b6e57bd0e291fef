# The workloads of the function and user zones, as other compilers and flags make them.
CALL_TREES := $(addprefix $(BUILD)/tests/workloads/call_tree-,gcc unoptimised clang stripped)
workloads: $(CALL_TREES) $(BUILD)/tests/workloads/user_events-cxx

%/call_tree-unoptimised: WORKLOAD_FLAGS = -O0 -fno-omit-frame-pointer -fno-plt
%/call_tree-clang: TREE_CXX = $(CLANG) --driver-mode=g++
%/call_tree-stripped: WORKLOAD_FLAGS = -s -Wl,-Map=$@.map
$(CALL_TREES): tests/workloads/call_tree.cc tests/workloads/workload.h
	@mkdir -p $(@D)
	$(or $(TREE_CXX),$(CXX)) -std=gnu++17 $(WORKLOAD_BASE_FLAGS) -finstrument-functions $(WORKLOAD_FLAGS) -o $@ $<

$(BUILD)/tests/workloads/user_events: include/tracerd.h
$(BUILD)/tests/workloads/user_events-cxx: tests/workloads/user_events.c include/tracerd.h
	@mkdir -p $(@D)
	$(CLANG) -xc++ -fuse-ld=lld $(WORKLOAD_BASE_FLAGS) -o $@ $<
