//! The trait that every SASL mechanism implements.

/// The client's side of one login, without I/O.
pub trait Conversation: Send {
    /// Takes the broker's last message, if there was one, and gives the next of ours. `None` means
    /// that the login is complete.
    fn next(&mut self, heard: Option<&[u8]>) -> Result<Option<Vec<u8>>, String>;
}
