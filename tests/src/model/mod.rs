//! Scripted model providers on loopback.
