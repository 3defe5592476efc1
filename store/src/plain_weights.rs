//! A safetensors file that another program has written, such as a PyTorch `state_dict`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

use crate::{Array, SavedModel, other_files, tensor_file::METADATA_KEY};

/// What `DistributedDataParallel` and `torch.compile` put before each name.
const WRAPPER_PREFIXES: [&str; 2] = ["module.", "_orig_mod."];
/// PyTorch's batch norm keeps this count, and ours has no use for it.
const BATCH_COUNT: &str = "num_batches_tracked";

/// Every tensor in f32, by name. Messages call the file `name`.
pub fn plain_weights(bytes: &[u8], name: &str) -> Result<BTreeMap<String, Array>> {
    let tensors = match (SafeTensors::deserialize(bytes), other_files::describe(bytes)) {
        (Ok(tensors), _) => tensors,
        (Err(_), Some(kind)) => bail!("{name} is {kind}"),
        (Err(error), None) => bail!("{name} is damaged, or is not a safetensors file: {error}"),
    };
    let (_, header) = SafeTensors::read_metadata(bytes)?;
    if header.metadata().as_ref().is_some_and(|entries| entries.contains_key(METADATA_KEY)) {
        SavedModel::verify(bytes, name)
            .context("a model that was edited must be saved without its metadata")?;
    }

    let mut arrays = BTreeMap::new();
    for (key, view) in tensors.iter().filter(|(key, _)| !key.ends_with(BATCH_COUNT)) {
        let values = floats(&view)
            .with_context(|| format!("{key} in {name} is {}, and must be floats", view.dtype()))?;
        ensure!(
            values.iter().all(|value| value.is_finite()),
            "{key} in {name} holds a value that is not finite"
        );
        arrays.insert(unwrapped(key).into(), Array { shape: view.shape().into(), values });
    }
    Ok(arrays)
}

fn unwrapped(mut key: &str) -> &str {
    while let Some(inner) = WRAPPER_PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix)) {
        key = inner;
    }
    key
}

fn floats(view: &TensorView<'_>) -> Option<Vec<f32>> {
    let bytes = view.data();
    Some(match view.dtype() {
        Dtype::F32 => bytemuck::pod_collect_to_vec(bytes),
        Dtype::F64 => bytes.as_chunks().0.iter().map(|&value| f64::from_le_bytes(value) as f32).collect(),
        Dtype::F16 => bytes.as_chunks().0.iter().map(|&value| f16::from_le_bytes(value).into()).collect(),
        Dtype::BF16 => bytes.as_chunks().0.iter().map(|&value| bf16::from_le_bytes(value).into()).collect(),
        _ => return None,
    })
}
