//! The SQL processor, on real topics and against DuckDB.

mod arkflow;
mod duckdb;
mod generator;
mod maps;
mod topics;
