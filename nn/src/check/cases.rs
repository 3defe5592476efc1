//! For each operation, a few calls that between them reach all of its kernels.

use anyhow::Result;
use chessprint_config::{self as config, OptimiserKind, Reduction};
use chessprint_store::Seed;

use super::fixture::{Fixture, Results, Sizes, eighths};
use crate::{
    Activation, Backend, BitPlane, BitPlanes, CrossEntropy, Dropout, Gradients, IndexBuffer, Init, InputRows,
    LookupTerms, OpKind, Optimiser, PositionalEncoding, SQUARES, Segments, ge2e,
    layers::{BatchNorm, Convolution, LayerNorm, Linear, Lstm, NormGroups, ResidualStream, SqueezeExcite},
};

/// Inputs to a linear layer: an odd number, as [`eighths`] asks.
const INPUTS: usize = 19;
const HEADS: usize = 3;
const SEQUENCES: usize = 20;

struct Case {
    backend: Backend,
    rows: usize,
    width: usize,
    boards: usize,
    /// Whether a pass may hold several shards.
    has_shards: bool,
}

pub(super) fn results(kind: OpKind, backend: Backend, sizes: Sizes, has_shards: bool) -> Result<Results> {
    let Sizes { rows, width, boards } = sizes;
    let case = Case { backend, rows, width, boards, has_shards };
    let calls = match kind {
        OpKind::Planes => vec![case.planes()?],
        OpKind::Positions => vec![case.positions()?],
        OpKind::InputRows => vec![case.input_rows()?],
        OpKind::Lookup => vec![case.lookup_in_weights()?, case.lookup_in_activations()?],
        OpKind::Convolution => vec![case.convolution()?],
        OpKind::Moments => vec![case.batch_norm(&case.per_shard()?, Activation::Identity)?],
        OpKind::BatchNorm => vec![
            case.batch_norm(&case.per_shard()?, Activation::Relu)?,
            case.batch_norm(&case.running()?, Activation::Identity)?,
        ],
        OpKind::Excite => {
            vec![case.squeeze_excite(&case.per_shard()?)?, case.squeeze_excite(&case.running()?)?]
        }
        OpKind::MeanPool => vec![case.mean_pool()?],
        OpKind::Linear => vec![case.linear(Activation::Identity)?, case.linear(Activation::Relu)?],
        OpKind::LayerNorm => vec![case.layer_norm()?],
        OpKind::Attention => vec![case.attention()?],
        OpKind::Add => vec![case.add()?],
        OpKind::Gelu => vec![case.activate(Activation::Gelu)?, case.linear(Activation::Gelu)?],
        OpKind::Tanh => vec![case.activate(Activation::Tanh)?],
        OpKind::Relu => vec![case.activate(Activation::Relu)?],
        OpKind::Swish => vec![case.activate(Activation::Swish)?],
        OpKind::Dropout => vec![case.dropout()?],
        OpKind::Lstm => vec![case.lstm()?],
        OpKind::CrossEntropy => vec![case.cross_entropy()?],
        OpKind::Ge2e => vec![case.ge2e(10.0)?, case.ge2e(-3.0)?],
        OpKind::GradientNorm => vec![case.gradient_norm()?],
        OpKind::Update => vec![case.update(OptimiserKind::Sgd)?, case.update(OptimiserKind::AdamW)?],
    };
    Ok(calls.concat())
}

impl Case {
    fn fixture(&self) -> Fixture {
        Fixture::new(self.backend)
    }

    /// A convolution's are a multiple of 8.
    fn channels(&self) -> usize {
        self.width / 8 * 8
    }

    /// Among them are an empty one, and some on each side of a warp's length.
    fn segments(&self) -> Result<Segments> {
        let mut lengths = Vec::new();
        let mut left = self.rows as u32;
        for length in [5, 0, 1, 33, 31, 70, 32].into_iter().cycle() {
            lengths.push(length.min(left));
            left -= length.min(left);
            if left == 0 {
                break;
            }
        }
        Segments::new(lengths, self.backend)
    }

    fn per_shard(&self) -> Result<NormGroups> {
        let boards = self.boards as u32;
        NormGroups::per_shard(
            if self.has_shards { vec![2, 0, boards - 2] } else { vec![boards] },
            self.backend,
        )
    }

    fn running(&self) -> Result<NormGroups> {
        NormGroups::running(self.boards as u32, self.backend)
    }

    fn planes(&self) -> Result<Results> {
        let plane =
            |index: u64| BitPlane { squares: Seed(index).of("squares").0, value: (index % 64) as f32 / 4.0 };
        let planes = (0..(self.boards * INPUTS) as u64).map(plane);
        let planes = BitPlanes::new(planes, INPUTS, self.width, self.backend)?;
        Ok(vec![self.fixture().tape().planes(&planes)?.to_vec()?])
    }

    fn positions(&self) -> Result<Results> {
        let positions = IndexBuffer::new((0..self.rows as u32).map(|row| row % 150).collect(), self.backend)?;
        let encoding = PositionalEncoding { positions, width: self.width };
        Ok(vec![self.fixture().tape().positional_encoding(&encoding)?.to_vec()?])
    }

    fn input_rows(&self) -> Result<Results> {
        let rows =
            InputRows::new(eighths("rows", self.rows * self.width + self.width), self.width, self.backend)?;
        Ok(vec![self.fixture().tape().input(&rows)?.to_vec()?])
    }

    /// Half of the 23 rows are never looked up, and the rest so often that their terms take several chunks.
    fn lookup_indices(&self) -> impl Iterator<Item = u32> {
        (0..3 * self.rows as u32).map(|term| (term % 23).pow(2) % 23)
    }

    fn lookup_in_weights(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let lookup =
            LookupTerms::new(self.lookup_indices().collect(), 3, self.width).stage(true, self.backend)?;
        let y = fixture.weight("table", &[23, self.width])?.lookup(&lookup)?;
        fixture.finish(&y)
    }

    fn lookup_in_activations(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let terms = self.lookup_indices().zip([0.0, 1.0, 2.0, 3.0].into_iter().cycle());
        let lookup = LookupTerms::weighted(terms, 3, self.width).stage(false, self.backend)?;
        let y = fixture.input("table", &[12, 2 * self.width])?.lookup(&lookup)?;
        fixture.finish(&y)
    }

    fn convolution(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let channels = self.channels();
        let layer =
            fixture.layer(|parameters| Convolution::new(parameters, "conv", channels - 3, channels + 8))?;
        let y = layer.forward(&fixture.input("x", &[self.boards * SQUARES, channels])?)?;
        fixture.finish(&y)
    }

    fn batch_norm(&self, groups: &NormGroups, activation: Activation) -> Result<Results> {
        let mut fixture = self.fixture();
        let norm = fixture.layer(|parameters| BatchNorm::new(parameters, "norm", self.width))?;
        let x = fixture.input("x", &[self.boards * SQUARES, self.width])?;
        let y = if activation == Activation::Relu {
            norm.forward_relu(&x, groups)?
        } else {
            norm.forward(&x, groups)?
        };
        fixture.finish(&y)
    }

    fn squeeze_excite(&self, groups: &NormGroups) -> Result<Results> {
        let mut fixture = self.fixture();
        let channels = self.width;
        let block = fixture.layer(|parameters| {
            let norm = BatchNorm::new(parameters, "norm", channels)?;
            SqueezeExcite::new(parameters, "block", norm, channels, 6)
        })?;
        // Both ReLUs are kept far from their corners, where rounding would turn a gradient on or off.
        fixture
            .change("block.squeeze.weight", |value| value / channels.isqrt().next_power_of_two() as f32)?;
        fixture.change("block.squeeze.bias", |value| 4.0 * value.signum())?;
        fixture.change("block.expand.weight", |value| value / 16.0)?;
        let shape = [self.boards * SQUARES, channels];
        let x = fixture.input("x", &shape)?;
        let skip = fixture.input("skip", &shape)?;
        fixture.change("skip", |value| 8.0 * value.signum())?;
        let condition = fixture.input("condition", &[self.boards, 2 * channels])?;
        let y = block.forward(&x, &skip, Some(&condition), groups)?;
        // So that its gradient comes as two terms.
        fixture.finish(&y.add(&y)?)
    }

    fn mean_pool(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let y = fixture.input("x", &[self.rows, self.width])?.mean_pool(&self.segments()?)?;
        fixture.finish(&y)
    }

    fn linear(&self, activation: Activation) -> Result<Results> {
        let mut fixture = self.fixture();
        let layer =
            fixture.layer(|parameters| Linear::new(parameters, "linear", INPUTS, self.width, activation))?;
        let y = layer.forward(&fixture.input("x", &[self.rows, INPUTS])?)?;
        fixture.finish(&y)
    }

    /// A residual stream, read before and after a branch joins it.
    fn layer_norm(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let width = 5 * self.width;
        let first = fixture.layer(|parameters| LayerNorm::new(parameters, "first", width))?;
        let second = fixture.layer(|parameters| LayerNorm::new(parameters, "second", width))?;
        let branch = fixture
            .layer(|parameters| Linear::new(parameters, "branch", INPUTS, width, Activation::Identity))?;
        let mut stream = ResidualStream::new(fixture.input("x", &[self.rows, width])?);
        let before = stream.normalised(&first)?;
        stream.add(branch.project(&fixture.input("branch", &[self.rows, INPUTS])?)?)?;
        let after = stream.normalised(&second)?;
        fixture.finish(&before.add(&after)?.add(&stream.finish()?)?)
    }

    fn attention(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let qkv = fixture
            .layer(|parameters| Linear::new(parameters, "qkv", 5, 3 * self.width, Activation::Identity))?;
        let y = qkv.project(&fixture.input("x", &[self.rows, 5])?)?.attention(&self.segments()?, HEADS)?;
        fixture.finish(&y)
    }

    fn add(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let layer = fixture
            .layer(|parameters| Linear::new(parameters, "linear", 5, self.width, Activation::Identity))?;
        let first = fixture.input("first", &[self.rows, self.width])?;
        let second = fixture.input("second", &[self.rows, self.width])?;
        let y = layer.project(&fixture.input("x", &[self.rows, 5])?)?.plus(&first.add(&second)?)?;
        fixture.finish(&y)
    }

    fn activate(&self, activation: Activation) -> Result<Results> {
        let mut fixture = self.fixture();
        let y = fixture.scaled_input("x", &[self.rows, self.width], 2.0)?.activate(activation)?;
        fixture.finish(&y)
    }

    fn dropout(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let seeds: Vec<_> = (0..self.rows as u64).map(Seed).collect();
        let dropout = Dropout::new(0, Some(&seeds), 0.25, self.backend)?;
        let y = fixture.input("x", &[self.rows, self.width])?.dropout(dropout.as_ref())?;
        fixture.finish(&y)
    }

    fn lstm(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let layer = fixture.layer(|parameters| Lstm::new(parameters, "lstm", self.width))?;
        // Larger weights would make rounding errors grow from step to step.
        fixture.change("lstm.weight", |value| value / self.width.isqrt().next_power_of_two() as f32)?;
        let y = layer.forward(&fixture.input("x", &[self.rows, 4 * self.width])?, SEQUENCES)?;
        fixture.finish(&y)
    }

    /// The sum of two losses, as a network with two heads has.
    fn cross_entropy(&self) -> Result<Results> {
        let mut fixture = self.fixture();
        let logits = fixture.scaled_input("logits", &[self.rows, 1], 2.0)?;
        let loss = |classes: Segments, weight, is_counted| {
            // Some targets lie past their classes.
            let targets = (0..classes.count() as u32).map(|example| example * example % 7 / 2).collect();
            logits.cross_entropy(&CrossEntropy {
                classes,
                targets: IndexBuffer::new(targets, self.backend)?,
                weight,
                is_counted,
            })
        };
        let of_segments = loss(self.segments()?, 0.5, true)?;
        let of_pairs = loss(Segments::new(vec![2; self.rows / 2], self.backend)?, 0.25, false)?;
        fixture.finish(&of_segments.add(&of_pairs)?)
    }

    fn ge2e(&self, scale: f32) -> Result<Results> {
        let backend = self.backend;
        let embeddings =
            backend.tensor(eighths("embeddings", self.rows * self.width), &[self.rows, self.width])?;
        let scale = backend.tensor(vec![scale], &[1])?;
        let loss = ge2e::loss(&embeddings, self.rows / 4, &scale, Reduction::Mean, backend)?;
        [loss.figures, loss.grad_embeddings, loss.grad_scale]
            .iter()
            .map(|tensor| backend.read(tensor))
            .collect()
    }

    /// Parameters of each kind, one of them inherited, and their gradients.
    fn optimiser_inputs(&self) -> Result<(Fixture, Gradients)> {
        let mut fixture = self.fixture();
        fixture.weight("matrix", &[self.rows + 1, self.width])?;
        fixture.layer(|parameters| parameters.add("statistic", &[self.width], Init::Statistic(0.0)))?;
        fixture.weight("bias", &[3])?;
        fixture.weight("inherited", &[2, self.width])?;
        fixture.parameters.inherit("inherited", &eighths("base", 2 * self.width))?;
        let mut gradients = Gradients::zeros(&fixture.parameters)?;
        gradients.set(&eighths("gradients", fixture.parameters.value_count()))?;
        Ok((fixture, gradients))
    }

    fn gradient_norm(&self) -> Result<Results> {
        let (fixture, gradients) = self.optimiser_inputs()?;
        let optimiser = Optimiser::new(&optimiser_settings(OptimiserKind::Sgd), &fixture.parameters)?;
        Ok(vec![self.backend.read(&optimiser.squared_norm(&gradients)?)?])
    }

    fn update(&self, kind: OptimiserKind) -> Result<Results> {
        let (fixture, gradients) = self.optimiser_inputs()?;
        let optimiser = Optimiser::new(&optimiser_settings(kind), &fixture.parameters)?;
        for step in 1..=2 {
            optimiser.step(&gradients, 2, step, 0.5)?;
        }
        let mut results: Results = optimiser.save()?.into_values().map(|array| array.values).collect();
        for parameter in fixture.parameters.all() {
            results.push(parameter.to_array()?.values);
            // What the next step's products would read.
            let rounded = parameter.rounded().unwrap_or(parameter.tensor());
            results.push(fixture.tape().constant(rounded.clone()).to_vec()?);
        }
        Ok(results)
    }
}

/// Each number is large enough to show in two steps.
fn optimiser_settings(kind: OptimiserKind) -> config::Optimiser {
    config::Optimiser {
        kind,
        learning_rate: 0.5,
        momentum: 0.6,
        beta2: 0.7,
        epsilon: 0.1,
        weight_decay: 0.3,
        clip: 20.0,
        base_rate: 0.25,
    }
}
