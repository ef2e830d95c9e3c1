//! The sources that follow files and send their lines.

mod file_monitor;
mod file_stream;
mod follower;
pub(crate) mod lines;
mod mark;
mod stdin;
mod tail;

pub use file_monitor::FileMonitorSourceConnector;
pub use file_stream::FileStreamSourceConnector;
