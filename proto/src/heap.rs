//! An allocator for both ends of the API, whose messages reach 64 MiB.
//!
//! Touching 8 MiB of fresh 4 KiB pages takes ten times as long as copying it. So a large block gets
//! a mapping of its own in huge pages, which goes back to the OS the moment that it is freed. In a
//! virtual machine even those can take milliseconds each, so during a burst a few are kept.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

const HUGE_PAGE: usize = 2 << 20;
const LARGE: usize = 1 << 20;
const PAGE: usize = 4 << 10;

const MAX_SPARES: usize = 12;
const MAX_SPARE_BYTES: usize = 256 << 20;

pub struct Heap;

/// The address and length of each mapping that awaits a second use. `None` while none are kept.
type Spares = Option<[Option<(usize, usize)>; MAX_SPARES]>;

fn spares() -> MutexGuard<'static, Spares> {
    static SPARES: Mutex<Spares> = Mutex::new(None);
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps large blocks that are freed for the next ones, until [`release_spares`].
pub fn keep_spares() {
    spares().get_or_insert_default();
}

pub fn release_spares() {
    let released = spares().take();
    for (address, length) in released.into_iter().flatten().flatten() {
        // SAFETY: a spare is a whole mapping that nothing uses.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(address), length) };
    }
}

fn take_spare(length: usize) -> Option<*mut u8> {
    let fitting = |spare: &mut Option<(usize, usize)>| spare.take_if(|spare| spare.1 == length);
    let (address, _) = spares().as_mut()?.iter_mut().find_map(fitting)?;
    Some(ptr::with_exposed_provenance_mut(address))
}

/// False when there is no room for it.
fn add_spare(block: *mut u8, length: usize) -> bool {
    let mut spares = spares();
    let Some(spares) = spares.as_mut() else { return false };
    let kept: usize = spares.iter().flatten().map(|spare| spare.1).sum();
    let room = spares.iter_mut().find(|spare| spare.is_none() && kept + length <= MAX_SPARE_BYTES);
    room.map(|room| *room = Some((block.expose_provenance(), length))).is_some()
}

/// The length of the mapping for a block, if it has one. The kernel aligns a mapping for huge pages
/// only when its length is a multiple of one. With few lengths a spare often fits, and pages that
/// are never touched cost nothing.
fn mapping(size: usize, layout: Layout) -> Option<usize> {
    (size >= LARGE && layout.align() <= PAGE).then(|| size.next_power_of_two().max(HUGE_PAGE))
}

/// Under a cap on memory the spares may be what is in the way, so a failure costs them first.
fn block(map: impl Fn() -> *mut libc::c_void) -> *mut u8 {
    let attempt = || Some(map()).filter(|address| *address != libc::MAP_FAILED);
    let address = attempt().or_else(|| {
        release_spares();
        attempt()
    });
    address.map_or(ptr::null_mut(), <*mut _>::cast)
}

fn map(length: usize) -> *mut u8 {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping overlaps nothing, and the advice concerns it alone. A kernel
    // that refuses the advice is only slower.
    unsafe {
        let block = block(|| libc::mmap(ptr::null_mut(), length, access, kind, -1, 0));
        if !block.is_null() {
            libc::madvise(block.cast(), length, libc::MADV_HUGEPAGE);
        }
        block
    }
}

// SAFETY: a block's layout alone decides whether it is a mapping or the system allocator's, so each
// goes back to where it came from. Mappings are page-aligned, and new ones are zeroed.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match mapping(layout.size(), layout) {
            Some(length) => take_spare(length).unwrap_or_else(|| map(length)),
            // SAFETY: passed on from the caller.
            None => unsafe { System.alloc(layout) },
        }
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
                Some(length) if add_spare(old, length) => {}
                Some(length) => _ = libc::munmap(old.cast(), length),
                None => System.dealloc(old, layout),
            }
        }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller gives the layout that the block was made with, and a valid new size.
        unsafe {
            let new = match (mapping(layout.size(), layout), mapping(size, layout)) {
                (None, None) => return System.realloc(old, layout, size),
                (Some(from), Some(to)) if from == to => return old,
                (Some(from), Some(to)) => match take_spare(to) {
                    Some(spare) => spare,
                    None => {
                        return block(|| libc::mremap(old.cast(), from, to, libc::MREMAP_MAYMOVE));
                    }
                },
                _ => self.alloc(Layout::from_size_align_unchecked(size, layout.align())),
            };
            if !new.is_null() {
                ptr::copy_nonoverlapping(old, new, size.min(layout.size()));
                self.dealloc(old, layout);
            }
            new
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_contents_through_spares_and_a_zeroed_one_is_never_a_spare() {
        let layout = |size| Layout::from_size_align(size, 8).unwrap();
        let sizes = [100, LARGE, 3 << 20, 9 << 20, 5 << 20, 100];
        keep_spares();
        for round in 1..=4 {
            // SAFETY: each block is used within its size, and freed with its layout.
            unsafe {
                let mut block = Heap.alloc(layout(sizes[0]));
                for pair in sizes.windows(2) {
                    block.write_bytes(round, pair[0]);
                    block = Heap.realloc(block, layout(pair[0]), pair[1]);
                    assert_eq!([*block, *block.add(pair[0].min(pair[1]) - 1)], [round; 2]);
                }
                Heap.dealloc(block, layout(100));
                let zeroed = Heap.alloc_zeroed(layout(5 << 20));
                assert_eq!(*zeroed, 0);
                Heap.dealloc(zeroed, layout(5 << 20));
            }
        }
        assert!(spares().unwrap().iter().any(Option::is_some));
        release_spares();
        assert!(take_spare(8 << 20).is_none());
    }
}
