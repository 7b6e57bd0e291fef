#!/bin/sh
# First inputs for import_fuzz: an RTEMS recording in each form, and a Maple log.
set -eu
seeds=$1

printf '%s\n' '*:0:VERSION:5' '*:0:PER_CPU_COUNT:8' '*:0:THREAD_ID:9010001' '*:0:THREAD_NAME:49444c45' \
	'*:1:PER_CPU_TAIL:1' '*:1:PER_CPU_HEAD:20' '1.000000001:1:THREAD_CREATE:a010002' \
	'1.000000002:1:THREAD_SWITCH_OUT:9010001' '1.000000002:1:THREAD_SWITCH_IN:a010002' \
	'1.000000003:1:FUNCTION_ENTRY:400' '1.000000004:0:INTERRUPT_ENTRY:3' '1.000000005:1:FUNCTION_EXIT:400' \
	'> 1.000000006:1:USER_7:ff' '1.000000007:1:THREAD_DELETE:a010002' >"$seeds/text"
iconv -t UTF-16 "$seeds/text" >"$seeds/utf16"

# Version 10: a word of time << 10 | event, and the data.
as -o "$seeds/stream" <<'END'
	.long 0x11111111, 0x82e14ec1, 1, 10, 10, 1, 6, 8, 4, 1000000, 11, 0x9010001, 12, 0x454c4449, 9, 1, 8, 70
	.long 5 << 10 | 305, 0x9010001, 6 << 10 | 323, 0, 6 << 10 | 322, 7, 9 << 10 | 306, 0x9010001
	.long 9 << 10 | 305, 0xa010002, 10 << 10 | 63, 0x400, 11 << 10 | 71, 3, 12 << 10 | 600, 1
END
objcopy -O binary -j .text "$seeds/stream"
{
	echo '*** BEGIN OF RECORDS BASE64 ZLIB ***'
	gzip -n <"$seeds/stream" | base64
	echo '*** END OF RECORDS BASE64 ZLIB ***'
} >"$seeds/console"

part() {
	echo "$2" | protoc --encode="$1" tests/harness/viewers/maple.proto
	printf '\n--next--\n'
}
{
	part LogSliceProto 'uid: 7 slice_no: 1 entry { type: LOG_ENTRY_PROGRAM_START }
		entry { type: LOG_ENTRY_IMAGE_LOAD arg: [2, 16, 32] } entry { type: LOG_ENTRY_THREAD_START thd_id: 0 arg: 9 }
		entry { type: LOG_ENTRY_BEFORE_ATOMIC_INST thd_id: 1 inst_id: 1 arg: 8 str_arg: "XADD" }'
	part StaticInfoProto 'image { id: 2 name: "/bin/app" }
		inst { id: 1 image_id: 2 offset: 4 debug_info { file_name: "a.c" line: 1 column: 0 } }'
	part LogMetaProto 'uid: 7 slice_count: 2'
	part LogSliceProto 'uid: 7 slice_no: 2 entry { type: LOG_ENTRY_PROGRAM_EXIT }'
	echo 'lost 5 events'
} >"$seeds/maple"
