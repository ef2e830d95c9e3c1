//! What a task tells its source and sinks.

/// Which task a source or a sink is opened for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskContext {
    /// The id of its stream.
    pub stream: String,
    /// Its number in the stream, from 0.
    pub task: usize,
    /// How many tasks the stream has in this process.
    pub tasks: usize,
}
