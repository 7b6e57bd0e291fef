// usage: goroutines MODE. It prints "ready" once the mode is set up, and ends with its input.
package main

import (
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
)

// With cgo, these go through C.
var callC = func() {}
var throughC = func(f func()) { f() }
var onThreadOfC = func(f func()) { f() }

func pause(word string) {
	os.Stdout.WriteString(word + "\n")
	os.Stdin.Read(make([]byte, 1))
}

type guarded struct {
	name  string
	mutex sync.Mutex
	table sync.RWMutex
}

var global sync.Mutex
var unwritten *os.File
var never = make(chan int)

func inlinedReceive() { <-never }

func inlinedTwice() { inlinedReceive() }

//go:noinline
func receives() { inlinedTwice() }

//go:noinline
func generic[T any](c chan T, value T) { c <- value }

//go:noinline
func descends(depth int) {
	var pad [40]int
	if pad[depth%40] = depth; depth == 0 {
		time.Sleep(time.Hour)
	}
	descends(pad[depth%40] - 1)
}

//go:noinline
func (g *guarded) locks() { g.mutex.Lock() }

//go:noinline
func (g *guarded) reads() { g.table.RLock() }

//go:noinline
func (g *guarded) writes() { g.table.Lock() }

//go:noinline
func selects() {
	select {
	case <-never:
	case <-make(chan bool):
	}
}

func dump() string {
	buffer := make([]byte, 1<<20)
	return string(buffer[:runtime.Stack(buffer, true)])
}

// Parks goroutines in every way, and prints Go's own account of them.
func park() {
	var group sync.WaitGroup
	written, read := new(guarded), new(guarded)
	var pipe *os.File

	pipe, unwritten, _ = os.Pipe()
	group.Add(1)
	written.mutex.Lock()
	written.table.Lock()
	read.table.RLock()
	for i := 0; i < 3; i++ {
		go receives()
		go written.locks()
	}
	go generic(make(chan string), "")
	go descends(30)
	go written.reads()
	go read.writes()
	go selects()
	go group.Wait()
	go func() { pipe.Read(make([]byte, 1)) }()
	go func() { throughC(receives) }()
	go func() {
		global.Lock()
		sync.NewCond(&global).Wait()
	}()
	for {
		text := dump()
		if strings.Count(text, " [running")+strings.Count(text, " [runnable")+strings.Count(text, " [syscall") == 1 {
			os.Stdout.WriteString(text + "\n")
			break
		}
		time.Sleep(time.Millisecond)
	}
}

func repeat(count int, f func()) {
	for i := 0; i < count; i++ {
		go func() {
			for {
				f()
				time.Sleep(time.Millisecond)
			}
		}()
	}
}

//go:noinline
func refreshGlobal() {
	global.Lock()
	time.Sleep(200 * time.Millisecond)
	global.Unlock()
}

//go:noinline
func lookupGlobal() {
	global.Lock()
	global.Unlock()
}

//go:noinline
func (g *guarded) refresh(skip bool) {
	g.table.Lock()
	if skip {
		g.table.Unlock()
		return
	}
	defer g.table.Unlock()
	time.Sleep(200 * time.Millisecond)
}

//go:noinline
func (g *guarded) lookup() int {
	g.table.RLock()
	defer g.table.RUnlock()
	return len(g.name)
}

//go:noinline
func (g *guarded) rebuild() {
	g.mutex.Lock()
	for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
		compute()
	}
	g.mutex.Unlock()
}

//go:noinline
func (g *guarded) count() {
	g.mutex.Lock()
	g.mutex.Unlock()
}

// These look like holders, but one has let go and the other has another mutex.
//
//go:noinline
func bystanderAfter(mutex *sync.Mutex) {
	mutex.Lock()
	mutex.Unlock()
	<-never
	runtime.KeepAlive(mutex)
}

//go:noinline
func (g *guarded) bystanderInside() {
	g.mutex.Lock()
	<-never
	g.mutex.Unlock()
}

//go:noinline
func awaitReply() { <-make(chan int) }

//go:noinline
func idles(started *sync.WaitGroup) {
	started.Done()
	<-never
}

// It catches up after a delay, so that the rate is steady on a busy machine too.
func leak() {
	for start, made := time.Now(), 0; ; time.Sleep(10 * time.Millisecond) {
		for ; made < int(time.Since(start)/(5*time.Millisecond)); made++ {
			go awaitReply()
		}
	}
}

func main() {
	shared := new(guarded)

	runtime.GOMAXPROCS(2)
	for _, mode := range os.Args[1:] {
		switch mode {
		case "park":
			park()
		case "busy":
			pause("ready")
			busy()
			return
		case "bystanders":
			go bystanderAfter(&global)
			go bystanderAfter(&shared.mutex)
			go new(guarded).bystanderInside()
		case "global":
			repeat(1, refreshGlobal)
			repeat(8, lookupGlobal)
		case "read-write":
			repeat(1, func() { shared.refresh(false) })
			repeat(8, func() { shared.lookup() })
		case "computing":
			repeat(1, shared.rebuild)
			repeat(8, shared.count)
		case "crowd":
			var started sync.WaitGroup
			for i := 0; i < 20000; i++ {
				started.Add(1)
				go idles(&started)
			}
			started.Wait()
		case "leak":
			go leak()
		}
	}
	pause("ready")
}
