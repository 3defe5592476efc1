//! Generates the protocol's code. protox does protoc's work, so that a build needs no other tool.

use std::{env, fs, path::Path};

use protox::prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=chessprint");
    let files =
        ["coordinator", "ingest", "transfer", "worker"].map(|name| format!("chessprint/v1/{name}.proto"));
    let descriptors = protox::compile(files, ["."])?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors"), descriptors.encode_to_vec())?;
    Ok(tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?)
}
