#!/bin/sh
# Memory with a code object at 64, whose pointers all lead to one string at 256. Every type is at 0.
set -eu

zeros() { head -c "$1" /dev/zero; }
{
	zeros 64
	printf '\001' && zeros 103
	for _ in 1 2 3 4 5; do printf '\000\001' && zeros 6; done
	zeros 64
	printf '\010' && zeros 15
	printf '\144' && zeros 7
	printf 'function\200\001\350\003\360\101\002\370'
	zeros 64
} >"$1/code"
