// With this file, each goroutine calls C at its deepest.
package main

// #include "tests/workloads/marked.h"
// static void call(void) { marked_calls(MARKED_ROUNDS / 20); }
import "C"

func init() {
	native = func() { C.call() }
}
