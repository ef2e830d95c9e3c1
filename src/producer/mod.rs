//! Writing records, once each and in order.
//!
//! Every decision is made by [`Producer`], which does no I/O. Each of its parts has one job:
//!
//! | Part | Decides |
//! |---|---|
//! | `buffer` | which partition and batch a record joins, and whether there is room |
//! | `queue` | what becomes of a partition's batches when one is confirmed or refused |
//! | `sender` | which batches go to which broker, and when |
//! | `session` | the producer id, epoch and sequence that a batch is sent under |
//! | `transaction` | what the transaction's coordinator is told |
//! | `markers` | whether a transaction's markers must be written again |
//!
//! The `driver` task compresses, and makes the calls.

mod batch;
mod buffer;
mod calls;
mod driver;
mod machine;
mod markers;
mod partitioner;
mod queue;
mod receipt;
mod sender;
mod sequence;
mod session;
mod settings;
mod transaction;

pub use buffer::Appender;
pub use driver::Client;
pub use machine::Producer;
pub use partitioner::Partitioner;
pub use receipt::{Delivery, Receipt, UnreportedFailures, Written};
pub use settings::{Compression, RequiredAcks, Settings};
pub use transaction::TransactionCommand;
