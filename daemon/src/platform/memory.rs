//! Tells glibc's allocator when to keep freed memory, and when to give it back to Linux.

/// Keeps freed memory for the requests that follow, until [`release_heap`].
pub fn configure_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds.
    unsafe {
        // `malloc_trim` leaves the free end of a thread's own arena alone.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Otherwise each large result is written to fresh pages, which costs more than copying it.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
    }
}

/// Hands back the heap that has been freed.
pub fn release_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
