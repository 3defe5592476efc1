//! The messages of lc0's network files, with only the fields that are read here.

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

/// One tensor, quantised.
#[derive(Message)]
pub struct Layer {
    #[prost(float, tag = "1")]
    pub min: f32,
    #[prost(float, tag = "2")]
    pub max: f32,
    /// Little-endian `u16`s, spread evenly from `min` to `max`.
    #[prost(bytes, tag = "3")]
    pub values: Vec<u8>,
}

/// A layer's values as floats. Empty if the layer is absent.
pub fn dequantise(layer: &Option<Layer>) -> Vec<f32> {
    let Some(Layer { min, max, values }) = layer else { return Vec::new() };
    let (pairs, _) = values.as_chunks();
    let steps = pairs.iter().map(|&bytes| f32::from(u16::from_le_bytes(bytes)));
    steps.map(|step| min + (max - min) * step / f32::from(u16::MAX)).collect()
}
