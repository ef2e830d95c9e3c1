//! A record that is to be written, and how large it is.

/// The most bytes that an encoded record takes besides its key, value and headers.
const MAX_OVERHEAD: usize = 36;
const MAX_HEADER_OVERHEAD: usize = 10;

pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// A record to be written.
#[derive(Clone, Copy)]
pub struct NewRecord<'a> {
    /// Milliseconds since the epoch, or -1 for none.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
}

impl NewRecord<'_> {
    /// The bytes of the key, the value and the headers.
    #[inline]
    pub fn payload_size(&self) -> usize {
        let len = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers: usize = self.headers.iter().map(|(key, value)| key.len() + len(*value)).sum();
        len(self.key) + len(self.value) + headers
    }

    /// An upper bound on the record's encoded size.
    #[inline]
    pub fn size_bound(&self) -> usize {
        self.payload_size() + MAX_OVERHEAD + self.headers.len() * MAX_HEADER_OVERHEAD
    }
}
