// Keeps a CPU busy with each thing that takes a thread off its goroutine's stack.
package main

import (
	"runtime"
	"syscall"
	"time"
)

var sink int
var kept [64][]byte

//go:noinline
func compute() {
	for i := 0; i < 1000; i++ {
		sink = sink*31 + i
	}
}

//go:noinline
func readsClock() {
	for i := 0; i < 1000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func deepens(depth int) int {
	var pad [500]int
	if pad[depth] = depth; depth == 0 {
		return 0
	}
	return deepens(depth-1) + pad[sink&255]
}

//go:noinline
func growsStack() {
	done := make(chan int)
	for i := 0; i < 20; i++ {
		go func() { done <- deepens(40) }()
		<-done
	}
}

//go:noinline
func allocates() {
	for i := range kept {
		kept[i] = make([]byte, 40000)
		runtime.Stack(kept[i], false)
	}
}

//go:noinline
func yields() {
	for i := 0; i < 1000; i++ {
		runtime.Gosched()
	}
}

// The profiler's handler walks the stack, so it takes long enough to be sampled.
//
//go:noinline
func takesSignals(depth int) {
	if depth > 0 {
		takesSignals(depth - 1)
		return
	}
	for i := 0; i < 1000; i++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGPROF)
	}
}

//go:noinline
func calledBack() {
	for i := 0; i < 100; i++ {
		compute()
		callC()
	}
}

//go:noinline
func callsBackTwice() { throughC(func() { throughC(calledBack) }) }

//go:noinline
func calledOnThread() {
	for i := 0; i < 2000; i++ {
		compute()
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func busy() {
	runtime.SetCPUProfileRate(1)
	for _, work := range []func(){readsClock, growsStack, allocates, yields, callsBackTwice,
		func() { takesSignals(30) }, func() { onThreadOfC(calledOnThread) }} {
		for start := cpuTime(); cpuTime()-start < 150*time.Millisecond; {
			work()
		}
	}
}
