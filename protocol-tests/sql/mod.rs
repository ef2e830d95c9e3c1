//! The SQL processor, on real topics and against DuckDB.

mod duckdb;
mod generator;
mod topics;
