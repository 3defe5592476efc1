//! The tensors of a file that `torch.save` wrote. Its pickle is only parsed: nothing that it names is ever called.

use std::{
    collections::BTreeMap,
    io::{Cursor, Read},
    panic,
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use candle_core::{
    DType, Device, Tensor,
    pickle::{Object, TensorInfo},
};
use chessprint_store::Array;
use zip::ZipArchive;

use super::pickle;

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// A checkpoint has the network's tensors under this key.
const NESTED_KEY: &str = "model_state_dict";
/// What `DistributedDataParallel` and `torch.compile` put before each name.
const WRAPPERS: [&str; 2] = ["module.", "_orig_mod."];
/// A pickle holds only names and shapes.
const MAX_PICKLE_BYTES: u64 = 4 << 20;
/// In all the tensors. Maia-3's largest network has 79 million.
const MAX_VALUES: usize = 1 << 28;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

pub fn has_signature(bytes: &[u8]) -> bool {
    bytes.starts_with(ZIP_MAGIC)
}

/// In f32, by name.
pub fn read(bytes: &[u8]) -> Result<BTreeMap<String, Array>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut names = archive.file_names().flatten();
    let folder = names.find_map(|name| name.strip_suffix("/data.pkl").map(String::from));
    drop(names);
    let folder = folder.context("it is a zip archive, and not a file that torch.save wrote")?;
    let pickle = read_member(&mut archive, &format!("{folder}/data.pkl"), MAX_PICKLE_BYTES)?;
    // candle's parser panics on some damaged pickles.
    let parsed = panic::catch_unwind(|| list_tensors(&pickle, &format!("{folder}/data")));

    let mut tensors = BTreeMap::new();
    let mut values_left = MAX_VALUES;
    for info in parsed.map_err(|_| anyhow!("its pickle is damaged"))?? {
        let count = info.layout.dims().iter().fold(1_usize, |count, &size| count.saturating_mul(size));
        values_left =
            values_left.checked_sub(count.max(info.storage_size)).context("it has over 1 GiB of tensors")?;
        let name = WRAPPERS.iter().fold(info.name.as_str(), |name, wrapper| name.trim_start_matches(wrapper));
        tensors.insert(
            name.into(),
            read_tensor(&mut archive, &info, count).with_context(|| format!("in {name:?}"))?,
        );
    }
    Ok(tensors)
}

fn list_tensors(pickled: &[u8], storage_folder: &str) -> Result<Vec<TensorInfo>> {
    let Object::Dict(mut entries) = pickle::parse(pickled)? else { bail!("it holds no state dict") };
    let nested = entries.iter().position(|(key, _)| *key == Object::Unicode(NESTED_KEY.into()));
    if let Some((_, Object::Dict(inner))) = nested.map(|index| entries.swap_remove(index)) {
        entries = inner;
    }
    let mut tensors = Vec::new();
    for (name, value) in entries {
        // What is no tensor of numbers is of no use to a network.
        tensors.extend(value.into_tensor_info(name, Path::new(storage_folder)).ok().flatten());
    }
    Ok(tensors)
}

fn read_member(archive: &mut Archive<'_>, name: &str, max_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    archive.by_name(name)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, "{name:?} is over {max_bytes} bytes long");
    Ok(bytes)
}

/// A tensor is a strided view of a storage, which others may share.
fn read_tensor(archive: &mut Archive<'_>, info: &TensorInfo, count: usize) -> Result<Array> {
    let value_bytes = info.dtype.size_in_bytes();
    let bytes = read_member(archive, &info.path, (info.storage_size * value_bytes) as u64)?;
    let storage = Tensor::from_raw_buffer(&bytes, info.dtype, &[bytes.len() / value_bytes], &Device::Cpu)?;
    let storage: Vec<f32> = storage.to_dtype(DType::F32)?.to_vec1()?;

    let shape = info.layout.dims();
    ensure!(shape.len() == info.layout.stride().len(), "its strides do not fit its shape");
    let mut values = Vec::with_capacity(count);
    for mut index in 0..count {
        let mut offset = info.layout.start_offset() / value_bytes;
        for (&size, &stride) in shape.iter().zip(info.layout.stride()).rev() {
            offset = offset.saturating_add(stride.saturating_mul(index % size));
            index /= size;
        }
        values.push(*storage.get(offset).context("it is cut off")?);
    }
    ensure!(values.iter().all(|value| value.is_finite()), "a value is not finite");
    Ok(Array { shape: shape.into(), values })
}
