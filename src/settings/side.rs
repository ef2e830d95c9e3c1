//! Inputs and outputs read the same files, and each takes its own part.

/// Whose settings are gathered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Input,
    Output,
    /// It reads an input's files, and takes only what concerns the connection.
    Admin,
}
