#!/bin/sh
# Memory in which every word is one small address, so that each pointer leads somewhere and each count is plausible.
set -eu

for word in '\010\000' '\100\000' '\101\001' '\000\002'; do
	for options in '\000' '\105' '\216' '\343'; do
		number=$((${number:-0} + 1))
		{
			printf '%b\000\000\000\000\000\000\000' "$options"
			for _ in $(seq 255); do printf '%b\000\000\000\000\000\000' "$word"; done
		} >"$1/memory$number"
	done
done
