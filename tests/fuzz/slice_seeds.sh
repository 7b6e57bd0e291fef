#!/bin/sh
# First inputs for slice_fuzz: a capture's files, and frames with every type of entry.
set -eu
seeds=$1

encode() {
	protoc --encode="tracer.$1" proto/log.proto
}

frame() {
	encode LogSliceProto <<END
uid: 1 slice_no: 1 header { version: 1 name: "seed" cpu_count: 2 origin { boottime_ns: 5 } }
image { id: 1 path: "/bin/app" build_id: "id" } location { id: 1 image_id: 1 offset: 64 symbol: "work" }
stack { id: 1 location_id: [1, 1] }
$(for zone in 1 2 3 4 5 9 10 11 12; do echo "entry { type: LOG_ENTRY_ZONE_STATE arg: [$zone, 1] }"; done)
entry { type: LOG_ENTRY_SYNC_PROCESS thd_id: 2 arg: 2 data: "app" }
entry { type: LOG_ENTRY_SYNC_THREAD thd_id: 2 arg: [0, 2] data: "app" }
entry { type: LOG_ENTRY_SYNC_THREAD thd_id: 3 arg: [2, 2] data: "worker" }
entry { type: LOG_ENTRY_SYNC_END }
$(echo "$1" | awk '{ for (i = 1; i <= NF; i++)
	print "entry { type:", $i, "thd_id: 3 thd_clk:", 10 * i, "cpu: 1 inst_id: 1 stack_id: 1 arg: [1, 2, 3] data: \"x\" }" }')
trailer { events: $((13 + $(echo "$1" | wc -w))) to_ns: 200 }
END
}

grep -o 'LOG_ENTRY_[A-Z0-9_]*' proto/log.proto | xargs -n 8 | while read -r types; do
	frame "$types" >"$seeds/${types%% *}"
done
{
	echo 'uid: 1 slice_count: 1 first_slice_no: 1 complete: true header { version: 1 }' | encode LogMetaProto
	printf '\n--next--\n'
	frame LOG_ENTRY_MARK | zstd -q --no-check
} >"$seeds/files"
