use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use candle_core::{DType, Tensor};
use candle_nn::VarBuilder;
use chessprint_config::{StyleConfig, misuse};
use chessprint_games::Windows;
use chessprint_nn::{Backend, CandleModule, Parameters, Tape, Value};
use chessprint_store::{Array, Seed};

use super::{GameBatch, ModelContext};
use crate::{
    forward::Forward,
    style::network::{Cost, Network},
};

/// What the memory plan assumes that a move keeps for the backward pass, in values. It cannot be counted.
const ASSUMED_ACTIVATIONS: usize = 1 << 15;
/// On a GPU, which may add in any order, two runs of one pass may differ by this share of their largest value.
const ROUNDING: f32 = 1e-3;

/// A network from a player's moves in one game to a vector, written with candle-nn.
///
/// It is built anew for every pass, so [`new`](Self::new) should do nothing but ask for its tensors. Their first
/// values follow from `train.seed`. Each must get a gradient from every shard, or training stops with its name. A
/// constant is made with [`Tensor`]'s own functions, and not taken from the `VarBuilder`.
pub trait StyleNetwork: Sized {
    /// Stored in its model files, which open only in a program that has a network of this name.
    const NAME: &'static str;

    /// Takes the parameters from `vb`. `embedding` is the setting `model.embedding`.
    fn new(embedding: usize, vb: VarBuilder<'_>) -> candle_core::Result<Self>;

    /// (games, embedding). A game's vector should depend on that game alone.
    fn forward(&self, games: &GameBatch<'_>) -> candle_core::Result<Tensor>;
}

/// A [`StyleNetwork`] without its type.
#[derive(Clone, Copy)]
pub struct CustomNetwork {
    /// Its [`NAME`](StyleNetwork::NAME).
    pub name: &'static str,
    build: fn(usize, VarBuilder<'_>) -> candle_core::Result<()>,
    forward: fn(usize, VarBuilder<'_>, &GameBatch<'_>) -> candle_core::Result<Tensor>,
}

impl CustomNetwork {
    /// Of the type `N`.
    pub fn of<N: StyleNetwork>() -> Self {
        Self {
            name: N::NAME,
            build: |embedding, vb| N::new(embedding, vb).map(drop),
            forward: |embedding, vb, games| N::new(embedding, vb)?.forward(games),
        }
    }
}

/// A custom network with its parameters.
pub(crate) struct CustomModule {
    network: CustomNetwork,
    module: CandleModule,
    embedding: usize,
    reads_clocks: bool,
    is_known_to_repeat: AtomicBool,
}

impl CustomModule {
    pub fn new(
        name: &str,
        config: &StyleConfig,
        parameters: &mut Parameters,
        context: ModelContext,
    ) -> Result<Self> {
        let Some(network) = context.extensions.network.filter(|network| network.name == name) else {
            misuse!("this program lacks the custom network {name:?}: use the program that it is part of");
        };
        let embedding = config.embedding;
        let title = format!("the network {name:?}");
        let module = CandleModule::new(title, "network", parameters, |vb| (network.build)(embedding, vb))?;
        Ok(Self { network, module, embedding, reads_clocks: config.clocks, is_known_to_repeat: false.into() })
    }

    /// (games, embedding)
    fn embed(&self, tape: &Tape, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Value> {
        let device = tape.backend().device();
        let zeros = |games| Tensor::zeros((games, self.embedding), DType::F32, device);
        if shards.iter().all(|windows| windows.turns().is_empty()) {
            return Ok(tape.constant(zeros(shards.iter().map(|windows| windows.lengths().len()).sum())?));
        }
        self.module.forward(tape, shards.len(), |shard, vb| {
            let windows = &shards[shard];
            let games = windows.lengths().len();
            if windows.turns().is_empty() {
                return zeros(games);
            }
            let batch = GameBatch::new(windows, self.reads_clocks, device, noise.map(|seeds| seeds[shard]));
            let vectors = (self.network.forward)(self.embedding, vb, &batch)?;
            if vectors.dims() != [games, self.embedding] {
                candle_core::bail!(
                    "its output is {:?}, and must be [{games}, {}]",
                    vectors.dims(),
                    self.embedding
                );
            }
            Ok(vectors)
        })
    }

    /// Training computes a pass twice when memory is short, and again after a failure. Both rely on this.
    fn check_that_it_repeats(&self, backend: Backend, shards: &[Windows], noise: &[Seed]) -> Result<()> {
        let tape = Tape::forward_only(backend);
        let first = self.embed(&tape, shards, Some(noise))?.to_vec()?;
        let second = self.embed(&tape, shards, Some(noise))?.to_vec()?;
        let largest = first.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let tolerance = if backend.gpu().is_some() { ROUNDING * largest } else { 0.0 };
        if first.iter().zip(&second).any(|(first, second)| (first - second).abs() > tolerance) {
            misuse!(
                "the network {:?} gives different vectors for the same games, since candle's random numbers cannot be \
                 seeded: use GameBatch::dropout",
                self.network.name
            );
        }
        Ok(())
    }
}

impl Network for CustomModule {
    fn stage(self: Arc<Self>, shards: &[Windows], noise: Option<&[Seed]>) -> Result<Forward> {
        let shards = shards.to_vec();
        let noise = noise.map(<[Seed]>::to_vec);
        Ok(Box::new(move |tape| {
            if let Some(noise) = &noise
                && !self.is_known_to_repeat.load(Ordering::Relaxed)
            {
                self.check_that_it_repeats(tape.backend(), &shards, noise)?;
                self.is_known_to_repeat.store(true, Ordering::Relaxed);
            }
            self.embed(tape, &shards, noise.as_deref())
        }))
    }

    fn inputs(&self, _: &Windows) -> Result<Array> {
        misuse!("the custom network {:?} makes its own inputs, so there are none to write", self.network.name)
    }

    fn cost(&self) -> Cost {
        Cost { products: 0, tower_products: 0, activations: ASSUMED_ACTIVATIONS }
    }
}
