#!/bin/sh
# First inputs for config_fuzz: the examples, and each setting of the table.
set -eu
seeds=$1

sed 's/^#\([a-z]\)/\1/; /^#/d' systemd/tracerd.conf >"$seeds/limits"
sed 's/^#\([a-z]\)/\1/; s/$/\r/' systemd/nightly.conf.example >"$seeds/nightly"
printf '[x]\ncomm = "a b" ; why\nevery = 1h30m\njitter = 10s\nfor = 1.5s\nzones = sched, heap\n' >"$seeds/every"
printf 'cgroup = /a\nring = 10s\ndump-on = lock-wait>5ms\ndump_on = signal:SEGV\nkeep = 3\n' >"$seeds/ring"
printf 'pid = 1,2\nat = Mon-Fri 02:00:30\nfor = 1s\nwatch = 0x1000:4\nfunction = a*\nrate = 10\n' >"$seeds/at"
sed -n 's/^\t{"\([a-z-]*\)",.*/\1/p' lib/settings/table.c | while read -r key; do
	printf 'unit = a\nevery = 1h\nfor = 1s\n%s = 1\n' "$key" >"$seeds/key-$key"
done
