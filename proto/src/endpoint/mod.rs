//! The socket or named pipe that the daemon serves.
