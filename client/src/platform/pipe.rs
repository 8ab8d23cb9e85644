//! Pipes.

/// Enlarges the stdout pipe before the first write that would not fit. Linux rations pipe memory
/// per user, so a process that writes only small messages takes none.
pub fn make_room(bytes: usize) {
    static ENLARGED: std::sync::Once = std::sync::Once::new();
    if bytes > 64 << 10 {
        ENLARGED.call_once(|| {
            #[cfg(target_os = "linux")]
            let _ = rustix::pipe::fcntl_setpipe_size(rustix::stdio::stdout(), 1 << 20);
        });
    }
}
