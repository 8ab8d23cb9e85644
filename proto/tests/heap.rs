//! The allocator under a cap on memory, which needs a process of its own.
#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout};

use clarvis_proto::heap::{self, Heap};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[test]
fn a_spare_gives_way_to_a_block_that_would_not_fit() {
    let cap = Rlimit { current: Some(170 << 20), ..getrlimit(Resource::Data) };
    setrlimit(Resource::Data, cap).unwrap();
    heap::keep_spares();
    for mib in [128, 64] {
        let layout = Layout::from_size_align(mib << 20, 8).unwrap();
        // SAFETY: the block is freed with its layout.
        unsafe {
            let block = Heap.alloc(layout);
            assert!(!block.is_null(), "{mib} MiB");
            Heap.dealloc(block, layout);
        }
    }
}
