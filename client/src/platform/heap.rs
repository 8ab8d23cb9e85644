//! An allocator for a process that starts often, and may get a message of 64 MiB.
//!
//! Touching 8 MiB of fresh 4 KiB pages takes ten times as long as copying it. So a large block gets
//! a mapping of its own in huge pages, which also goes back to the OS the moment that it is freed.
//! Small blocks stay with the system's allocator, which has nothing to set up.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

const HUGE_PAGE: usize = 2 << 20;
const LARGE: usize = 1 << 20;
const PAGE: usize = 4 << 10;

pub struct Heap;

/// The length of the mapping for a block, if it has one. The kernel aligns a mapping for huge pages
/// only when its length is a multiple of one.
fn mapping(size: usize, layout: Layout) -> Option<usize> {
    (size >= LARGE && layout.align() <= PAGE).then(|| size.next_multiple_of(HUGE_PAGE))
}

fn block(address: *mut libc::c_void) -> *mut u8 {
    if address == libc::MAP_FAILED { ptr::null_mut() } else { address.cast() }
}

fn map(length: usize) -> *mut u8 {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping overlaps nothing, and the advice concerns it alone. A kernel
    // that refuses the advice is only slower.
    unsafe {
        let block = block(libc::mmap(ptr::null_mut(), length, access, kind, -1, 0));
        if !block.is_null() {
            libc::madvise(block.cast(), length, libc::MADV_HUGEPAGE);
        }
        block
    }
}

// SAFETY: a block's layout alone decides whether it is a mapping or the system allocator's, so each
// goes back to where it came from. Mappings are page-aligned and zeroed.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on from the caller.
        mapping(layout.size(), layout).map_or_else(|| unsafe { System.alloc(layout) }, map)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on from the caller.
        mapping(layout.size(), layout).map_or_else(|| unsafe { System.alloc_zeroed(layout) }, map)
    }

    #[inline]
    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: the caller gives the layout that the block was made with.
        unsafe {
            match mapping(layout.size(), layout) {
                Some(length) => _ = libc::munmap(old.cast(), length),
                None => System.dealloc(old, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller gives the layout that the block was made with, and a valid new size.
        unsafe {
            match (mapping(layout.size(), layout), mapping(size, layout)) {
                (None, None) => System.realloc(old, layout, size),
                (Some(from), Some(to)) => {
                    block(libc::mremap(old.cast(), from, to, libc::MREMAP_MAYMOVE))
                }
                _ => {
                    let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !new.is_null() {
                        ptr::copy_nonoverlapping(old, new, size.min(layout.size()));
                        self.dealloc(old, layout);
                    }
                    new
                }
            }
        }
    }
}
