// Reads a topic with franz-go, touches each record, and prints the measurement as JSON.
//
//	franz-go GROUP BROKERS TOPIC RECORDS [CA]
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// With so little that stays alive, the default of 100 collects after almost every fetch.
const gcPercent = 400

func main() {
	if len(os.Args) < 5 {
		log.Fatal("usage: franz-go GROUP BROKERS TOPIC RECORDS [CA]")
	}
	debug.SetGCPercent(gcPercent)
	records, err := strconv.ParseInt(os.Args[4], 10, 64)
	check(err)

	// It checks CRCs, starts at the earliest offset and commits every 5 seconds by default.
	options := []kgo.Opt{
		kgo.ConsumerGroup(os.Args[1]),
		kgo.SeedBrokers(strings.Split(os.Args[2], ",")...),
		kgo.ConsumeTopics(os.Args[3]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.FetchMaxBytes(50 << 20),
		kgo.FetchMaxPartitionBytes(1 << 20),
		kgo.DisableClientMetrics(),
		kgo.WithPools(new(pools)),
	}
	if len(os.Args) > 5 {
		options = append(options, security(os.Args[5])...)
	}
	check(json.NewEncoder(os.Stdout).Encode(consume(options, records)))
}

func consume(options []kgo.Opt, records int64) measurement {
	meter := newMeter()
	client, err := kgo.NewClient(options...)
	check(err)
	defer client.Close()

	for meter.rows < records {
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		fetches.EachPartition(func(partition kgo.FetchTopicPartition) {
			for _, record := range partition.Records {
				meter.touch(record)
				record.Recycle()
			}
		})
		meter.endBatch()
	}
	check(client.CommitUncommittedOffsets(context.Background()))
	return meter.finish()
}

func security(ca string) []kgo.Opt {
	pem, err := os.ReadFile(ca)
	check(err)
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		check(fmt.Errorf("%s holds no certificate", ca))
	}
	return []kgo.Opt{
		kgo.DialTLSConfig(&tls.Config{RootCAs: roots}),
		kgo.SASL(plain.Auth{User: "alice", Pass: "alice-secret"}.AsMechanism()),
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
