//! Records to a sealed record batch, in each codec.

use criterion::{Criterion, Throughput};
use kafletch::internals::{Codec, Compressor, Draft, NewRecord, ProducerSequence};

const RECORDS: usize = 8192;
const VALUE_BYTES: usize = 100;

pub fn encode(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("encode");
    group.throughput(Throughput::Elements(RECORDS as u64));
    let mut rng = fastrand::Rng::with_seed(0);
    let values = Vec::from_iter((0..RECORDS * VALUE_BYTES).map(|_| rng.u8(b'a'..b'e')));
    let mut compressor = Compressor::default();
    for codec in [None].into_iter().chain(Codec::ALL.map(Some)) {
        group.bench_function(codec.map_or("none".into(), |it| it.to_string()), |bencher| {
            bencher.iter(|| {
                let mut draft = Draft::with_capacity(1 << 20);
                for value in values.chunks(VALUE_BYTES) {
                    let (key, value) = (Some(&value[..8]), Some(value));
                    draft.push(&NewRecord { timestamp: 0, key, value, headers: &[] });
                }
                draft.finish().seal(
                    ProducerSequence::default(),
                    false,
                    codec.map(|it| (it, &mut compressor)),
                )
            })
        });
    }
}
