//! Stdio servers written by others with the official SDKs, and homes on real mounts.

mod mounts;
mod python;
mod reference;
