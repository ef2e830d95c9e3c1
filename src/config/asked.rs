//! Records which settings are read, for the test that keeps the manual true.

use std::cell::RefCell;
use std::collections::BTreeSet;

/// Each key, and its default if that is a number.
pub type Keys = BTreeSet<(String, Option<i64>)>;

thread_local! {
    static ASKED: RefCell<Keys> = RefCell::default();
}

pub fn note(key: &str, default: Option<i64>) {
    ASKED.with_borrow_mut(|asked| asked.insert((key.into(), default)));
}

/// Gives the keys that this thread has read so far, and forgets them.
pub fn take() -> Keys {
    ASKED.take()
}
