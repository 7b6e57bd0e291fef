// usage: go-service MODE SOCKET TEXT. A web service on net/http, with a cache, a pool of workers and one planted fault.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sort"
	"sync"
	"time"
)

type item struct {
	Path  string
	Rank  int
	Price float64
}

type catalogue struct {
	hits   int
	mutex  sync.Mutex
	prices map[int]float64
}

//go:noinline
func (c *catalogue) price(rank int) float64 {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.hits++
	return c.prices[rank]
}

// Planted: it keeps the mutex while it waits for the new prices.
func (c *catalogue) reloadPrices() {
	c.mutex.Lock()
	time.Sleep(80 * time.Millisecond)
	c.prices[c.hits%10]++
	c.mutex.Unlock()
}

// Planted: nobody takes the answer of the slower replica.
func askReplicas() int {
	answers := make(chan int)
	for replica := 0; replica < 2; replica++ {
		go askReplica(replica, answers)
	}
	return <-answers
}

func askReplica(replica int, answers chan<- int) { answers <- replica }

// Planted: it sorts the whole history for each request.
func rankVisitors() int {
	visits := make([]int, 20000)
	for i := range visits {
		visits[i] = i * 7919 % 10007
	}
	sort.Ints(visits)
	return visits[len(visits)/2]
}

func audit(paths <-chan string) {
	counts := map[string]int{}
	for path := range paths {
		counts[path]++
	}
}

func main() {
	mode, socket, text := os.Args[1], os.Args[2], os.Args[3]
	shop := &catalogue{prices: map[int]float64{}}
	paths := make(chan string, 100)

	for i := 0; i < 200; i++ {
		go audit(paths)
	}
	if mode == "slow-reload" {
		go func() {
			for range time.Tick(100 * time.Millisecond) {
				shop.reloadPrices()
			}
		}()
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready")
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		items := make([]item, 10)
		for rank := range items {
			items[rank] = item{request.URL.Path, rank, shop.price(rank)}
		}
		switch mode {
		case "lost-answers":
			items[0].Rank = askReplicas()
		case "ranking":
			items[0].Rank = rankVisitors()
		}
		paths <- request.URL.Path
		body, _ := json.Marshal(items)
		reply.Write(append(body, text...))
	})))
}
