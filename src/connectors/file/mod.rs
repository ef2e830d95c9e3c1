//! Files as sources and as sinks.

mod append;
mod claim;
mod format;
mod reader;
mod sinks;
pub(crate) mod source;
mod table;
mod writer;

pub use format::FileFormat;
pub use reader::{ReadFormat, read_file};
pub use sinks::{FileSinkConnector, FileStreamSinkConnector, StdoutSinkConnector};
pub use source::{FileMonitorSourceConnector, FileStreamSourceConnector};
pub use table::Table;
pub use writer::FileWriter;
