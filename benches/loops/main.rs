//! The hot loops, with no network.

#![allow(missing_docs, reason = "criterion's macro makes a public function")]

mod decode;
mod encode;
mod formats;

criterion::criterion_group!(benches, decode::decode, encode::encode, formats::formats);
criterion::criterion_main!(benches);
