// Goroutines whose stacks grow, move and change threads, under the garbage collector.
package main

import (
	"fmt"
	"runtime"
)

var native = func() {}

//go:noinline
func recurse(depth int) int {
	var pad [64]int
	pad[depth%64] = depth
	if depth == 0 {
		native()
		runtime.GC()
		return 0
	}
	return recurse(depth-1) + pad[depth%64]
}

func main() {
	sums := make(chan int)
	total := 0
	for i := 0; i < 20; i++ {
		go func() { sums <- recurse(200) }()
	}
	for i := 0; i < 20; i++ {
		total += <-sums
	}
	fmt.Printf("total=%d\n", total)
}
