//! Record batches to Arrow, in each layout and codec.

use std::hint::black_box;

use bytes::Bytes;
use criterion::{Criterion, Throughput};
use kafletch::internals::fixture::{TestBatch, TestRecord};
use kafletch::internals::{Codec, Decoding};
use kafletch::{InputConfig, Layout};

const RECORDS: i64 = 8192;
const RECORDS_PER_BATCH: usize = 512;

/// About what one partition brings in one fetch.
fn chunk(codec: Option<Codec>, header_count: usize) -> Bytes {
    let mut rng = fastrand::Rng::with_seed(0);
    let record = |offset| TestRecord {
        offset,
        timestamp: 1_700_000_000_000 + offset / 100,
        key: Some(rng.u64(..).to_be_bytes().into()),
        value: Some((0..100).map(|_| rng.u8(b'a'..b'e')).collect()),
        headers: (0..header_count)
            .map(|n| (format!("header-{n}").into(), Some(vec![b'h'; 24])))
            .collect(),
    };
    let records: Vec<_> = (0..RECORDS).map(record).collect();
    let encode =
        |records: &[TestRecord]| TestBatch { codec, ..TestBatch::of(records.into()) }.encode();
    records.chunks(RECORDS_PER_BATCH).flat_map(encode).collect()
}

pub fn decode(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("decode");
    group.throughput(Throughput::Elements(RECORDS as u64));
    let mut case = |name: &str, layout, contiguous, bytes: Bytes| {
        let config = InputConfig::builder().brokers(["unused"]).topics(["unused"]).layout(layout);
        let mut decoding =
            Decoding::new(config.contiguous(contiguous).build().expect("the settings are valid"));
        group.bench_function(name, |bencher| {
            bencher.iter(|| decoding.run(bytes.clone(), |batch| drop(black_box(batch))))
        });
    };
    for (name, layout) in [("records", Layout::Records), ("meta", Layout::Meta)] {
        case(name, layout, false, chunk(None, 0));
        case(&format!("{name}, 2 headers"), layout, false, chunk(None, 2));
        case(&format!("{name}, contiguous"), layout, true, chunk(None, 0));
    }
    for codec in Codec::ALL {
        case(&format!("records, {codec}"), Layout::Records, false, chunk(Some(codec), 0));
    }
}
