//! Reading lc0's network files, such as Maia's. Each is a protobuf message, usually gzipped.

use std::{borrow::Cow, collections::BTreeMap, io::Read};

use anyhow::{Context, Result, bail, ensure};
use chessprint_config::{self as config, MovesNetwork};
use chessprint_games::policy;
use chessprint_nn::SQUARES;
use chessprint_store::other_files;
use flate2::read::MultiGzDecoder;
use prost::Message;

use super::{
    base::{Published, unlike_maia},
    lc0_proto::{Convolution, Format, Layer, Net, NetworkFormat, Outline, Residual, Weights, dequantise},
    planes::plane_count,
};

const LC0_MAGIC: u32 = 0x1c0;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The limit on a decompressed file. The largest networks of this kind have about 400 MB.
const MAX_BYTES: u64 = 1 << 30;
/// Blocks are counted before they are decoded, since an empty one takes far more memory than it does of the file.
const MAX_BLOCKS: usize = 1000;
/// In [`NetworkFormat`]: the classical 112 planes. A file that names no input format has 0.
const CLASSICAL_INPUT: i32 = 1;
/// In [`NetworkFormat`].
const RELU_ACTIVATION: i32 = 0;
/// The 3 x 3 squares that a convolution reads.
const KERNEL_AREA: usize = 9;
/// What batch norm adds to a variance.
const NORM_EPSILON: f32 = 1e-5;
/// The logit of a result that a head does not have.
const NEVER: f32 = -20.0;

/// An lc0 network's weights, under this crate's names for them.
pub struct Lc0 {
    arrays: BTreeMap<String, Vec<f32>>,
    blocks: usize,
}

impl Lc0 {
    /// Whether a file begins as an lc0 network does.
    pub(super) fn has_signature(bytes: &[u8]) -> bool {
        bytes.starts_with(&GZIP_MAGIC)
            || bytes.starts_with(&Net { magic: LC0_MAGIC, ..Net::default() }.encode_to_vec())
    }

    /// From the bytes of a file, which messages call `name`.
    pub fn decode(bytes: &[u8], name: &str) -> Result<Published> {
        let message = decompress(bytes, name)?;
        if let Some(kind) = other_files::describe(&message) {
            bail!("{name} is {kind}");
        }
        let net = parse(&message, name)?;
        let mut lc0 = Self { arrays: BTreeMap::new(), blocks: 0 };
        lc0.add_network(net).with_context(|| unlike_maia(name))?;
        ensure!(lc0.arrays.values().flatten().all(|value| value.is_finite()), damaged(name));
        Ok(Published { sizes: lc0.sizes(), arrays: lc0.arrays })
    }

    fn add_network(&mut self, net: Net) -> Result<()> {
        check_format(net.format)?;
        let mut weights = net.weights.unwrap_or_default();
        let Some(stem) = weights.input.take() else {
            bail!("it has no convolutional tower, as attention and ONNX networks do not")
        };
        let (head, policy) = weights
            .first_policy
            .take()
            .zip(weights.second_policy.take())
            .context("its policy head is not convolutional")?;

        self.add_convolution("tower.stem", stem, plane_count(MovesNetwork::Lc0))?;
        let filters = self.filters();
        self.blocks = weights.residual.len();
        for (index, block) in weights.residual.drain(..).enumerate() {
            self.add_block(&format!("tower.blocks.{index}"), block, filters)?;
        }
        self.add_convolution("tower.head", head, filters)?;
        self.add_convolution("policy", policy, self.head_filters())?;
        ensure!(self.length("policy.norm.bias") == policy::PLANES, "its policy does not have 80 planes");
        self.add_value_head(weights)
    }

    /// A head of any other form is left out, and the network then gives no chances.
    fn add_value_head(&mut self, weights: Weights) -> Result<()> {
        let convolution = weights.value.unwrap_or_default();
        let mut matrix = dequantise(&convolution.weights)?;
        let filters = matrix.len() / self.filters().max(1);
        let hidden = dequantise(&weights.value_hidden_weights)?;
        let hidden_biases = dequantise(&weights.value_hidden_biases)?;
        let mut output = dequantise(&weights.value_output_weights)?;
        let mut output_biases = dequantise(&weights.value_output_biases)?;
        if hidden.is_empty() || hidden.len() != hidden_biases.len() * filters * SQUARES {
            return Ok(());
        }
        // An older head has one output, whose tanh is the lead of a win over a loss.
        if let [bias] = output_biases[..] {
            output_biases = vec![bias, NEVER, -bias];
            output = [1.0, 0.0, -1.0]
                .iter()
                .flat_map(|sign| output.iter().map(move |weight| sign * weight))
                .collect();
        }

        // A 1 x 1 convolution and its batch norm are one linear layer on each square.
        let norm = Norm::of(&convolution, filters)?;
        let mut biases = Vec::new();
        let channels = norm.gains.iter().zip(&norm.variances).zip(norm.means.iter().zip(&norm.biases));
        for (row, ((gain, variance), (mean, bias))) in matrix.chunks_exact_mut(self.filters()).zip(channels) {
            let factor = gain / (variance + NORM_EPSILON).sqrt();
            for weight in row {
                *weight *= factor;
            }
            biases.push(bias - mean * factor);
        }
        // lc0 flattens a board channel by channel, and this crate square by square.
        let mut by_square = Vec::with_capacity(hidden.len());
        for row in hidden.chunks_exact(filters * SQUARES) {
            by_square.extend((0..row.len()).map(|index| row[index % filters * SQUARES + index / filters]));
        }
        self.insert("value.squares", "weight", matrix);
        self.insert("value.squares", "bias", biases);
        self.insert("value.hidden", "weight", by_square);
        self.insert("value.hidden", "bias", hidden_biases);
        self.insert("value.logits", "weight", output);
        self.insert("value.logits", "bias", output_biases);
        Ok(())
    }

    fn add_block(&mut self, name: &str, block: Residual, filters: usize) -> Result<()> {
        self.add_convolution(&format!("{name}.first"), block.first.unwrap_or_default(), filters)?;
        self.add_convolution(&format!("{name}.second"), block.second.unwrap_or_default(), filters)?;
        let excitation = block.excitation.context("its blocks have no squeeze-excitation")?;
        self.insert(name, "squeeze.weight", dequantise(&excitation.squeeze_weight)?);
        self.insert(name, "squeeze.bias", dequantise(&excitation.squeeze_bias)?);
        self.insert(name, "expand.weight", dequantise(&excitation.expand_weight)?);
        self.insert(name, "expand.bias", dequantise(&excitation.expand_bias)?);
        Ok(())
    }

    fn add_convolution(&mut self, name: &str, convolution: Convolution, input_channels: usize) -> Result<()> {
        let weights = dequantise(&convolution.weights)?;
        let norm = Norm::of(&convolution, weights.len() / (KERNEL_AREA * input_channels).max(1))?;
        self.insert(name, "conv.weight", weights);
        self.insert(name, "norm.weight", norm.gains);
        self.insert(name, "norm.bias", norm.biases);
        self.insert(name, "norm.running_mean", norm.means);
        self.insert(name, "norm.running_var", norm.variances);
        Ok(())
    }

    fn insert(&mut self, layer: &str, part: &str, values: Vec<f32>) {
        self.arrays.insert(format!("{layer}.{part}"), values);
    }

    /// 0 if there is no such tensor.
    fn length(&self, name: &str) -> usize {
        self.arrays.get(name).map_or(0, Vec::len)
    }

    fn filters(&self) -> usize {
        self.length("tower.stem.norm.bias")
    }

    fn head_filters(&self) -> usize {
        self.length("tower.head.norm.bias")
    }

    fn sizes(&self) -> config::Moves {
        let squeezed = self.length("tower.blocks.0.squeeze.bias");
        config::Moves {
            network: MovesNetwork::Lc0,
            blocks: self.blocks,
            filters: self.filters(),
            squeeze_ratio: self.filters().checked_div(squeezed).unwrap_or(1),
            head_filters: self.head_filters(),
            value_filters: self.length("value.squares.bias"),
            value_width: self.length("value.hidden.bias").max(1),
            ..config::Moves::default()
        }
    }
}

/// A convolution's batch norm, with the convolution's bias folded into its mean.
struct Norm {
    gains: Vec<f32>,
    biases: Vec<f32>,
    means: Vec<f32>,
    variances: Vec<f32>,
}

impl Norm {
    /// One without batch norm gets the identity.
    fn of(convolution: &Convolution, outputs: usize) -> Result<Self> {
        let means = dequantise_or(&convolution.means, 0.0, outputs)?;
        let biases = dequantise_or(&convolution.biases, 0.0, outputs)?;
        let variances = dequantise_or(&convolution.variances, 1.0 - NORM_EPSILON, outputs)?;
        Ok(Self {
            gains: dequantise_or(&convolution.gammas, 1.0, outputs)?,
            biases: dequantise_or(&convolution.betas, 0.0, outputs)?,
            means: means.into_iter().zip(biases).map(|(mean, bias)| mean - bias).collect(),
            variances: variances.into_iter().map(|variance| variance.max(0.0)).collect(),
        })
    }
}

fn damaged(name: &str) -> String {
    format!("{name} is damaged, or is no lc0 network")
}

/// The bytes themselves, unless they are a gzip stream with something in it.
fn decompress<'a>(bytes: &'a [u8], name: &str) -> Result<Cow<'a, [u8]>> {
    let mut unpacked = Vec::new();
    if bytes.starts_with(&GZIP_MAGIC) {
        MultiGzDecoder::new(bytes)
            .take(MAX_BYTES)
            .read_to_end(&mut unpacked)
            .with_context(|| damaged(name))?;
        ensure!(
            (unpacked.len() as u64) < MAX_BYTES,
            "{name} unpacks to over 1 GiB, which no supported network does"
        );
    }
    Ok(if unpacked.is_empty() { Cow::Borrowed(bytes) } else { Cow::Owned(unpacked) })
}

fn parse(message: &[u8], name: &str) -> Result<Net> {
    let Ok(outline) = Outline::decode(message) else { bail!(damaged(name)) };
    let blocks = outline.weights.map_or(0, |weights| weights.residual.len());
    ensure!(blocks <= MAX_BLOCKS, "{name} has over {MAX_BLOCKS} blocks");
    match Net::decode(message) {
        Ok(net) if net.magic == LC0_MAGIC => Ok(net),
        _ => bail!(damaged(name)),
    }
}

fn check_format(format: Option<Format>) -> Result<()> {
    let NetworkFormat { input, activation } = format.and_then(|format| format.network).unwrap_or_default();
    ensure!(
        input <= CLASSICAL_INPUT,
        "it has the input format {input}, and only the classical 112 planes are supported"
    );
    ensure!(activation == RELU_ACTIVATION, "its activation is not ReLU");
    Ok(())
}

/// A layer's values, or `length` copies of `default` if it has none.
fn dequantise_or(layer: &Option<Layer>, default: f32, length: usize) -> Result<Vec<f32>> {
    let values = dequantise(layer)?;
    Ok(if values.is_empty() { vec![default; length] } else { values })
}
