//! The messages of lc0's network files, with only the fields that are read here.

use anyhow::{Result, bail};
use half::{bf16, f16};
use prost::Message;

/// A whole file.
#[derive(Message)]
pub struct Net {
    #[prost(fixed32, tag = "1")]
    pub magic: u32,
    #[prost(message, optional, tag = "4")]
    pub format: Option<Format>,
    #[prost(message, optional, tag = "10")]
    pub weights: Option<Weights>,
}

/// [`Net`] with the blocks left undecoded, to count them.
#[derive(Message)]
pub struct Outline {
    #[prost(message, optional, tag = "10")]
    pub weights: Option<Blocks>,
}

/// [`Weights`] with the blocks left undecoded.
#[derive(Message)]
pub struct Blocks {
    #[prost(message, repeated, tag = "2")]
    pub residual: Vec<()>,
}

#[derive(Message)]
pub struct Format {
    #[prost(message, optional, tag = "2")]
    pub network: Option<NetworkFormat>,
}

#[derive(Message)]
pub struct NetworkFormat {
    #[prost(int32, tag = "1")]
    pub input: i32,
    #[prost(int32, tag = "7")]
    pub activation: i32,
}

#[derive(Message)]
pub struct Weights {
    #[prost(message, optional, tag = "1")]
    pub input: Option<Convolution>,
    #[prost(message, repeated, tag = "2")]
    pub residual: Vec<Residual>,
    #[prost(message, optional, tag = "3")]
    pub second_policy: Option<Convolution>,
    #[prost(message, optional, tag = "6")]
    pub value: Option<Convolution>,
    #[prost(message, optional, tag = "7")]
    pub value_hidden_weights: Option<Layer>,
    #[prost(message, optional, tag = "8")]
    pub value_hidden_biases: Option<Layer>,
    #[prost(message, optional, tag = "9")]
    pub value_output_weights: Option<Layer>,
    #[prost(message, optional, tag = "10")]
    pub value_output_biases: Option<Layer>,
    #[prost(message, optional, tag = "11")]
    pub first_policy: Option<Convolution>,
}

/// One block of the tower.
#[derive(Message)]
pub struct Residual {
    #[prost(message, optional, tag = "1")]
    pub first: Option<Convolution>,
    #[prost(message, optional, tag = "2")]
    pub second: Option<Convolution>,
    #[prost(message, optional, tag = "3")]
    pub excitation: Option<Excitation>,
}

/// The two layers of squeeze-excitation.
#[derive(Message)]
pub struct Excitation {
    #[prost(message, optional, tag = "1")]
    pub squeeze_weight: Option<Layer>,
    #[prost(message, optional, tag = "2")]
    pub squeeze_bias: Option<Layer>,
    #[prost(message, optional, tag = "3")]
    pub expand_weight: Option<Layer>,
    #[prost(message, optional, tag = "4")]
    pub expand_bias: Option<Layer>,
}

/// A convolution and its batch norm.
#[derive(Message)]
pub struct Convolution {
    #[prost(message, optional, tag = "1")]
    pub weights: Option<Layer>,
    #[prost(message, optional, tag = "2")]
    pub biases: Option<Layer>,
    #[prost(message, optional, tag = "3")]
    pub means: Option<Layer>,
    #[prost(message, optional, tag = "4")]
    pub variances: Option<Layer>,
    #[prost(message, optional, tag = "5")]
    pub gammas: Option<Layer>,
    #[prost(message, optional, tag = "6")]
    pub betas: Option<Layer>,
}

/// One tensor.
#[derive(Message)]
pub struct Layer {
    #[prost(float, tag = "1")]
    pub min: f32,
    #[prost(float, tag = "2")]
    pub max: f32,
    /// Little-endian.
    #[prost(bytes, tag = "3")]
    pub values: Vec<u8>,
    #[prost(int32, tag = "4")]
    pub encoding: i32,
}

/// A layer that names no encoding has [`LINEAR16`].
const UNNAMED: i32 = 0;
/// `u16`s, spread evenly from the layer's `min` to its `max`.
const LINEAR16: i32 = 1;
const FLOAT16: i32 = 2;
const BFLOAT16: i32 = 3;
const FLOAT32: i32 = 4;

/// A layer's values as floats. Empty if the layer is absent.
pub fn dequantise(layer: &Option<Layer>) -> Result<Vec<f32>> {
    let Some(Layer { min, max, values, encoding }) = layer else { return Ok(Vec::new()) };
    let words = values.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
    Ok(match *encoding {
        UNNAMED | LINEAR16 => {
            words.map(|step| min + (max - min) * f32::from(step) / f32::from(u16::MAX)).collect()
        }
        FLOAT16 => words.map(|bits| f16::from_bits(bits).to_f32()).collect(),
        BFLOAT16 => words.map(|bits| bf16::from_bits(bits).to_f32()).collect(),
        FLOAT32 => values.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
        other => bail!("a layer has the unknown encoding {other}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_is_decoded_or_refused() {
        let decode = |encoding, values: &[u8]| {
            dequantise(&Some(Layer { min: -2.0, max: 1.0, values: values.into(), encoding }))
        };
        assert_eq!(decode(UNNAMED, &[0xff, 0xff, 0, 0]).unwrap(), [1.0, -2.0]);
        assert_eq!(decode(FLOAT16, &[0, 0x3c, 0, 0xc0]).unwrap(), [1.0, -2.0]);
        assert_eq!(decode(BFLOAT16, &[0x80, 0x3f, 0, 0xc0]).unwrap(), [1.0, -2.0]);
        assert_eq!(decode(FLOAT32, &[0, 0, 0x80, 0x3f]).unwrap(), [1.0]);
        assert!(decode(5, &[0, 0]).is_err());
    }
}
