//! Inputs and outputs read the same files, and each takes its own part.

/// The kind of client that the settings are for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Input,
    Output,
    /// An admin client reads an input's files, and takes only the connection settings.
    Admin,
}
