//! Drives a program in a pseudo-terminal.
