//! Tasks that move Arrow batches from a source to sinks, and restart when they fail.

mod blocking;
mod context;
mod monitor;
mod sink;
mod source;
mod supervisor;
mod task;

#[cfg(feature = "worker")]
pub use self::{blocking::run_blocking, monitor::Watch};
pub use blocking::{Blocking, BlockingSink};
pub use context::TaskContext;
pub use monitor::{Counters, Monitor, Probe, TaskState, TaskStatus};
pub use sink::{AnySink, Frontiers, Scope, Sink, adapt_sink};
pub use source::{AnySource, Source, adapt_source};
pub use supervisor::{Opener, Policy, Stop, Supervisor, catch_panic};
pub use task::Task;
