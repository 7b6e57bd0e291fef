#!/bin/sh
# Usage: demo-fleet.sh BUILD
# Starts a private ClickHouse server, pushes captures of two releases of a program, and shows the regression.
set -eu

top=$(cd "$(dirname "$0")/.." && pwd)
build=$(cd "$1" && pwd)
PATH=$build:$PATH:/usr/sbin

die() {
	echo "demo-fleet.sh: $*" >&2
	exit 1
}

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

command -v clickhouse-server >/dev/null ||
	die "it needs clickhouse-server, which Debian 12 has and Debian 13 lacks; install ClickHouse's own package"
[ "$(id -u)" = 0 ] || die "recording needs root: run sudo make demo-fleet"

work=$(mktemp -d)
server=
trap '[ -z "$server" ] || { kill -KILL "$server" && wait "$server"; } 2>/dev/null || true; rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
cd "$work"
# Nobody listens there, so an installed daemon is left alone.
export TRACERD_SOCKET="$work/control.sock"
# Under sudo the recorded commands run as the caller.
chown "${SUDO_UID:-0}" "$work"

# A loopback address of this run's own.
address=127.$((1 + $$ / 65536)).$(($$ / 256 % 256)).$(($$ % 256))
TRACERD_STORE_PASSWORD=$(cat /proc/sys/kernel/random/uuid)
export TRACERD_STORE="http://$address:18123" TRACERD_STORE_USER=default TRACERD_STORE_PASSWORD
: >server.log
"$top/scripts/private-store.sh" store "$address" 18123 >server.log 2>&1 &
server=$!
until grep -q 'Ready for connections' server.log; do
	kill -0 "$server" 2>/dev/null || die "ClickHouse did not start: $(tail -n 3 server.log)"
	sleep 0.1
done
printf 'A private ClickHouse server listens at TRACERD_STORE=%s\n' "$TRACERD_STORE"

# night VERSION PROGRAM HOST...
night() {
	version=$1 program=$build/tests/workloads/$2
	shift 2
	for host; do
		tracectl record -o "$host-$version.trace" -- "$program" 2 >record.log 2>&1 || die "$(cat record.log)"
		show tracectl fleet push "$host-$version.trace" --service shop --host "$host" --label "version=$version"
	done
}

printf '\nThis machine plays three hosts. Each records version 1.0 of tests/workloads/shop.c for 2 s.\n'
night 1.0 shop web1 web2 web3
printf '\nThen web3 gets version 1.1.\n'
night 1.1 regressed/shop web3

printf '\nWhich hosts have a problem, and since when?\n'
show tracectl fleet report findings --service shop --top 3
printf '\nDid the release cause it?\n'
show tracectl fleet diff cpu --service shop --before version=1.0 --after version=1.1 --top 3
show tracectl fleet diff locks --service shop --before version=1.0 --after version=1.1 --top 3
printf '\nThe server and the captures are now removed. docs/fleet.md says how to set up your own.\n'
