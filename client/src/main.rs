#[cfg(target_os = "linux")]
#[global_allocator]
static HEAP: clarvis_proto::heap::Heap = clarvis_proto::heap::Heap;

// The unwinder is linked in, since loading `libgcc_s` would be a twentieth of a warm call.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

fn main() -> std::process::ExitCode {
    clarvis::cli::main()
}
