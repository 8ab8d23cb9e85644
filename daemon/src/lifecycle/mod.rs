//! The daemon's life: its lock, listener, logs and drain.
