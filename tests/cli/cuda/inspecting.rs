//! `doctor` and `bench --profile` on a GPU.

use super::doubles::{BF16, Doubles, F32};
use crate::support::{Sandbox, number};

#[test]
fn doctor_finds_that_every_operation_holds_in_both_precisions() {
    let sandbox = Sandbox::new();
    for (name, precision) in [("bf16", BF16), ("f32", F32)] {
        let rows = Doubles::new(&sandbox).json(&format!("doctor --device cuda:0 {precision}"));
        assert!(rows.iter().any(|row| row["gpus"] == 4), "{rows:?}");

        let device = rows.iter().find_map(|row| row["device"].as_str()).unwrap();
        assert!(device.starts_with("cuda:0"), "{device}");
        assert!(device.contains(name), "{device}");

        let operations: Vec<_> = rows.iter().filter(|row| row["operation"].is_string()).collect();
        assert!(!operations.is_empty());
        for operation in operations {
            assert_eq!(operation["holds"], true, "{name}: {operation}");
        }
    }
}

#[test]
fn the_profile_gives_each_kernel_its_launches_traffic_and_time() {
    let sandbox = Sandbox::for_cluster();
    let rows = Doubles::new(&sandbox).json("bench --profile --device cuda:0 --config tiny.toml --repeats 1");
    let kernels: Vec<_> = rows.iter().filter(|row| row["kernel"].is_string()).collect();
    assert!(kernels.len() > 5, "{rows:?}");
    for kernel in &kernels {
        assert!(kernel["launches"].as_u64().unwrap() > 0, "{kernel}");
        assert!(number(&kernel["seconds"]) > 0.0, "{kernel}");
    }
    for key in ["bytes", "flops"] {
        let total: f64 = kernels.iter().map(|kernel| number(&kernel[key])).sum();
        assert!(total > 0.0, "{key}: {rows:?}");
    }
}
