//! Small helps for locks and futures.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks even after a panic under the lock: acks lock when they are dropped, and a second panic
/// there would abort the caller's process.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Never completes without a future.
pub(crate) async fn maybe<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
