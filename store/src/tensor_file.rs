use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::Xxh3;

use crate::{Place, file};

/// The one metadata key. With several, their order, and so the file's bytes, would vary.
const METADATA_KEY: &str = "chessprint";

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

/// A safetensors file with a format version, a checksum, and a struct that says what it holds.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorFile<Info> {
    /// Stored as JSON in the file's metadata.
    pub info: Info,
    /// By name.
    pub arrays: BTreeMap<String, Array>,
}

#[derive(Serialize, Deserialize)]
struct Header<Info> {
    checksum: String,
    info: Info,
}

impl<Info: Serialize + DeserializeOwned> TensorFile<Info> {
    /// The same content always gives the same bytes.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut views = BTreeMap::new();
        for (name, array) in &self.arrays {
            views.insert(
                name.clone(),
                TensorView::new(Dtype::F32, array.shape.clone(), bytemuck::cast_slice(&array.values))?,
            );
        }
        let header = file::to_json(&Header { checksum: checksum(&views), info: &self.info })?;
        Ok(safetensors::serialize(views, Some([(METADATA_KEY.into(), header)].into()))?)
    }

    /// Checks a file's bytes without copying its tensors. `name` says where they came from.
    pub fn verify(bytes: &[u8], name: &str) -> Result<Info> {
        let damaged = || format!("{name} is damaged");
        let (_, metadata) = SafeTensors::read_metadata(bytes).with_context(damaged)?;
        let header = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
        let header = header.with_context(|| format!("{name} was not written by chessprint"))?;
        let header: Header<Info> = file::from_json(header.as_bytes(), name)?;
        let views: BTreeMap<_, _> =
            SafeTensors::deserialize(bytes).with_context(damaged)?.tensors().into_iter().collect();
        let is_whole =
            views.values().all(|view| view.dtype() == Dtype::F32) && checksum(&views) == header.checksum;
        ensure!(is_whole, "{}: its checksum does not match", damaged());
        Ok(header.info)
    }

    /// Checks and copies a file's bytes.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        let info = Self::verify(bytes, name)?;
        let array = |view: TensorView<'_>| Array {
            shape: view.shape().into(),
            values: bytemuck::pod_collect_to_vec(view.data()),
        };
        let arrays = SafeTensors::deserialize(bytes)?
            .tensors()
            .into_iter()
            .map(|(name, view)| (name, array(view)))
            .collect();
        Ok(Self { info, arrays })
    }

    /// Reads and checks a file.
    pub fn read(place: &Place) -> Result<Self> {
        Self::decode(&place.read()?, &place.to_string())
    }
}

fn checksum(views: &BTreeMap<String, TensorView<'_>>) -> String {
    let mut hasher = Xxh3::new();
    for (name, view) in views {
        hasher.update(name.as_bytes());
        hasher.update(view.data());
    }
    format!("{:016x}", hasher.digest())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_or_a_cut_is_refused() {
        let array = Array { shape: vec![2, 1], values: vec![1.0, -2.0] };
        let file = TensorFile { info: 7_u32, arrays: [("w".into(), array)].into() };
        let mut bytes = file.encode().unwrap();
        assert_eq!(TensorFile::decode(&bytes, "f").unwrap(), file);
        assert!(TensorFile::<u32>::decode(&bytes[..bytes.len() - 1], "f").is_err());
        *bytes.last_mut().unwrap() ^= 1;
        assert!(TensorFile::<u32>::decode(&bytes, "f").unwrap_err().to_string().contains("checksum"));
    }
}
