//! A pool of the buffers that responses are read into. A buffer is reused once the last view of it
//! is dropped.
//!
//! A fresh buffer of some megabytes costs a page fault for every 4 KiB, which takes as long as
//! decoding the response.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use crate::sync::lock;

/// Smaller buffers are not pooled, because allocators handle them well.
const SMALLEST_POOLED: usize = 64 << 10;
const MOST_SPARE: usize = 4;

/// The idle buffers, shared by all connections to a cluster. Whenever none fits, one is freed. So
/// there are never more buffers than were once in use together, and an idle client soon keeps none.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<Vec<u8>>>>);

pub struct Buffer {
    bytes: Vec<u8>,
    len: usize,
    home: Weak<Mutex<Vec<Vec<u8>>>>,
}

impl Pool {
    pub fn take(&self, len: usize) -> Buffer {
        let mut spare = lock(&self.0);
        // A view keeps its whole buffer alive, so the buffer must not far exceed the response.
        let fitting = spare.iter().position(|bytes| (len..=len + len / 2).contains(&bytes.len()));
        let bytes = match fitting {
            Some(index) => spare.swap_remove(index),
            None => {
                spare.pop();
                vec![0; if len < SMALLEST_POOLED { len } else { len + len / 8 }]
            }
        };
        Buffer { bytes, len, home: Arc::downgrade(&self.0) }
    }
}

impl Buffer {
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade().filter(|_| self.bytes.len() >= SMALLEST_POOLED) {
            let mut spare = lock(&home);
            if spare.len() < MOST_SPARE {
                spare.push(std::mem::take(&mut self.bytes));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_used_again_only_after_its_last_view_and_only_if_it_fits() {
        let pool = Pool::default();
        let view = pool.take(1 << 20).freeze().slice(..1);
        let address = view.as_ptr();
        let other = pool.take(1 << 20);
        assert_ne!(other.as_ref().as_ptr(), address);
        drop(view);
        assert_eq!(pool.take((1 << 20) + 9).as_ref().as_ptr(), address);
        assert_eq!(pool.take(100).bytes.len(), 100);
        assert!(lock(&pool.0).is_empty());
    }
}
