//! Compiles `clarvis/v1/*.proto` with protox, so that building needs no `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=clarvis");
    let mut files: Vec<PathBuf> = fs::read_dir("clarvis/v1")?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<_, _>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        .bytes(".")
        .build_transport(false)
        // See `rpc::Reply` in the daemon.
        .use_arc_self(true)
        // These carry the caller's environment or a secret's value.
        .skip_debug([".clarvis.v1.SessionOptions"])
        .compile_fds(descriptors)?;
    Ok(())
}
