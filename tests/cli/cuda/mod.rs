//! The CUDA build with no GPU, as `.ci/cuda` runs it: against the toolkit's stub driver, and against the test
//! doubles in `tests/doubles`, which compute on the host.

mod doubles;
mod failures;
mod inspecting;
#[cfg(feature = "nccl")]
mod nccl;
mod stub;
mod training;
