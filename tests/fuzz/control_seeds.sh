#!/bin/sh
# First inputs for control_fuzz: framed messages, each shorter than 256 bytes.
set -eu
seeds=$1

seed() {
	echo "version: 1 $3" | protoc --encode="control.$2" proto/control.proto >"$seeds/body"
	printf '%b\0\0\0' "\\0$(printf %o "$(wc -c <"$seeds/body")")" | cat - "$seeds/body" >"$seeds/$1"
	rm "$seeds/body"
}

settings() {
	printf 'settings { key: "%s" value: "%s" } ' "$@"
}

seed start Request "verb: VERB_START command: '/bin/app' $(settings zones sched,heap for 30s pid 1,2 max-size 2GB)"
seed ring Request "verb: VERB_START $(settings comm app ring 10s dump-on 'lock-wait>5ms' max-overhead 5%)"
seed set Request "verb: VERB_SET name: 'app' $(settings level data rate 10 count -1)"
seed schedule Request "verb: VERB_SCHEDULE_ADD name: 'nightly' $(settings unit app at 02:00 for 1m keep 7d)"
seed orders Request "verb: VERB_MARK text: 'x' fds: FD_OUTPUT orders { owner { uid: 1 groups: 2 } }"
seed reply Reply "captures { name: 'app' pids: 1 zones { zone: 1 } } schedules { runs { why: 'x' } }"
