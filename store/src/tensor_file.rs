use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::Xxh3;

use crate::{
    Location, other_files,
    versioned::{FORMAT_VERSION, Versioned},
};

/// The one metadata key. With several, their order, and so the file's bytes, would vary.
pub(crate) const METADATA_KEY: &str = "chessprint";

/// A row-major `f32` tensor in host memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// As many values as the shape holds.
    pub values: Vec<f32>,
}

impl Array {
    /// With one dimension.
    pub fn vector(values: Vec<f32>) -> Self {
        Self { shape: vec![values.len()], values }
    }
}

/// A safetensors file with a format version, checksums of all its content, and a struct that says what it holds.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorFile<Info> {
    /// Stored as JSON in the file's metadata.
    pub info: Info,
    /// By name.
    pub arrays: BTreeMap<String, Array>,
}

#[derive(Serialize, Deserialize)]
struct Header<Info> {
    /// Of the tensors. The JSON that holds it has a checksum of its own.
    checksum: String,
    info: Info,
}

/// What a file that has been verified says of itself.
pub(crate) struct Description<Info> {
    pub format_version: u32,
    pub info: Info,
}

impl<Info: Serialize + DeserializeOwned> TensorFile<Info> {
    /// The same content always gives the same bytes.
    pub fn encode(&self) -> Result<Vec<u8>> {
        encode(&self.info, &self.arrays)
    }

    /// Checks and copies a file's bytes. Messages call the file `name`.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        Ok(Self { info: verify(bytes, name)?.info, arrays: arrays(bytes)? })
    }

    /// Reads and checks a file.
    pub fn read(location: &Location) -> Result<Self> {
        Self::decode(&location.read()?, &location.to_string())
    }
}

pub(crate) fn encode(info: &impl Serialize, arrays: &BTreeMap<String, Array>) -> Result<Vec<u8>> {
    let mut views = BTreeMap::new();
    for (name, array) in arrays {
        let bytes = bytemuck::cast_slice(&array.values);
        views.insert(name.clone(), TensorView::new(Dtype::F32, array.shape.clone(), bytes)?);
    }
    let header = Versioned::encode(Header { checksum: checksum(&views, FORMAT_VERSION), info })?;
    Ok(safetensors::serialize(views, Some([(METADATA_KEY.into(), header)].into()))?)
}

/// Checks a file's bytes without copying its tensors, and returns what it says of itself.
pub(crate) fn verify<Info: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<Description<Info>> {
    let damaged = || format!("{name} is damaged");
    let header = SafeTensors::read_metadata(bytes);
    if header.is_err()
        && let Some(kind) = other_files::describe(bytes)
    {
        bail!("{name} is {kind}");
    }
    let (_, metadata) = header.with_context(damaged)?;
    let entry = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
    let entry = entry.with_context(|| format!("{name} was not written by chessprint"))?;
    let Versioned { format_version, content: header, .. } =
        Versioned::<Header<Info>>::decode(entry.as_bytes(), name)?;

    let tensors = SafeTensors::deserialize(bytes).with_context(damaged)?;
    let views: BTreeMap<_, _> = tensors.tensors().into_iter().collect();
    let is_f32 = views.values().all(|view| view.dtype() == Dtype::F32);
    let is_intact = is_f32 && checksum(&views, format_version) == header.checksum;
    ensure!(is_intact, "{}: its checksum does not match", damaged());
    Ok(Description { format_version, info: header.info })
}

/// Copies the tensors of a file that has been verified.
pub(crate) fn arrays(bytes: &[u8]) -> Result<BTreeMap<String, Array>> {
    let mut arrays = BTreeMap::new();
    for (name, view) in SafeTensors::deserialize(bytes)?.tensors() {
        arrays.insert(
            name,
            Array { shape: view.shape().into(), values: bytemuck::pod_collect_to_vec(view.data()) },
        );
    }
    Ok(arrays)
}

fn checksum(views: &BTreeMap<String, TensorView<'_>>, format_version: u32) -> String {
    let mut hasher = Xxh3::new();
    for (name, view) in views {
        hasher.update(name.as_bytes());
        // Version 1 covered only names and values.
        if format_version > 1 {
            hasher.update(b"\0F32");
            hasher.update(&(view.shape().len() as u64).to_le_bytes());
            for &size in view.shape() {
                hasher.update(&(size as u64).to_le_bytes());
            }
        }
        hasher.update(view.data());
    }
    format!("{:016x}", hasher.digest())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> TensorFile<u32> {
        let array = Array { shape: vec![2, 1], values: vec![1.0, -2.0] };
        TensorFile { info: 7, arrays: [("w".into(), array)].into() }
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused() {
        let bytes = example().encode().unwrap();
        assert_eq!(TensorFile::decode(&bytes, "f").unwrap(), example());
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(TensorFile::<u32>::decode(&flipped, "f").is_err(), "bit {bit}");
        }
        for length in 0..bytes.len() {
            assert!(TensorFile::<u32>::decode(&bytes[..length], "f").is_err(), "{length} bytes");
        }
    }

    #[test]
    fn another_shape_of_the_same_size_is_refused() {
        let mut bytes = example().encode().unwrap();
        let start = bytes.windows(5).position(|window| window == b"[2,1]").unwrap();
        bytes[start..start + 5].copy_from_slice(b"[1,2]");
        assert!(TensorFile::<u32>::decode(&bytes, "f").unwrap_err().to_string().contains("checksum"));
    }
}
