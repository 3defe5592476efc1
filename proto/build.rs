//! Generates the protocol's code. protox does protoc's work, so that a build needs no other tool.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=chessprint");
    let descriptors =
        protox::compile(["chessprint/v1/coordinator.proto", "chessprint/v1/ingest.proto"], ["."])?;
    Ok(tonic_prost_build::configure().bytes(".").compile_fds(descriptors)?)
}
