#!/bin/sh
# First inputs for exports_fuzz: those of the reader.
exec sh tests/fuzz/slice_seeds.sh "$1"
