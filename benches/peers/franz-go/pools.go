package main

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A batch of the workloads decompresses to at most 64 KiB and its framing.
const batchBytes = 68 << 10

// pools lets the client reuse the slices of the records that have been recycled.
type pools struct {
	records, bytes sync.Pool
}

func (p *pools) GetRecords(n int) []kgo.Record {
	if records, ok := p.records.Get().(*[]kgo.Record); ok && cap(*records) >= n {
		return *records
	}
	return make([]kgo.Record, n)
}

func (p *pools) PutRecords(records []kgo.Record) {
	p.records.Put(&records)
}

func (p *pools) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	if bytes, ok := p.bytes.Get().(*[]byte); ok {
		return *bytes
	}
	return make([]byte, 0, batchBytes)
}

func (p *pools) PutDecompressBytes(bytes []byte) {
	p.bytes.Put(&bytes)
}
