package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The clock is read once for this many records.
const stride = 256

type producer struct {
	job
	client       *kgo.Client
	keys, values [][]byte
	headers      []kgo.RecordHeader
	// Reusing records spares the collector.
	records sync.Pool
}

type turn struct {
	records        int64
	elapsed        time.Duration
	p50, p99, p999 int64
}

func newProducer(job job) *producer {
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	// acks=all, idempotence and murmur2 are the defaults.
	options := []kgo.Opt{
		kgo.SeedBrokers(job.Bootstrap),
		kgo.ProducerBatchCompression(codecs[job.Codec]),
		kgo.ProducerLinger(time.Duration(job.LingerMs) * time.Millisecond),
		kgo.ProducerBatchMaxBytes(job.BatchSize),
		kgo.MaxBufferedBytes(job.BufferMemory),
		// The default of 50,000 would end the buffer long before its byte limit.
		kgo.MaxBufferedRecords(400_000),
		// Fills a whole batch before it moves on, where the default moves every 64 KiB.
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.DisableClientMetrics(),
	}
	if job.Ca != "" {
		pem, err := os.ReadFile(job.Ca)
		check(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(pem)
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	if job.Transactions != nil {
		options = append(options, kgo.TransactionalID("franz-go"))
	}
	client, err := kgo.NewClient(options...)
	check(err)
	p := &producer{job: job, client: client, keys: [][]byte{nil}, values: readLines(job.Values)}
	if job.Keys != "" {
		p.keys = readLines(job.Keys)
	}
	for _, header := range job.Headers {
		p.headers = append(p.headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
	}
	p.records.New = func() any { return new(kgo.Record) }
	return p
}

func readLines(path string) [][]byte {
	text, err := os.ReadFile(path)
	check(err)
	return bytes.Split(bytes.TrimSuffix(text, []byte("\n")), []byte("\n"))
}

func (p *producer) record(number int) *kgo.Record {
	record := p.records.Get().(*kgo.Record)
	*record = kgo.Record{
		Topic:   p.Topics[number%len(p.Topics)],
		Key:     p.keys[number&(len(p.keys)-1)],
		Value:   p.values[number&(len(p.values)-1)],
		Headers: p.headers,
	}
	return record
}

func (p *producer) run(length time.Duration) turn {
	if p.Transactions != nil {
		return p.inTransactions(length)
	}
	if p.Rate > 0 {
		return p.paced(length)
	}
	if p.Tasks > 0 {
		return p.inTasks(length)
	}
	return p.flatOut(length)
}

func (p *producer) flatOut(length time.Duration) turn {
	// Promises are called one at a time, so this needs no lock.
	var withOffset int64
	promise := func(record *kgo.Record, err error) {
		check(err)
		if record.Offset >= 0 {
			withOffset++
		}
		p.records.Put(record)
	}
	var sent atomic.Int64
	var senders sync.WaitGroup
	ctx := context.Background()
	start := time.Now()
	for thread := range p.Threads {
		senders.Go(func() {
			taken := 0
			for ; taken%stride != 0 || time.Since(start) < length; taken++ {
				p.client.Produce(ctx, p.record(thread*1009+taken), promise)
			}
			sent.Add(int64(taken))
		})
	}
	senders.Wait()
	check(p.client.Flush(ctx))
	elapsed := time.Since(start)
	if withOffset != sent.Load() {
		log.Fatalf("franz-go: %d results for %d records", withOffset, sent.Load())
	}
	return turn{records: sent.Load(), elapsed: elapsed}
}

func (p *producer) inTasks(length time.Duration) turn {
	var sent atomic.Int64
	var tasks sync.WaitGroup
	ctx := context.Background()
	start := time.Now()
	for task := range p.Tasks {
		tasks.Go(func() {
			// One channel for the task, where ProduceSync would allocate for each record.
			results := make(chan error, 1)
			promise := func(record *kgo.Record, err error) {
				p.records.Put(record)
				results <- err
			}
			taken := 0
			for ; time.Since(start) < length; taken++ {
				p.client.Produce(ctx, p.record(task*1009+taken), promise)
				check(<-results)
			}
			sent.Add(int64(taken))
		})
	}
	tasks.Wait()
	return turn{records: sent.Load(), elapsed: time.Since(start)}
}

func (p *producer) paced(length time.Duration) turn {
	gap := time.Second / time.Duration(p.Rate)
	records := int(length / gap)
	latencies := make([]int64, (records+p.TimedEvery-1)/p.TimedEvery)
	ctx := context.Background()
	recycle := func(record *kgo.Record, err error) {
		check(err)
		p.records.Put(record)
	}
	var tasks sync.WaitGroup
	start := time.Now()
	for first := 0; first < records; first += p.Burst {
		due := start.Add(gap * time.Duration(first))
		sleepUntil(due)
		for number := first; number < min(records, first+p.Burst); number++ {
			record, done := p.record(number), recycle
			if number%p.TimedEvery == 0 {
				done = func(record *kgo.Record, err error) {
					latencies[number/p.TimedEvery] = time.Since(due).Nanoseconds()
					recycle(record, err)
				}
			}
			if p.Tasks > 0 {
				p.awaitInTask(&tasks, record, done)
			} else {
				p.client.Produce(ctx, record, done)
			}
		}
	}
	tasks.Wait()
	check(p.client.Flush(ctx))
	return withPercentiles(records, time.Since(start), latencies)
}

func (p *producer) awaitInTask(tasks *sync.WaitGroup, record *kgo.Record, done func(*kgo.Record, error)) {
	tasks.Go(func() {
		result := make(chan error, 1)
		p.client.Produce(context.Background(), record, func(_ *kgo.Record, err error) { result <- err })
		done(record, <-result)
	})
}

func (p *producer) inTransactions(length time.Duration) turn {
	each := time.Duration(p.Transactions.LengthMs) * time.Millisecond
	pause := time.Duration(p.Transactions.PauseMs) * time.Millisecond
	promise := func(record *kgo.Record, err error) {
		check(err)
		p.records.Put(record)
	}
	var latencies []int64
	records := 0
	ctx := context.Background()
	start := time.Now()
	for begun := start; begun.Sub(start) < length; begun = time.Now() {
		check(p.client.BeginTransaction())
		for hasMore := true; hasMore; {
			p.client.Produce(ctx, p.record(records), promise)
			records++
			hasMore = each > 0 && (records%stride != 0 || time.Since(begun) < each)
		}
		check(p.client.Flush(ctx))
		check(p.client.EndTransaction(ctx, kgo.TryCommit))
		latencies = append(latencies, time.Since(begun).Nanoseconds())
		sleepUntil(time.Now().Add(pause))
	}
	return withPercentiles(records, time.Since(start), latencies)
}

func withPercentiles(records int, elapsed time.Duration, latencies []int64) turn {
	slices.Sort(latencies)
	at := func(perMille int) int64 { return latencies[len(latencies)*perMille/1000] }
	return turn{int64(records), elapsed, at(500), at(990), at(999)}
}

// time.Sleep can wake a millisecond late, which would count as the client's latency.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		interval := syscall.NsecToTimespec(left.Nanoseconds())
		// The only error is an interruption, which the loop makes up for.
		_ = syscall.Nanosleep(&interval, nil)
	}
}
