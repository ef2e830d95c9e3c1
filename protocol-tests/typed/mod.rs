//! JSON, Avro and Protobuf.

mod bad_records;
mod columns;
mod engines;
mod interop;
mod lossless;
mod registry;
mod trigger;
mod widening;
mod worker;
