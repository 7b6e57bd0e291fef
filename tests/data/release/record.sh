#!/bin/sh
# Usage: record.sh BUILD >ARCHIVE.base64
# How the files beside this one were made, by release 0.1.0 in a guest with Linux 6.12. They never change. BUILD has
# that release's programs and workloads. Run it as root under `unshare --mount --uts`.
set -eu
build=$(realpath "$1")
hostname demo
mount -t tmpfs none /srv
mkdir /srv/bin /srv/config /srv/kept
cp "$build/tracerd" "$build/tracectl" /srv/bin
for name in exhibit user_events racing planted_deadlock; do cp "$build/tests/workloads/$name" /srv/bin; done
cp "$build/tests/workloads/puppet" /srv/bin/kept-target
export PATH=/srv/bin:/usr/bin:/bin TRACERD_SOCKET=/srv/control.sock
cd /srv/kept
exec 3>&1 >&2

mkdir captures
tracectl record -o captures/every-zone --zones sched,lockwait,syscall,pthread,heap,vm,fault,irq,profile,function,memory,user \
	--function annotate --memory main --usdt 'shop:*' --level data -- user_events
tracectl record -o captures/contended -- exhibit 10
tracectl record -o captures/race --zones pthread,memory --memory 'shared_*' -- racing none
tracectl record -o captures/inversion --zones lockwait,pthread -- planted_deadlock inversion
printf '%s\n' '*:0:VERSION:a' 1.000000000:0:THREAD_SWITCH_IN:a010002 1.000100000:0:TCP_INPUT:1 \
	1.000200000:0:THREAD_SWITCH_OUT:a010002 '*:0:PER_CPU_OVERFLOW:7' 1.000300000:0:USER_7:5 >/srv/rtems.txt
tracectl import /srv/rtems.txt -o captures/import

mkdir state
tracerd --state-dir /srv/kept/state --config-dir /srv/config &
daemon=$!
mkfifo /srv/orders
kept-target </srv/orders >/srv/answers &
target=$!
exec 4>/srv/orders
until tracectl status && grep -q ready /srv/answers; do sleep 1; done

# order NUMBER TEXT: returns once the target has carried it out.
order() {
	echo "$2" >&4
	until grep -q "done=$1" /srv/answers; do sleep 1; done
}

tracectl start --name stored --zones sched,lockwait,syscall,pthread,heap "$target"
tracectl start --name recorder --zones sched,lockwait,syscall --ring 60s "$target"
tracectl mark stored --baseline 'warmed up'
order 1 'malloc 20 1000'
tracectl mark stored --resync
order 2 deadlock
tracectl snapshot recorder -o captures/snapshot
tracectl snapshot recorder
tracectl stop --all
tracectl schedule add weekly --comm kept-target --at 'Sun 02:00' --jitter 1min --for 500ms --zones sched,lockwait --keep 5
tracectl schedule run weekly
until tracectl schedule list --json | grep -q '"done"'; do sleep 1; done
tracectl list --json >list.json
tracectl schedule list --json >schedules.json
kill "$daemon"
wait "$daemon"
kill "$target"

for capture in captures/*; do tracectl info "$capture" --json; done >info.json
tar -cz . | base64 >&3
