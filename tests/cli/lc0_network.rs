//! A tiny network in lc0's protobuf format, encoded without the product's code.

use chessprint_store::Seed;

use crate::support::Sandbox;

/// How every file begins: field 1, a `fixed32` that holds 0x1c0.
pub const MAGIC: [u8; 5] = [0x0d, 0xc0, 1, 0, 0];

const FILTERS: usize = 8;
/// The weights of a 3 × 3 kernel.
const KERNEL_SIZE: usize = 9;
/// The width of the squeeze-excitation bottleneck.
const SE_CHANNELS: usize = 2;
const POLICY_PLANES: usize = 80;
/// The policy's plane for two steps forward.
const DOUBLE_STEP_PLANE: usize = 1;

/// Field numbers in lc0's `net.proto`, each prefixed with its message.
mod fields {
    pub const NET_WEIGHTS: u8 = 10;
    pub const WEIGHTS_INPUT: u8 = 1;
    pub const WEIGHTS_RESIDUAL: u8 = 2;
    pub const WEIGHTS_POLICY: u8 = 3;
    pub const WEIGHTS_VALUE: u8 = 6;
    pub const WEIGHTS_VALUE_HIDDEN: u8 = 7;
    pub const WEIGHTS_VALUE_HIDDEN_BIASES: u8 = 8;
    pub const WEIGHTS_VALUE_OUTPUT: u8 = 9;
    pub const WEIGHTS_VALUE_OUTPUT_BIASES: u8 = 10;
    pub const WEIGHTS_POLICY1: u8 = 11;
    pub const RESIDUAL_CONV1: u8 = 1;
    pub const RESIDUAL_CONV2: u8 = 2;
    pub const RESIDUAL_SE: u8 = 3;
    pub const CONV_WEIGHTS: u8 = 1;
    pub const CONV_BIASES: u8 = 2;
    pub const SE_W1: u8 = 1;
    pub const SE_B1: u8 = 2;
    pub const SE_W2: u8 = 3;
    pub const SE_B2: u8 = 4;
    pub const LAYER_MIN: u8 = 1;
    pub const LAYER_MAX: u8 = 2;
    pub const LAYER_PARAMS: u8 = 3;
}

/// One residual block of random weights, and a policy whose biases strongly favour one kind of move.
pub struct Lc0Network {
    pub has_squeeze_excitation: bool,
    pub input_planes: usize,
    /// Of the policy. 0 is for one step forward.
    pub favoured_plane: usize,
}

impl Lc0Network {
    /// With the architecture of Maia, which chessprint reads.
    pub const SUPPORTED: Self =
        Self { has_squeeze_excitation: true, input_planes: 112, favoured_plane: DOUBLE_STEP_PLANE };

    pub fn encode(&self) -> Vec<u8> {
        file(&self.tower_and_policy())
    }

    /// The head's biases strongly favour a win.
    pub fn encode_with_value_head(&self) -> Vec<u8> {
        let head = [
            bytes_field(fields::WEIGHTS_VALUE, &random_layer(fields::CONV_WEIGHTS, 2 * FILTERS)),
            random_layer(fields::WEIGHTS_VALUE_HIDDEN, 4 * 2 * 64),
            random_layer(fields::WEIGHTS_VALUE_HIDDEN_BIASES, 4),
            random_layer(fields::WEIGHTS_VALUE_OUTPUT, 3 * 4),
            layer(fields::WEIGHTS_VALUE_OUTPUT_BIASES, 3.0, &[u16::MAX, 0, 0]),
        ];
        file(&[self.tower_and_policy(), head.concat()].concat())
    }

    fn tower_and_policy(&self) -> Vec<u8> {
        let mut block = convolution(fields::RESIDUAL_CONV1, FILTERS);
        block.extend(convolution(fields::RESIDUAL_CONV2, FILTERS));
        if self.has_squeeze_excitation {
            block.extend(bytes_field(fields::RESIDUAL_SE, &squeeze_excitation()));
        }
        let weights = [
            convolution(fields::WEIGHTS_INPUT, self.input_planes),
            bytes_field(fields::WEIGHTS_RESIDUAL, &block),
            convolution(fields::WEIGHTS_POLICY1, FILTERS),
            bytes_field(fields::WEIGHTS_POLICY, &policy(self.favoured_plane)),
        ];
        weights.concat()
    }
}

impl Sandbox {
    /// Adds a supported network as `net.pb`.
    pub fn with_lc0_network(self) -> Self {
        self.write("net.pb", Lc0Network::SUPPORTED.encode());
        self
    }
}

/// A file that holds nothing but this many empty residual blocks.
pub fn empty_blocks(count: usize) -> Vec<u8> {
    file(&bytes_field(fields::WEIGHTS_RESIDUAL, &[]).repeat(count))
}

fn file(weights: &[u8]) -> Vec<u8> {
    [&MAGIC[..], &bytes_field(fields::NET_WEIGHTS, weights)].concat()
}

fn convolution(number: u8, input_channels: usize) -> Vec<u8> {
    bytes_field(number, &random_layer(fields::CONV_WEIGHTS, FILTERS * input_channels * KERNEL_SIZE))
}

/// Its second layer gives a scale and a shift for each filter.
fn squeeze_excitation() -> Vec<u8> {
    let layers = [
        random_layer(fields::SE_W1, SE_CHANNELS * FILTERS),
        random_layer(fields::SE_B1, SE_CHANNELS),
        random_layer(fields::SE_W2, 2 * FILTERS * SE_CHANNELS),
        random_layer(fields::SE_B2, 2 * FILTERS),
    ];
    layers.concat()
}

fn policy(favoured_plane: usize) -> Vec<u8> {
    let mut biases = [0; POLICY_PLANES];
    biases[favoured_plane] = u16::MAX;
    let weights = random_layer(fields::CONV_WEIGHTS, POLICY_PLANES * FILTERS * KERNEL_SIZE);
    [weights, layer(fields::CONV_BIASES, 3.0, &biases)].concat()
}

fn random_layer(number: u8, count: usize) -> Vec<u8> {
    let seed = Seed(count as u64);
    let values: Vec<_> = (0..count as u64).map(|index| seed.at(index).0 as u16).collect();
    layer(number, 0.1, &values)
}

/// A quantised tensor, in which 0 stands for `-bound` and `u16::MAX` for `bound`.
fn layer(number: u8, bound: f32, values: &[u16]) -> Vec<u8> {
    let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let content = [
        float_field(fields::LAYER_MIN, -bound),
        float_field(fields::LAYER_MAX, bound),
        bytes_field(fields::LAYER_PARAMS, &bytes),
    ];
    bytes_field(number, &content.concat())
}

fn float_field(number: u8, value: f32) -> Vec<u8> {
    const FIXED_32: u8 = 5;
    [&[number << 3 | FIXED_32][..], &value.to_le_bytes()].concat()
}

/// A field that holds bytes or a message. Its length is a varint, padded to three bytes.
fn bytes_field(number: u8, content: &[u8]) -> Vec<u8> {
    const LENGTH_DELIMITED: u8 = 2;
    const MORE_FOLLOWS: u8 = 0x80;
    let seven_bits = |shift: usize| (content.len() >> shift) as u8 & 0x7f;
    let length = [seven_bits(0) | MORE_FOLLOWS, seven_bits(7) | MORE_FOLLOWS, seven_bits(14)];
    [&[number << 3 | LENGTH_DELIMITED][..], &length, content].concat()
}
