//! JSON, Avro and Protobuf.

mod bad_records;
mod columns;
mod interop;
mod registry;
mod trigger;
mod worker;
