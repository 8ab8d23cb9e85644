#[cfg(target_os = "linux")]
#[global_allocator]
static HEAP: clarvis_proto::heap::Heap = clarvis_proto::heap::Heap;

fn main() -> std::process::ExitCode {
    clarvis::cli::main()
}
