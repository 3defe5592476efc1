//! A style network with its parameters, and with what was fitted after training.

use std::{collections::BTreeMap, slice, sync::Arc};

use anyhow::{Context, Result};
use chessprint_config::{StyleConfig, StyleNetworkConfig};
use chessprint_games::Windows;
use chessprint_nn::{Init, Parameter, Parameters, simd::normalise};
use chessprint_store::{Array, SavedModel, Seed};

use super::{
    compact::CompactNetwork,
    custom::{CustomModule, ModelContext},
    network::Network,
    opening::Opening,
    post_training::{
        EmbeddingSum, LikelihoodRatios, PlayerEmbedder, PlayerEmbedding, SampleInfo, ScoreParts,
    },
    thesis::ThesisNetwork,
};

/// GE2E's `w` before training, as in its paper.
const INITIAL_SCALE: f32 = 10.0;

/// A network that embeds a player's moves in one game, with what turns such embeddings into the player's.
pub struct StyleModel {
    /// The network's parameters, and those of its loss.
    pub parameters: Parameters,
    /// The steps that its file says it was trained for.
    pub step: u64,
    /// The function that `parameters` belong to.
    pub network: Arc<dyn Network>,
    player_embedder: PlayerEmbedder,
    scale: Parameter,
    config: StyleConfig,
}

impl StyleModel {
    /// Untrained.
    pub fn new(config: &StyleConfig, seed: Seed, context: ModelContext) -> Result<Self> {
        let mut parameters = Parameters::new(seed, context.backend);
        let network: Arc<dyn Network> = match &config.network {
            StyleNetworkConfig::Compact { compact } => {
                Arc::new(CompactNetwork::new(&mut parameters, compact, config)?)
            }
            StyleNetworkConfig::Thesis { thesis } => {
                Arc::new(ThesisNetwork::new(&mut parameters, thesis, config)?)
            }
            StyleNetworkConfig::Custom { name } => {
                Arc::new(CustomModule::new(name, config, &mut parameters, context)?)
            }
        };
        let scale = parameters.add("ge2e.scale", &[1], Init::Constant(INITIAL_SCALE))?;
        Ok(Self {
            parameters,
            step: 0,
            network,
            player_embedder: PlayerEmbedder::unfitted(config),
            scale,
            config: config.clone(),
        })
    }

    /// From the bytes of a model file, which messages call `name`.
    pub fn decode(bytes: &[u8], name: &str, context: ModelContext) -> Result<Self> {
        let SavedModel { info, mut arrays } = SavedModel::decode(bytes, name)?;
        let mut model =
            Self::new(info.style(name)?, Seed(0), context).with_context(|| format!("cannot open {name}"))?;
        model.load(&mut arrays).with_context(|| format!("{name} is damaged"))?;
        model.step = info.step;
        Ok(model)
    }

    fn load(&mut self, arrays: &mut BTreeMap<String, Array>) -> Result<()> {
        self.parameters.load(arrays)?;
        self.player_embedder.load(arrays)
    }

    /// The length of a game's embedding, and of the network's part at the start of a player's.
    pub fn game_vector_len(&self) -> usize {
        self.config.embedding
    }

    /// The length of a player's embedding.
    pub fn width(&self) -> usize {
        self.player_embedder.width()
    }

    /// The length of the vectors in its [`EmbeddingSum`]s.
    pub fn summed_width(&self) -> usize {
        self.player_embedder.summed_width()
    }

    /// The configuration that it was built from.
    pub fn config(&self) -> &StyleConfig {
        &self.config
    }

    /// Whether clocks are among its inputs.
    pub fn reads_clocks(&self) -> bool {
        self.config.clocks
    }

    /// GE2E's `w`, the learnt factor of the cosines.
    pub fn scale(&self) -> &Parameter {
        &self.scale
    }

    /// What another implementation of the network needs: each move's inputs and number, and each window's length.
    pub fn inputs(&self, windows: &Windows) -> Result<[(&'static str, Array); 3]> {
        let numbers = windows.turns().iter().map(|turn| turn.number.into()).collect();
        let lengths = windows.lengths().iter().map(|&length| length as f32).collect();
        Ok([
            ("inputs", self.network.inputs(windows)?),
            ("numbers", Array::vector(numbers)),
            ("lengths", Array::vector(lengths)),
        ])
    }

    /// A unit vector for each window, back to back. After this the weights must not change.
    pub fn game_vectors(&self, windows: &Windows) -> Result<Vec<f32>> {
        let forward = self.network.clone().stage(slice::from_ref(windows), None)?;
        let mut vectors = self.parameters.backend().infer(forward)?;
        for vector in vectors.chunks_exact_mut(self.game_vector_len()) {
            normalise(vector);
        }
        Ok(vectors)
    }

    /// For each window, the sum of that one game. An empty window gives an empty sum.
    pub fn embedding_sums(&self, windows: &Windows) -> Result<Vec<EmbeddingSum>> {
        Ok(self.player_embedder.embedding_sums(windows, &self.game_vectors(windows)?))
    }

    /// The same without the books and the habits, which is enough for [`network_embedding`](Self::network_embedding).
    pub(crate) fn network_sums(&self, windows: &Windows) -> Result<Vec<EmbeddingSum>> {
        let vectors = self.game_vectors(windows)?;
        let games = windows.iter().zip(vectors.chunks_exact(self.game_vector_len()));
        Ok(games.map(|(turns, vector)| self.player_embedder.network_sum(turns, vector)).collect())
    }

    /// The network's part of a player's embedding, at unit length. An empty sum gives zeros.
    pub(crate) fn network_embedding(&self, embedding_sum: &EmbeddingSum) -> Vec<f32> {
        let mut vector = self.player_embedder.whitened_sum(embedding_sum, Opening::Seen);
        normalise(&mut vector);
        vector
    }

    /// For each window, its whitened embedding at unit length, back to back. An empty window gives zeros.
    pub fn whitened_game_vectors(&self, windows: &Windows) -> Result<Vec<f32>> {
        Ok(self.network_sums(windows)?.iter().flat_map(|sum| self.network_embedding(sum)).collect())
    }

    /// A player's embedding, from the sum of their games.
    pub fn player_embedding(&self, embedding_sum: &EmbeddingSum, opening: Opening) -> PlayerEmbedding {
        self.player_embedder.player_embedding(embedding_sum, opening)
    }

    /// Splits the cosine of two players' embeddings by the kind of evidence.
    pub fn score_parts(&self, first: &[f32], second: &[f32]) -> ScoreParts {
        self.player_embedder.score_parts(first, second)
    }

    /// What turns a query's scores into likelihood ratios. `None` if training had too few players to calibrate on.
    pub fn likelihood_ratios(&self, query: SampleInfo, opening: Opening) -> Option<LikelihoodRatios<'_>> {
        let calibration = self.player_embedder.calibration.as_ref()?;
        Some(calibration.for_query(query, opening))
    }
}

#[cfg(test)]
mod tests {
    use chessprint_config::{Reduction, Settings};
    use chessprint_games::{Hidden, Turn};
    use chessprint_nn::{Backend, Gradients, ParameterKind, Recording, ge2e};

    use super::*;
    use crate::testing::{assert_close, windows};

    const TINY: [&str; 2] = [
        "[model]\nembedding = 12\ncompact = { width = 10, hidden = 14 }",
        "[model]\nembedding = 12\nnetwork = 'thesis'\n[model.thesis]\nblocks = 2\nfilters = 8\nsqueeze_ratio = 1\n\
         move_width = 12\nwidth = 10\nlayers = 2\nheads = 2\nhead_size = 4\nmlp = 14",
    ];

    fn model(settings: &str) -> StyleModel {
        let config = Settings::from_toml(settings).unwrap().model.style_config();
        StyleModel::new(&config, Seed(1), ModelContext::built_in(Backend::Cpu)).unwrap()
    }

    fn loss_and_gradients(model: &StyleModel, windows: &Windows, backend: Backend) -> (f32, Gradients) {
        let recording = Recording::new(backend);
        let forward = model.network.clone().stage(slice::from_ref(windows), Some(&[Seed(2)])).unwrap();
        let embeddings = forward(recording.tape()).unwrap();
        let scale = model.scale();
        let loss = ge2e::loss(&embeddings.to_tensor().unwrap(), 3, scale.tensor(), Reduction::Mean, backend)
            .unwrap();
        let mut gradients = Gradients::zeros(&model.parameters).unwrap();
        gradients.add(scale, &loss.grad_scale).unwrap();
        recording.backward(&embeddings, &loss.grad_embeddings, &mut gradients).unwrap();
        (backend.read(&loss.figures).unwrap()[0], gradients)
    }

    /// The loss with `parameter` moved from `start` by `distance` along `direction`. It is left there.
    fn loss_after_moving(
        model: &StyleModel,
        windows: &Windows,
        parameter: &Parameter,
        start: &[f32],
        direction: &[f32],
        distance: f32,
    ) -> f32 {
        let moved = start.iter().zip(direction).map(|(start, direction)| start + distance * direction);
        parameter.set(moved.collect()).unwrap();
        let (loss, _) = loss_and_gradients(model, windows, Backend::Cpu);
        loss
    }

    /// Each move keeps its clocks, number and colour, and takes all else from the move `shift` places on.
    fn with_boards_shifted(windows: &Windows, hidden: Hidden, shift: usize) -> Windows {
        let others = windows.turns().iter().cycle().skip(shift);
        let mut turns = Vec::new();
        for (&Turn { timing, number, black, .. }, other) in windows.turns().iter().zip(others) {
            turns.push(Turn { timing, number, black, hidden, ..*other });
        }
        Windows::from_parts(turns, windows.lengths().into()).unwrap()
    }

    /// Moving a parameter a little along its gradient must change the loss by the gradient's length.
    #[test]
    fn every_parameter_has_the_gradient_that_finite_differences_give() {
        for settings in TINY {
            let model = model(settings);
            let windows = windows(9);
            let (_, gradients) = loss_and_gradients(&model, &windows, Backend::Cpu);
            for parameter in model.parameters.all() {
                if parameter.kind() == ParameterKind::Statistic {
                    continue;
                }
                let mut direction = gradients.of(parameter).unwrap();
                let length = normalise(&mut direction);
                assert!(length > 1e-4, "{} does not learn", parameter.name());
                let start = parameter.to_array().unwrap().values;
                let loss_at =
                    |distance| loss_after_moving(&model, &windows, parameter, &start, &direction, distance);
                let distance = (1e-3 / length).min(0.02);
                let slope = (loss_at(distance) - loss_at(-distance)) / (2.0 * distance);
                parameter.set(start).unwrap();
                assert!((slope / length - 1.0).abs() < 0.03, "{}: {slope} for {length}", parameter.name());
            }
        }
    }

    #[test]
    fn the_reference_forms_give_the_same_loss_and_gradients() {
        for settings in TINY {
            let model = model(settings);
            let windows = windows(9);
            let (found_loss, found) = loss_and_gradients(&model, &windows, Backend::Cpu);
            let (expected_loss, expected) = loss_and_gradients(&model, &windows, Backend::Reference);
            assert!((found_loss - expected_loss).abs() < 1e-5);
            for parameter in model.parameters.all() {
                assert_close(
                    &found.of(parameter).unwrap(),
                    &expected.of(parameter).unwrap(),
                    parameter.name(),
                );
            }
        }
    }

    #[test]
    fn a_game_has_the_same_vector_alone_as_in_a_batch() {
        for settings in TINY {
            let model = model(settings);
            let windows = windows(5);
            let together = model.game_vectors(&windows).unwrap();
            for (turns, expected) in windows.iter().zip(together.chunks(model.game_vector_len())) {
                let alone = Windows::from_parts(turns.into(), vec![turns.len() as u32]).unwrap();
                assert_close(&model.game_vectors(&alone).unwrap(), expected, "vector");
            }
        }
    }

    #[test]
    fn a_hidden_board_cannot_reach_a_vector() {
        for settings in TINY {
            let model = model(settings);
            let windows = windows(4);
            let vectors =
                |hidden, shift| model.game_vectors(&with_boards_shifted(&windows, hidden, shift)).unwrap();
            assert_eq!(vectors(Hidden::BOARD, 0), vectors(Hidden::BOARD, 5));
            assert_ne!(vectors(Hidden::NOTHING, 0), vectors(Hidden::NOTHING, 5));
        }
    }

    #[test]
    fn thesis_512_has_the_size_that_the_thesis_implies() {
        let model = model("preset = 'thesis-512'");
        let weights = model.parameters.value_count();
        // A step has 15 x 30 windows of 32 moves. A multiply-accumulate is 2 FLOPs forward and 4 backward.
        let teraflops = (6 * 15 * 30 * 32 * model.network.cost().products) as f64 / 1e12;
        assert_eq!(weights / 1_000_000, 78);
        assert_eq!((10.0 * teraflops).round(), 95.0);
    }

    #[test]
    fn games_without_moves_can_be_trained_on() {
        for settings in TINY {
            let empty = Windows::from_parts(Vec::new(), vec![0; 6]).unwrap();
            let (loss, _) = loss_and_gradients(&model(settings), &empty, Backend::Cpu);
            assert!(loss.is_finite());
        }
    }
}
