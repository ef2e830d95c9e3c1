//! A pool of the buffers that record batches are decompressed into. A buffer is reused once the
//! last view of it is dropped.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use crate::sync::lock;

/// Smaller buffers are not pooled, because allocators handle them well.
const SMALLEST_KEPT: usize = 16 << 10;
const MOST_KEPT_BYTES: usize = 8 << 20;

/// The idle buffers. The most recently returned one is reused first, as it is still in the CPU's
/// cache.
#[derive(Clone, Default)]
pub struct Spares(Arc<Mutex<Vec<Vec<u8>>>>);

struct Loan {
    bytes: Vec<u8>,
    filled: usize,
    home: Weak<Mutex<Vec<Vec<u8>>>>,
}

impl Spares {
    /// Gives a buffer, which may still hold old bytes. Its capacity is never far above `size`,
    /// because any view of the buffer keeps all of it alive.
    pub(super) fn take(&self, size: usize) -> Vec<u8> {
        let spare = lock(&self.0).pop().filter(|it| (size / 2..=2 * size).contains(&it.capacity()));
        spare.unwrap_or_else(|| Vec::with_capacity(size))
    }

    pub(super) fn lend(&self, mut bytes: Vec<u8>, filled: usize) -> Bytes {
        if bytes.capacity() < SMALLEST_KEPT {
            bytes.truncate(filled);
            return bytes.into();
        }
        Bytes::from_owner(Loan { bytes, filled, home: Arc::downgrade(&self.0) })
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.filled]
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(home) = self.home.upgrade() else { return };
        let spares = &mut *lock(&home);
        if spares.iter().chain([&self.bytes]).map(Vec::capacity).sum::<usize>() <= MOST_KEPT_BYTES {
            spares.push(std::mem::take(&mut self.bytes));
        }
    }
}
