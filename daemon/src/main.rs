#[cfg(target_os = "linux")]
#[global_allocator]
static HEAP: clarvis_proto::heap::Heap = clarvis_proto::heap::Heap;

fn main() -> std::process::ExitCode {
    // SAFETY: nothing has run yet.
    unsafe { clarvisd::lifecycle::main() }
}
