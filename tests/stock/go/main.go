// Writes one record to staging with a Go client, and prints the keys in the sink up to its own.
//
// usage: go-clients CLIENT BROKERS STAGING SINK KEY VALUE_IN_HEX default|advised
package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"log"
	"os"

	"github.com/IBM/sarama"
	segmentio "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

type job struct {
	brokers, staging, sink string
	key, value             []byte
	isAdvised              bool
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// show prints a key, and ends the program at its own.
func (j job) show(key []byte) {
	fmt.Printf("%q\n", key)
	if string(key) == string(j.key) {
		os.Exit(0)
	}
}

func withFranz(j job) {
	options := []kgo.Opt{kgo.SeedBrokers(j.brokers), kgo.ConsumeTopics(j.sink)}
	if j.isAdvised {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	client := must(kgo.NewClient(options...))
	check(client.ProduceSync(context.Background(), &kgo.Record{Topic: j.staging, Key: j.key, Value: j.value}).FirstErr())
	for {
		client.PollFetches(context.Background()).EachRecord(func(record *kgo.Record) { j.show(record.Key) })
	}
}

func withSarama(j job) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	if j.isAdvised {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	client := must(sarama.NewClient([]string{j.brokers}, config))
	record := sarama.ProducerMessage{Topic: j.staging, Key: sarama.ByteEncoder(j.key), Value: sarama.ByteEncoder(j.value)}
	_, _, err := must(sarama.NewSyncProducerFromClient(client)).SendMessage(&record)
	check(err)
	consumer := must(sarama.NewConsumerFromClient(client))
	for message := range must(consumer.ConsumePartition(j.sink, 0, sarama.OffsetOldest)).Messages() {
		j.show(message.Key)
	}
}

func withSegmentio(j job) {
	writer := segmentio.Writer{Addr: segmentio.TCP(j.brokers), Topic: j.staging, RequiredAcks: segmentio.RequireAll, BatchSize: 1}
	check(writer.WriteMessages(context.Background(), segmentio.Message{Key: j.key, Value: j.value}))
	config := segmentio.ReaderConfig{Brokers: []string{j.brokers}, Topic: j.sink}
	if j.isAdvised {
		config.IsolationLevel = segmentio.ReadCommitted
	}
	reader := segmentio.NewReader(config)
	for {
		j.show(must(reader.ReadMessage(context.Background())).Key)
	}
}

func main() {
	clients := map[string]func(job){"franz-go": withFranz, "sarama": withSarama, "kafka-go": withSegmentio}
	words := os.Args[2:]
	value := must(hex.DecodeString(words[4]))
	clients[os.Args[1]](job{words[0], words[1], words[2], []byte(words[3]), value, words[5] == "advised"})
}
