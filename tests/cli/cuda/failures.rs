//! What the binary says when the GPU fails it, and that the doubles would catch a mistake of its own.

use super::doubles::{Doubles, REFUSAL};
use crate::{
    cluster::JOB,
    support::{Sandbox, TINY},
};

/// The standard error of a command that must fail without being aborted.
#[track_caller]
fn errors_of(doubles: &Doubles, words: &str) -> String {
    let output = doubles.command(words).output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {errors}", output.status);
    assert!(!errors.contains(REFUSAL), "{errors}");
    errors
}

#[test]
fn running_out_of_memory_gives_one_line_of_advice() {
    let sandbox = Sandbox::for_cluster();
    let doubles = Doubles::new(&sandbox).with("CUDA_DOUBLE_MEMORY_MIB", "64");
    // Each of the tower's tensors is about 16 MB.
    let large = "--set model.thesis.filters=64 --set model.thesis.blocks=4 --set batch.players=8 \
                 --set batch.games=8 --set batch.window=32";
    let train =
        format!("train style --data data --config tiny.toml --out run --steps 2 --device cuda:0 {large}");
    let errors = errors_of(&doubles, &train);
    let advice: Vec<_> = errors.lines().filter(|line| line.contains("out of memory")).collect();
    assert_eq!(advice.len(), 1, "{errors}");
    assert!(advice[0].contains("runtime.shards_per_pass"), "{errors}");
}

#[test]
fn a_failure_of_nvrtc_is_an_error_that_names_the_way_round_it() {
    let sandbox = Sandbox::with_dataset();
    let doubles = Doubles::new(&sandbox).with("CUDA_DOUBLE_PLANT", "nvrtc-fails");
    let train = format!("train style --data data --out run --steps 2 --device cuda:0 {TINY}");
    let errors = errors_of(&doubles, &train);
    assert!(errors.contains("NVRTC"), "{errors}");
    assert!(errors.contains("--plain"), "{errors}");
    assert!(sandbox.steps("run").is_empty());
}

#[track_caller]
fn assert_caught(plant: &'static str, flags: &str, fault: &str) {
    let sandbox = Sandbox::for_cluster();
    let doubles = Doubles::new(&sandbox).with("CUDA_DOUBLE_PLANT", plant);
    doubles.assert_refuses(&format!("train {JOB} --out run --steps 2 --device cuda:0 {flags}"), fault);
}

#[test]
fn an_upload_that_is_not_waited_for_is_caught() {
    assert_caught("no-upload-sync", "", "missing synchronisation");
}

#[test]
fn an_allocation_that_is_freed_early_is_caught() {
    assert_caught("early-free", "", "use after free");
}

#[test]
#[cfg(feature = "nccl")]
fn an_all_reduce_that_does_not_wait_for_its_gradients_is_caught() {
    let team = format!("--workers 2 {}", super::nccl::WAIT_FOR_ALL);
    assert_caught("no-wait-event", &team, "missing synchronisation: ncclAllReduce");
}
