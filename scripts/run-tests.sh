#!/bin/sh
# Usage: run-tests.sh GLOB PROGRAM...
# Runs the cmocka programs whose names match, TEST_JOBS at a time, and ends with the line of totals.
set -eu

# Prints the log's passed, failed and skipped. A test that began and has no good end failed; so did a program that
# ends badly with no failed test, as after a leak.
tally() {
	awk -v status="$2" '
		/^\[ RUN      \]/ { begun++; running = 1 }
		running && /\[       OK \]/ { passed++; running = 0 }
		running && /\[  SKIPPED \]/ { skipped++; running = 0 }
		/\[  FAILED  \]/ { running = 0 }
		END {
			failed = begun - passed - skipped
			if (failed == 0 && status != 0) failed = 1
			print passed + 0, failed, skipped + 0
		}' "$1"
}

run_one() {
	name=$(basename "$(dirname "$2")")/$(basename "$2")
	log=$1/$(echo "$name" | tr / -)
	began=$(date +%s)
	status=0
	timeout --foreground -k 10 $((900 * ${TRACERD_TEST_TIME_SCALE:-1})) "$2" >"$log" 2>&1 </dev/null || status=$?
	tally "$log" "$status" >"$log.totals"
	read -r passed failed skipped <"$log.totals"
	{
		verdict=ok
		[ "$failed" = 0 ] || verdict=FAILED
		printf '%-6s %-32s %3d of %3d in %d s\n' "$verdict" "$name" "$passed" $((passed + failed + skipped)) \
			$(($(date +%s) - began))
		if [ "$failed" = 0 ]; then
			sed -n 's/^skipped: /       skipped: /p' "$log" | sort -u
		else
			grep -av -e '^\[       OK \]' "$log" | sed 's/^/    /'
		fi
	} >"$log.shown"
	cat "$log.shown"
}

if [ "$1" = --one ]; then
	run_one "$2" "$3"
	exit
fi

glob=$1
shift
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
trap 'exit 130' HUP INT TERM

for program; do
	# shellcheck disable=SC2254 # it is meant as a pattern
	case $program in */$glob | */${glob}_test) echo "$program" ;; esac
done >"$logs/chosen"
if [ ! -s "$logs/chosen" ]; then
	echo "run-tests.sh: no test program matches '$glob'" >&2
	exit 2
fi

unset CMOCKA_MESSAGE_OUTPUT
xargs -d '\n' -n 1 -P "${TEST_JOBS:-2}" "$0" --one "$logs" <"$logs/chosen"
cat "$logs"/*.totals | awk '
	{ passed += $1; failed += $2; skipped += $3 }
	END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed != 0 }'
