//! A style network and a loss of one's own, written with candle-nn and trained by chessprint's services.
//!
//! ```sh
//! cargo run --release --example candle_network                  # on simulated players, in ./candle-network-demo
//! cargo run --release --example candle_network -- run games/    # with arguments it is the `chessprint` command
//! ```

use std::{path::Path, process::ExitCode};

use chessprint::{
    EvaluateRequest, GameBatch, Options, Scores, StyleLoss, StyleNetwork, Task, TrainRequest,
    candle_core::{D, DType, Result, Tensor},
    candle_nn::{self as nn, Init, Module, VarBuilder},
};

const WIDTH: usize = 32;
const HIDDEN: usize = 64;
const DROPOUT: f64 = 0.1;
/// How much nearer to its own player than to any other a game must be, as a cosine.
const MARGIN: f64 = 0.1;

/// Reads each move alone, and averages over the game.
pub struct BagOfMoves {
    features: nn::Embedding,
    gain: Tensor,
    bias: Tensor,
    reader: nn::Linear,
    projection: nn::Linear,
}

impl StyleNetwork for BagOfMoves {
    const NAME: &'static str = "bag-of-moves";

    fn new(embedding: usize, vb: VarBuilder<'_>) -> Result<Self> {
        // This runs for every pass, so it only asks for tensors.
        // `nn::embedding` would start ten times as wide, which is too much for a sum of many rows.
        let small = Init::Randn { mean: 0.0, stdev: 0.1 };
        let table = vb.get_with_hints((GameBatch::FEATURE_VALUES, WIDTH), "features.weight", small)?;
        Ok(Self {
            features: nn::Embedding::new(table, WIDTH),
            gain: vb.get_with_hints(WIDTH, "norm.weight", Init::Const(1.0))?,
            bias: vb.get_with_hints(WIDTH, "norm.bias", Init::Const(0.0))?,
            reader: nn::linear(WIDTH, HIDDEN, vb.pp("reader"))?,
            projection: nn::linear(HIDDEN, embedding, vb.pp("projection"))?,
        })
    }

    fn forward(&self, games: &GameBatch<'_>) -> Result<Tensor> {
        let features = self.features.forward(&games.features()?)?; // (moves, features, width)
        let moves = features.sum(1)?; // (moves, width)
        // `nn::LayerNorm` has no backward pass, and training would stop to say so.
        let moves = nn::ops::layer_norm_slow(&moves, &self.gain, &self.bias, 1e-5)?;
        let moves = self.reader.forward(&moves)?.relu()?; // (moves, hidden)
        let means = games.dropout(&games.mean_by_game(&moves)?, DROPOUT)?; // (games, hidden)
        self.projection.forward(&means) // (games, embedding)
    }
}

/// Half of each player's games make their prototype, and each of the others must pick it out by a margin.
pub struct MarginPrototypes {
    inverse_temperature: Tensor,
}

impl StyleLoss for MarginPrototypes {
    const NAME: &'static str = "margin-prototypes";

    fn new(_embedding: usize, vb: VarBuilder<'_>) -> Result<Self> {
        Ok(Self { inverse_temperature: vb.get_with_hints(1, "inverse_temperature", Init::Const(10.0))? })
    }

    fn forward(&self, embeddings: &Tensor) -> Result<Tensor> {
        let (players, games, _) = embeddings.dims3()?;
        let device = embeddings.device();
        let half = games / 2;
        let embeddings = unit_length(embeddings)?;
        let prototypes = unit_length(&embeddings.narrow(1, 0, half)?.mean(1)?)?; // (players, embedding)
        let queries = embeddings.narrow(1, half, games - half)?; // (players, queries, embedding)

        let cosines = queries.broadcast_matmul(&prototypes.t()?)?; // (players, queries, players)
        let margins = (Tensor::eye(players, DType::F32, device)? * MARGIN)?.unsqueeze(1)?;
        let logits = cosines.broadcast_sub(&margins)?.broadcast_mul(&self.inverse_temperature)?;
        let targets = Tensor::arange(0, players as u32, device)?.unsqueeze(1)?.repeat((1, games - half))?;
        nn::loss::cross_entropy(&logits.flatten_to(1)?, &targets.flatten_all()?)
    }
}

fn unit_length(vectors: &Tensor) -> Result<Tensor> {
    vectors.broadcast_div(&(vectors.sqr()?.sum_keepdim(D::Minus1)? + 1e-12)?.sqrt()?)
}

/// Trains on simulated players in `folder`, and measures on those who were held out.
pub fn demo(folder: &Path, options: Options) -> chessprint::Result<Scores> {
    let options = options
        .set("preset", "demo")
        .set("train.steps", 100)
        .set("batch.games", 4)
        // The headline figure alone, without the trials with openings or clocks hidden.
        .set("evaluate.conditions", "[]")
        // Without the opening repertoire, a player's vector is the network's work alone.
        .set("model.repertoire.width", 0);
    let data = folder.join("data");
    let run = folder.join("run");

    chessprint::ingest(&chessprint::simulate(folder.join("games"))?, &data, &options)?;
    chessprint::train(&TrainRequest::new(Task::Style, &data, &run), &options)?;
    Ok(chessprint::evaluate(&EvaluateRequest::new(&run), &options)?.scores)
}

fn main() -> ExitCode {
    let options = Options::new().network::<BagOfMoves>().loss::<MarginPrototypes>();
    if std::env::args_os().len() > 1 {
        return chessprint::run_command_line(options);
    }
    let options = options.on_progress(|progress| {
        if progress.stage == "train" && progress.done.is_multiple_of(20) {
            eprintln!("step {}", progress.done);
        }
    });
    match demo(Path::new("candle-network-demo"), options) {
        Ok(Scores::Style { p_at_1, candidates, query_games, .. }) => {
            let chance = 100.0 / candidates as f64;
            println!("P@1 of held-out simulated players, among {candidates} and from {query_games} games:");
            println!("{:.1}% (chance is {chance:.1}%)", 100.0 * p_at_1);
        }
        Ok(scores) => println!("{scores:?}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
