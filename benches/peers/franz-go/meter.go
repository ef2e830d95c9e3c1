package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// measurement is that of src/meter.rs, and the checksum that of src/digest.rs.
type measurement struct {
	Rows          int64  `json:"rows"`
	Checksum      uint64 `json:"checksum"`
	TimedRows     int64  `json:"timed_rows"`
	CPUNs         int64  `json:"cpu_ns"`
	WallNs        int64  `json:"wall_ns"`
	StartingCPUNs int64  `json:"starting_cpu_ns"`
	PeakRSSKiB    int64  `json:"peak_rss_kib"`
}

type meter struct {
	rows               int64
	checksum           uint64
	start, first, last mark
}

type mark struct {
	at          time.Time
	cpuNs, rows int64
}

func newMeter() *meter {
	return &meter{start: markNow(0)}
}

func (m *meter) touch(record *kgo.Record) {
	position := mix(uint64(record.Partition), uint64(record.Offset))
	m.checksum += mix(mix(position, edges(record.Key)), edges(record.Value))
	m.rows++
}

func (m *meter) endBatch() {
	m.last = markNow(m.rows)
	if m.first.rows == 0 {
		m.first = m.last
	}
}

func (m *meter) finish() measurement {
	return measurement{
		Rows:          m.rows,
		Checksum:      m.checksum,
		TimedRows:     m.last.rows - m.first.rows,
		CPUNs:         m.last.cpuNs - m.first.cpuNs,
		WallNs:        m.last.at.Sub(m.first.at).Nanoseconds(),
		StartingCPUNs: m.first.cpuNs - m.start.cpuNs,
		PeakRSSKiB:    peakRSSKiB(),
	}
}

func markNow(rows int64) mark {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return mark{at: time.Now(), cpuNs: usage.Utime.Nano() + usage.Stime.Nano(), rows: rows}
}

func peakRSSKiB() (kib int64) {
	status, err := os.ReadFile("/proc/self/status")
	check(err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &kib)
	check(err)
	return kib
}

func edges(bytes []byte) uint64 {
	if bytes == nil {
		return math.MaxUint64
	}
	length := uint64(len(bytes))
	if length < 8 {
		return length
	}
	return mix(binary.LittleEndian.Uint64(bytes), binary.LittleEndian.Uint64(bytes[length-8:])) ^ length
}

func mix(state, word uint64) uint64 {
	return bits.RotateLeft64(state*0x9e3779b97f4a7c15, 29) ^ word
}
