//! Generates the protocol's code. protox does protoc's work, so that a build needs no other tool.

use std::{env, fs, path::Path};

use protox::prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=chessprint");
    let files = ["coordinator", "ingest", "status", "transfer", "worker"]
        .map(|name| format!("chessprint/v1/{name}.proto"));
    let descriptors = protox::compile(files, ["."])?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors"), descriptors.encode_to_vec())?;
    let as_json = |builder: tonic_prost_build::Builder, name| {
        builder.type_attribute(name, "#[derive(serde::Serialize)]")
    };
    let builder =
        ["RunStatus", "Point", "WorkerReport"].into_iter().fold(tonic_prost_build::configure(), as_json);
    Ok(builder.bytes(".").btree_map(".").compile_fds(descriptors)?)
}
