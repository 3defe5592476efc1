//! Against the toolkit's stub driver, which sees no device.

use crate::support::{Sandbox, TINY, text};

#[test]
fn without_a_device_it_says_why_and_trains_on_the_cpu() {
    let sandbox = Sandbox::with_dataset();
    let rows = sandbox.json("doctor");
    let nvrtc = rows.iter().find(|row| row["library"] == "NVRTC").unwrap();
    assert!(nvrtc["version"].is_string(), "{nvrtc}");
    let gpus = rows.iter().find(|row| row["gpus"] == 0).unwrap();
    assert!(text(&gpus["reason"]).contains("STUB_LIBRARY"), "{gpus}");

    let train = format!("train style --data data --out run --steps 5 {TINY}");
    sandbox.fails(&format!("{train} --device cuda:0"), 1, &["there is no GPU", "--device cpu"]);
    let (_, log) = sandbox.text(&train);
    assert!(log.contains("so the CPU is used"), "{log}");
}
