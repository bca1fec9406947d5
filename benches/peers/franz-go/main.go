// The franz-go worker. ../src/job.rs describes what it is told and what it answers.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"time"
)

type job struct {
	Bootstrap    string
	Ca           string
	Topics       []string
	Values       string
	Keys         string
	Headers      [][2]string
	Threads      int
	Tasks        int
	Codec        string
	LingerMs     int   `json:"linger_ms"`
	BatchSize    int32 `json:"batch_size"`
	BufferMemory int   `json:"buffer_memory"`
	Results      bool
	Rate         int
	Burst        int
	TimedEvery   int `json:"timed_every"`
	Transactions *struct {
		LengthMs int `json:"length_ms"`
		PauseMs  int `json:"pause_ms"`
	}
}

func main() {
	var current *producer
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch order, argument, _ := strings.Cut(lines.Text(), " "); order {
		case "open":
			var job job
			check(json.Unmarshal([]byte(argument), &job))
			current = newProducer(job)
			fmt.Println("ok")
		case "run":
			length, err := time.ParseDuration(argument + "ms")
			check(err)
			turn := current.run(length)
			fmt.Println(turn.records, turn.elapsed.Nanoseconds(), turn.p50, turn.p99, turn.p999)
		case "close":
			current.client.Close()
			fmt.Println("ok")
		default:
			log.Fatalf("unknown order %q", order)
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal("franz-go: ", err)
	}
}
