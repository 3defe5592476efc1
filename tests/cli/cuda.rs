//! The CUDA build against the toolkit's stub driver, as `.ci/cuda` runs it.

use crate::support::{Sandbox, TINY};

#[test]
fn without_a_device_it_says_why_and_trains_on_the_cpu() {
    let sandbox = Sandbox::with_dataset();
    let rows = sandbox.json("doctor");
    assert!(rows.iter().any(|row| row["library"] == "NVRTC" && row["version"].is_string()));
    assert!(
        rows.iter().any(|row| row["gpus"] == 0 && row["reason"].as_str().unwrap().contains("STUB_LIBRARY"))
    );
    let train = format!("train style --data data --out run --steps 5 {TINY}");
    sandbox.fails(&format!("{train} --device cuda:0"), 1, &["there is no GPU", "--device cpu"]);
    assert!(sandbox.text(&train).1.contains("so the CPU is used"));
}
