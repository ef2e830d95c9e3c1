//! Keeping the allocator from holding much more memory than is in use.

#[cfg(all(feature = "allocator", target_env = "musl"))]
#[global_allocator]
static ALLOCATOR: rusty_alloc_api::RustyAlloc = rusty_alloc_api::RustyAlloc;

/// glibc has eight arenas for each core, and each keeps the most memory that it has ever held. As rows
/// wait on whichever thread took them, a long run would come to hold its budget several times.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "glibc has only this interface for it")]
pub fn limit_arenas() {
    if let (Ok(cores), None) =
        (std::thread::available_parallelism(), std::env::var_os("MALLOC_ARENA_MAX"))
    {
        // SAFETY: it takes two integers, and no other thread has started yet.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, cores.get().try_into().unwrap_or(i32::MAX)) };
    }
}

/// Has glibc give its free memory back to the system every second.
///
/// By itself it gives back only the end of an arena. A long run would keep the memory of its largest
/// backlog, and the gaps between the rows that wait.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "glibc has only this interface for it")]
pub fn release_memory_sooner() {
    let trim_forever = || {
        loop {
            std::thread::sleep(std::time::Duration::from_secs(1));
            // SAFETY: it takes an integer, locks each arena, and touches only free memory.
            unsafe { libc::malloc_trim(0) };
        }
    };
    // Without the thread the program only holds more memory.
    _ = std::thread::Builder::new().name("trim".into()).spawn(trim_forever);
}

/// Has each thread give its free memory back to the system sooner.
///
/// rusty_alloc looks for such memory only after 10,000 allocations that miss its free lists. A thread
/// of a steady stream makes so few that it would keep the memory of each backlog, so here it looks
/// after 20. Memory must have been free for 100 ms, as giving it back at once would cost a third more
/// CPU time for Parquet.
#[cfg(all(feature = "allocator", target_env = "musl"))]
pub fn release_memory_sooner() {
    use rusty_alloc::options::{GENERIC_COLLECT, set_default};
    /// The crate has no name for this option, whose value is in milliseconds. The number is part of
    /// mimalloc's interface.
    const PURGE_DELAY: usize = 15;
    set_default(GENERIC_COLLECT, 20);
    set_default(PURGE_DELAY, 100);
}
