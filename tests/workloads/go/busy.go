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
	}
}

//go:noinline
func yields() {
	for i := 0; i < 1000; i++ {
		runtime.Gosched()
	}
}

//go:noinline
func takesSignals() {
	for i := 0; i < 100; i++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGWINCH)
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
	for _, work := range []func(){readsClock, growsStack, allocates, yields, takesSignals, callsBackTwice,
		func() { onThreadOfC(calledOnThread) }} {
		for start := cpuTime(); cpuTime()-start < 150*time.Millisecond; {
			work()
		}
	}
}
