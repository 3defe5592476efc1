//! Generates the protocol's code. protox does protoc's work, so that a build needs no other tool.

use std::{env, fs, path::Path};

use protox::prost::Message;

const FILES: [&str; 5] = ["coordinator", "ingest", "status", "transfer", "worker"];
/// The messages that are also served and stored as JSON.
const JSON_MESSAGES: [&str; 4] = ["RunStatus", "Point", "WorkerReport", "Event"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=chessprint");
    let paths = FILES.map(|name| format!("chessprint/v1/{name}.proto"));
    let descriptors = protox::compile(paths, ["."])?;
    // For gRPC's reflection service.
    fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors"), descriptors.encode_to_vec())?;

    let mut builder = tonic_prost_build::configure();
    for message in JSON_MESSAGES {
        builder = builder
            .type_attribute(message, "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default)]");
    }
    builder.bytes(".").btree_map(".").compile_fds(descriptors)?;
    Ok(())
}
