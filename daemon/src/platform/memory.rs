//! Gives memory back to Linux.

use std::ffi::{c_int, c_void};

use clarvis_proto::heap;

/// Keeps freed memory for the requests that follow, until [`release_heap`].
pub fn keep_heap() {
    heap::keep_spares();
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds.
    unsafe {
        // `malloc_trim` leaves the free end of a thread's own arena alone.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Otherwise most requests shrink and regrow the heap.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}

/// Hands back the heap that has been freed.
pub fn release_heap() {
    heap::release_spares();
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps the program's own code and constants. The kernel maps these in large groups around
/// whatever runs, and reclaims mapped code last. They come back from the page cache as needed.
pub fn release_code() {
    /// The first object is the program.
    unsafe extern "C" fn unmap(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        let page = rustix::param::page_size();
        // SAFETY: the loader passes a valid description. A segment that was never writable is a
        // plain view of the file, so dropping its pages loses nothing.
        unsafe {
            let object = &*object;
            for segment in std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) {
                if segment.p_type == libc::PT_LOAD && segment.p_flags & libc::PF_W == 0 {
                    let begin = (object.dlpi_addr + segment.p_vaddr) as usize;
                    let end = (begin + segment.p_memsz as usize) / page * page;
                    let begin = begin.next_multiple_of(page);
                    libc::madvise(begin as _, end.saturating_sub(begin), libc::MADV_DONTNEED);
                }
            }
        }
        1
    }
    // SAFETY: the callback takes no data.
    unsafe { libc::dl_iterate_phdr(Some(unmap), std::ptr::null_mut()) };
}
