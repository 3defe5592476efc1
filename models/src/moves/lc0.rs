//! Reading lc0's network files, such as Maia's: a gzipped protobuf, of which only these fields matter.

use std::{collections::BTreeMap, io::Read};

use anyhow::{Context, Result, bail, ensure};
use chessprint_config::{self as config, MovesNetwork};
use chessprint_games::policy;
use chessprint_nn::Parameters;
use chessprint_store::file;
use flate2::read::MultiGzDecoder;
use prost::Message;

use super::features::plane_count;

const MAGIC: u32 = 0x1c0;
const GZIP: [u8; 2] = [0x1f, 0x8b];
/// Of an unpacked file. The largest networks of this kind have about 400 MB.
const MAX_BYTES: u64 = 1 << 30;
/// Counted before they are decoded, since an empty block takes far more memory than it does of the file.
const MAX_BLOCKS: usize = 1000;

macro_rules! messages {
    ($($name:ident { $($field:ident: $kind:ty = ($($attribute:tt)+),)+ })+) => {$(
        #[derive(Message)]
        struct $name { $(#[prost($($attribute)+)] $field: $kind,)+ }
    )+};
}

messages! {
    Net {
        magic: u32 = (fixed32, tag = "1"),
        format: Option<Format> = (message, optional, tag = "4"),
        weights: Option<Weights> = (message, optional, tag = "10"),
    }
    Outline {
        weights: Option<Blocks> = (message, optional, tag = "10"),
    }
    Blocks {
        residual: Vec<()> = (message, repeated, tag = "2"),
    }
    Format {
        network: Option<NetworkFormat> = (message, optional, tag = "2"),
    }
    NetworkFormat {
        input: i32 = (int32, tag = "1"),
        activation: i32 = (int32, tag = "7"),
    }
    Weights {
        input: Option<Convolution> = (message, optional, tag = "1"),
        residual: Vec<Residual> = (message, repeated, tag = "2"),
        second_policy: Option<Convolution> = (message, optional, tag = "3"),
        first_policy: Option<Convolution> = (message, optional, tag = "11"),
    }
    Residual {
        first: Option<Convolution> = (message, optional, tag = "1"),
        second: Option<Convolution> = (message, optional, tag = "2"),
        excitation: Option<Excitation> = (message, optional, tag = "3"),
    }
    Excitation {
        w1: Option<Layer> = (message, optional, tag = "1"),
        b1: Option<Layer> = (message, optional, tag = "2"),
        w2: Option<Layer> = (message, optional, tag = "3"),
        b2: Option<Layer> = (message, optional, tag = "4"),
    }
    Convolution {
        weights: Option<Layer> = (message, optional, tag = "1"),
        biases: Option<Layer> = (message, optional, tag = "2"),
        means: Option<Layer> = (message, optional, tag = "3"),
        variances: Option<Layer> = (message, optional, tag = "4"),
        gammas: Option<Layer> = (message, optional, tag = "5"),
        betas: Option<Layer> = (message, optional, tag = "6"),
    }
    Layer {
        min: f32 = (float, tag = "1"),
        max: f32 = (float, tag = "2"),
        values: Vec<u8> = (bytes, tag = "3"),
    }
}

/// A layer's values are u16, spread evenly between its bounds.
fn values(layer: &Option<Layer>) -> Vec<f32> {
    let Some(Layer { min, max, values }) = layer else { return Vec::new() };
    let value = |&bytes| min + (max - min) * f32::from(u16::from_le_bytes(bytes)) / f32::from(u16::MAX);
    values.as_chunks().0.iter().map(value).collect()
}

/// An lc0 network's weights, under our names.
pub struct Lc0 {
    arrays: BTreeMap<String, Vec<f32>>,
    checksum: String,
    blocks: usize,
}

impl Lc0 {
    /// Whether a file begins like one.
    pub fn may_be(bytes: &[u8]) -> bool {
        bytes.starts_with(&GZIP) || bytes.starts_with(&Net { magic: MAGIC, ..Net::default() }.encode_to_vec())
    }

    /// From the bytes of a file, which messages call `name`.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Self> {
        let (mut unpacked, damaged) = (Vec::new(), || format!("{name} is damaged, or is no lc0 network"));
        if bytes.starts_with(&GZIP) {
            MultiGzDecoder::new(bytes).take(MAX_BYTES).read_to_end(&mut unpacked).with_context(damaged)?;
            ensure!(
                (unpacked.len() as u64) < MAX_BYTES,
                "{name} unpacks to over 1 GiB, which no supported network does"
            );
        }
        let message = if unpacked.is_empty() { bytes } else { &unpacked };
        let outline = Outline::decode(message).ok().with_context(damaged)?;
        ensure!(
            outline.weights.is_none_or(|weights| weights.residual.len() <= MAX_BLOCKS),
            "{name} has over {MAX_BLOCKS} blocks"
        );
        let net = Net::decode(message).ok().filter(|net| net.magic == MAGIC).with_context(damaged)?;
        let mut found = Self { arrays: BTreeMap::new(), checksum: file::checksum(bytes), blocks: 0 };
        found.take(net).with_context(|| format!("{name} is not a network like Maia's"))?;
        ensure!(found.arrays.values().flatten().all(|value| value.is_finite()), damaged());
        Ok(found)
    }

    fn take(&mut self, Net { format, weights, .. }: Net) -> Result<()> {
        let NetworkFormat { input, activation } =
            format.and_then(|format| format.network).unwrap_or_default();
        ensure!(
            input <= 1,
            "it has the input format {input}, and only the classical 112 planes are supported"
        );
        ensure!(activation == 0, "its activation is not ReLU");
        let Some(Weights { input: Some(stem), residual, first_policy, second_policy }) = weights else {
            bail!("it has no convolutional tower, as attention and ONNX networks do not")
        };
        let (head, policy) =
            first_policy.zip(second_policy).context("its policy head is not convolutional")?;
        self.add("tower.stem", stem, 9 * plane_count(MovesNetwork::Lc0));
        let inputs = 9 * self.length("tower.stem.norm.bias");
        self.blocks = residual.len();
        for (index, Residual { first, second, excitation }) in residual.into_iter().enumerate() {
            let name = |part| format!("tower.blocks.{index}.{part}");
            self.add(&name("first"), first.unwrap_or_default(), inputs);
            self.add(&name("second"), second.unwrap_or_default(), inputs);
            let Excitation { w1, b1, w2, b2 } =
                excitation.context("its blocks have no squeeze-excitation")?;
            let parts =
                [("squeeze.weight", w1), ("squeeze.bias", b1), ("expand.weight", w2), ("expand.bias", b2)];
            self.arrays.extend(parts.map(|(part, layer)| (name(part), values(&layer))));
        }
        self.add("tower.head", head, inputs);
        self.add("policy", policy, 9 * self.length("tower.head.norm.bias"));
        ensure!(self.length("policy.norm.bias") == policy::PLANES, "its policy does not have 80 planes");
        Ok(())
    }

    /// A convolution's bias goes into its mean. One without batch norm gets one that changes nothing.
    fn add(&mut self, name: &str, convolution: Convolution, inputs: usize) {
        let weights = values(&convolution.weights);
        let outputs = weights.len() / inputs.max(1);
        let or = |layer, value| {
            Some(values(layer)).filter(|found| !found.is_empty()).unwrap_or(vec![value; outputs])
        };
        let means = or(&convolution.means, 0.0).into_iter().zip(or(&convolution.biases, 0.0));
        let parts = [
            ("conv.weight", weights),
            ("norm.weight", or(&convolution.gammas, 1.0)),
            ("norm.bias", or(&convolution.betas, 0.0)),
            ("norm.running_mean", means.map(|(mean, bias)| mean - bias).collect()),
            (
                "norm.running_var",
                or(&convolution.variances, 1.0 - 1e-5).into_iter().map(|value| value.max(0.0)).collect(),
            ),
        ];
        self.arrays.extend(parts.map(|(part, values)| (format!("{name}.{part}"), values)));
    }

    fn length(&self, name: &str) -> usize {
        self.arrays.get(name).map_or(0, Vec::len)
    }

    /// Of the file that it was read from.
    pub fn checksum(&self) -> &str {
        &self.checksum
    }

    /// `settings` with this network's sizes.
    pub fn shape(&self, settings: &config::Moves) -> Result<config::Moves> {
        let filters = self.length("tower.stem.norm.bias");
        let moves = config::Moves {
            network: MovesNetwork::Lc0,
            blocks: self.blocks,
            filters,
            squeeze_ratio: filters.checked_div(self.length("tower.blocks.0.squeeze.bias")).unwrap_or(1),
            head_filters: self.length("tower.head.norm.bias"),
            ..settings.clone()
        };
        moves.check().map_err(|error| anyhow::anyhow!("its sizes are not supported: {error}"))?;
        Ok(moves)
    }

    /// Overwrites the parameters that it has, in a network of its [shape](Self::shape).
    pub(super) fn load(&self, parameters: &mut Parameters) -> Result<()> {
        self.arrays.iter().try_for_each(|(name, values)| parameters.inherit(name, values))
    }
}
