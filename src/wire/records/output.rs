//! The bounded buffer that a codec decompresses into.

pub(super) enum Failure {
    TooLarge,
    Invalid(String),
}

impl Failure {
    pub fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }
}

impl From<&str> for Failure {
    fn from(cause: &str) -> Self {
        Self::invalid(cause)
    }
}

/// A decompression buffer. The bytes past `filled` are left from an earlier use, and so need no
/// zeroing.
pub(super) struct Output {
    pub bytes: Vec<u8>,
    pub filled: usize,
    pub limit: usize,
}

impl Output {
    /// Marks the next `size` bytes as filled, and gives them to the caller.
    pub fn extend(&mut self, size: usize) -> Result<&mut [u8], Failure> {
        let start = self.filled;
        self.filled =
            start.checked_add(size).filter(|end| *end <= self.limit).ok_or(Failure::TooLarge)?;
        if self.bytes.len() < self.filled {
            self.bytes.resize(self.filled, 0);
        }
        Ok(&mut self.bytes[start..self.filled])
    }

    /// Gives the filled part of the buffer, and the free space after it.
    pub fn split(&mut self) -> (&[u8], &mut [u8]) {
        let end = self.bytes.capacity().min(self.limit);
        self.bytes.resize(end, 0);
        let (filled, room) = self.bytes.split_at_mut(self.filled);
        (filled, room)
    }

    /// Enlarges the free space. Fails if the buffer is already at its limit.
    pub fn grow(&mut self) -> Result<(), Failure> {
        let size = self.bytes.len();
        self.bytes.reserve_exact(size.max(64).min(self.limit - size));
        if size < self.limit { Ok(()) } else { Err(Failure::TooLarge) }
    }
}
