//! Comparing a step that `bench --export` wrote with PyTorch's results in `tests/recorded`.

use std::{collections::BTreeMap, fs};

use chessprint_store::{Array, TensorFile};
use safetensors::SafeTensors;

use crate::support::{Sandbox, fixture};

/// As a share of the gradient's largest absolute value.
const GRADIENT_TOLERANCE: f32 = 1e-3;
/// Absolute, for every tensor that is not a gradient.
const VALUE_TOLERANCE: f32 = 1e-5;

impl Sandbox {
    /// Adds the games and the settings from which the results were recorded.
    pub fn with_recorded_inputs(self) -> Self {
        for name in ["games.pgn", "tiny.toml"] {
            fs::copy(fixture("recorded").join(name), self.path(name)).unwrap();
        }
        self
    }

    /// The tensors that `bench --export step` wrote, by name.
    pub fn exported_step(&self) -> BTreeMap<String, Array> {
        TensorFile::<String>::read(&self.location("step")).unwrap().arrays
    }
}

/// Compares an exported step with a file in `tests/recorded`, which must have every learnt parameter's gradient.
#[track_caller]
pub fn assert_matches_recording(arrays: &BTreeMap<String, Array>, file: &str) {
    let bytes = fs::read(fixture(&format!("recorded/{file}.safetensors"))).unwrap();
    let recorded = SafeTensors::deserialize(&bytes).unwrap();
    for name in arrays.keys() {
        if name.starts_with("gradient.") && !name.contains("running") {
            assert!(recorded.tensor(name).is_ok(), "{name} was not recorded");
        }
    }
    for (name, view) in recorded.tensors() {
        let (words, _) = view.data().as_chunks();
        let expected: Vec<_> = words.iter().map(|&word| f32::from_le_bytes(word)).collect();
        let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let tolerance =
            if name.starts_with("gradient.") { GRADIENT_TOLERANCE * largest } else { VALUE_TOLERANCE };

        assert_eq!(arrays[&name].shape, view.shape(), "{name}");
        for (found, expected) in arrays[&name].values.iter().zip(expected) {
            assert!((found - expected).abs() <= tolerance, "{name}: {found} in place of {expected}");
        }
    }
}
