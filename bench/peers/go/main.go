// A gate as a Go team would write it: franz-go transactions, Avro decoding, stamp rules and the contract's rules.
// usage: peer MODE BROKERS STAGING SINK DEAD GROUP SCHEMA COMPRESSION
// MODE: copy (checks nothing), cel (schema-driven, rules in cel-go), hand (structs and rules written for this one schema)
package main

import (
	"context"
	"encoding/json"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	hamba "github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

type judge func(datum []byte, at time.Time) string

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func main() {
	mode, brokers, staging, sink, dead, group := os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5], os.Args[6]
	debug.SetGCPercent(400)
	schema := must(hamba.ParseFiles(os.Args[7]))
	newJudge := func() judge { return func([]byte, time.Time) string { return "" } }
	if mode == "cel" {
		newJudge = celJudge(schema)
	} else if mode == "hand" {
		newJudge = handJudge(schema)
	}
	codec := kgo.NoCompression()
	if os.Args[8] == "lz4" {
		codec = kgo.Lz4Compression()
	}
	s := must(kgo.NewGroupTransactSession(kgo.SeedBrokers(brokers), kgo.TransactionalID(group), kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(staging), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codec), kgo.MaxBufferedRecords(1<<20), kgo.ProducerLinger(20*time.Millisecond)))
	ctx := context.Background()
	judges := make(chan judge, runtime.GOMAXPROCS(0))
	for range cap(judges) {
		judges <- newJudge()
	}
	failed := func(_ *kgo.Record, err error) { must(0, err) }
	for {
		fetches := s.PollFetches(ctx)
		must(0, fetches.Err())
		must(0, s.Begin())
		var wg sync.WaitGroup
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			wg.Go(func() {
				check := <-judges
				defer func() { judges <- check }()
				prefix := staging + "/" + strconv.Itoa(int(p.Partition)) + "/"
				for _, r := range p.Records {
					origin := strconv.AppendInt(append(make([]byte, 0, len(prefix)+12), prefix...), r.Offset, 10)
					r.Headers = append(r.Headers, kgo.RecordHeader{Key: "dropgate.origin", Value: origin})
					r.Topic = sink
					if why := check(r.Value[5:], r.Timestamp); why != "" {
						r.Topic = dead
						r.Headers = append(r.Headers, kgo.RecordHeader{Key: "dropgate.reason", Value: []byte(why)},
							kgo.RecordHeader{Key: "dropgate.refusal", Value: must(json.Marshal(map[string]string{"rule": why}))})
					}
					s.Produce(ctx, r, failed)
				}
			})
		})
		wg.Wait()
		must(s.End(ctx, kgo.TryCommit))
	}
}
