use anyhow::Result;
use candle_core::Tensor;
use candle_nn::VarBuilder;
use chessprint_config::misuse;
use chessprint_nn::{CandleModule, ModuleLoss, Parameters};

use super::Extensions;

/// A loss for style networks in place of GE2E, written with candle-nn.
///
/// Like a [`StyleNetwork`](crate::StyleNetwork), it is built anew for every step. Every worker computes it on the whole
/// batch, so it must draw no random numbers.
pub trait StyleLoss: Sized {
    /// Recorded in a run's settings, so that the run resumes only with the same loss.
    const NAME: &'static str;

    /// Takes any parameters from `vb`. `embedding` is the setting `model.embedding`.
    fn new(embedding: usize, vb: VarBuilder<'_>) -> candle_core::Result<Self>;

    /// One number, from the step's vectors: (players, games, embedding), not normalised.
    fn forward(&self, embeddings: &Tensor) -> candle_core::Result<Tensor>;
}

/// A [`StyleLoss`] without its type.
#[derive(Clone, Copy)]
pub struct CustomLoss {
    /// Its [`NAME`](StyleLoss::NAME).
    pub name: &'static str,
    build: fn(usize, VarBuilder<'_>) -> candle_core::Result<()>,
    forward: fn(usize, VarBuilder<'_>, &Tensor) -> candle_core::Result<Tensor>,
}

impl CustomLoss {
    /// Of the type `L`.
    pub fn of<L: StyleLoss>() -> Self {
        Self {
            name: L::NAME,
            build: |embedding, vb| L::new(embedding, vb).map(drop),
            forward: |embedding, vb, embeddings| L::new(embedding, vb)?.forward(embeddings),
        }
    }
}

/// A custom loss with its parameters.
pub struct LossModule {
    loss: CustomLoss,
    module: CandleModule,
}

impl LossModule {
    /// Adds the parameters of the loss called `name` to a model's.
    pub fn new(
        name: &str,
        embedding: usize,
        parameters: &mut Parameters,
        extensions: Extensions,
    ) -> Result<Self> {
        let Some(loss) = extensions.loss.filter(|loss| loss.name == name) else {
            misuse!("this program lacks the custom loss {name:?}: use the program that it is part of");
        };
        let title = format!("the loss {name:?}");
        let module = CandleModule::new(title, "loss", parameters, |vb| (loss.build)(embedding, vb))?;
        Ok(Self { loss, module })
    }

    /// `embeddings` has a row for each game, and row `i` is by player `i % players`. The loss gets them by player.
    pub fn evaluate(&self, embeddings: &Tensor, players: usize) -> Result<ModuleLoss> {
        let embedding = embeddings.dim(1)?;
        self.module.loss(embeddings, |vb, rows| {
            let by_player = rows.reshape(((), players, embedding))?.transpose(0, 1)?.contiguous()?;
            (self.loss.forward)(embedding, vb, &by_player)
        })
    }
}
