//! An allocator that counts, and that remembers large blocks, on the threads that ask it to.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::ops::Range;

const LARGE: usize = 256 << 10;

thread_local! {
    static COUNT: Cell<usize> = const { Cell::new(0) };
    static LARGE_BLOCKS: RefCell<([Range<usize>; 64], usize)> = const { RefCell::new(([const { 0..0 }; 64], 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes unchanged to the system's allocator. The notes taken on the way lie in
// constant thread-locals, which neither allocate nor need to be dropped.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { System.alloc(layout) };
        COUNT.set(COUNT.get() + 1);
        if layout.size() >= LARGE {
            LARGE_BLOCKS.with_borrow_mut(|(blocks, count)| {
                blocks[*count % blocks.len()] = block.addr()..block.addr() + layout.size();
                *count += 1;
            });
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// How often this thread has allocated.
pub fn allocation_count() -> usize {
    COUNT.get()
}

/// The addresses of this thread's last allocations of 256 KiB or more.
pub fn large_allocations() -> Vec<Range<usize>> {
    let (blocks, count) = LARGE_BLOCKS.with_borrow(Clone::clone);
    blocks.into_iter().take(count).collect()
}
