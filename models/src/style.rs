use std::{collections::BTreeMap, slice, sync::Arc};

use anyhow::{Context, Result};
use chessprint_config::{StyleConfig, StyleNetworkConfig};
use chessprint_games::Windows;
use chessprint_nn::{Init, Parameter, Parameters, simd::normalise};
use chessprint_store::{Array, SavedModel, Seed};

use crate::{
    EmbeddingSum, LikelihoodRatios, ModelContext, Network, Opening, PlayerEmbedding, SampleInfo,
    compact::Compact, custom::CustomModule, player::Finish, thesis::Thesis,
};

/// A network from a player's moves in one game to a vector, with what turns such vectors into a player's.
pub struct StyleModel {
    /// The network's, and last GE2E's scale.
    pub parameters: Parameters,
    /// The steps that its file says it was trained for.
    pub step: u64,
    finish: Finish,
    /// The function that they are the parameters of.
    pub network: Arc<dyn Network>,
    scale: Parameter,
    config: StyleConfig,
}

impl StyleModel {
    /// Untrained.
    pub fn new(config: &StyleConfig, seed: Seed, context: ModelContext) -> Result<Self> {
        let mut parameters = Parameters::new(seed, context.backend);
        let network: Arc<dyn Network> = match &config.network {
            StyleNetworkConfig::Compact { compact } => {
                Arc::new(Compact::new(&mut parameters, compact, config)?)
            }
            StyleNetworkConfig::Thesis { thesis } => Arc::new(Thesis::new(&mut parameters, thesis, config)?),
            StyleNetworkConfig::Custom { name } => {
                Arc::new(CustomModule::new(name, config, &mut parameters, context)?)
            }
        };
        let scale = parameters.add("ge2e.scale", &[1], Init::Constant(10.0))?;
        Ok(Self {
            parameters,
            step: 0,
            finish: Finish::unfitted(config),
            network,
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
        self.finish.load(arrays)
    }

    /// The length of a game's vector, and of the network's part at the start of a player's.
    pub fn embedding(&self) -> usize {
        self.config.embedding
    }

    /// The length of a player's vector.
    pub fn width(&self) -> usize {
        self.finish.width()
    }

    /// What it was made with.
    pub fn config(&self) -> &StyleConfig {
        &self.config
    }

    /// Whether clocks are among its inputs.
    pub fn reads_clocks(&self) -> bool {
        self.config.clocks
    }

    /// GE2E's `w`.
    pub fn scale(&self) -> &Parameter {
        &self.scale
    }

    /// What another implementation of the network needs: each move's inputs and number, and each window's length.
    pub fn inputs(&self, windows: &Windows) -> Result<[(&'static str, Array); 3]> {
        Ok([
            ("inputs", self.network.inputs(windows)?),
            ("numbers", Array::vector(windows.turns().iter().map(|turn| turn.number.into()).collect())),
            ("lengths", Array::vector(windows.lengths().iter().map(|&length| length as f32).collect())),
        ])
    }

    /// A unit vector for each window, back to back. After this the weights must not change.
    pub fn game_vectors(&self, windows: &Windows) -> Result<Vec<f32>> {
        let forward = self.network.clone().stage(slice::from_ref(windows), None)?;
        let mut vectors = self.parameters.backend().infer(forward)?;
        for vector in vectors.chunks_exact_mut(self.embedding()) {
            normalise(vector);
        }
        Ok(vectors)
    }

    /// What each window says of its player. An empty one says nothing.
    pub fn embedding_sums(&self, windows: &Windows) -> Result<Vec<EmbeddingSum>> {
        Ok(self.finish.embedding_sums(windows, &self.game_vectors(windows)?))
    }

    /// The player's vector.
    pub fn player_embedding(&self, embedding_sum: &EmbeddingSum, opening: Opening) -> PlayerEmbedding {
        self.finish.player_embedding(embedding_sum, opening)
    }

    /// What a query's scores mean. `None` if training had too few players to calibrate on.
    pub fn odds(&self, query: SampleInfo, opening: Opening) -> Option<LikelihoodRatios<'_>> {
        self.finish.calibration.as_ref().map(|calibration| calibration.of(query, opening))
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
                let loss_at = |distance: f32| {
                    let moved =
                        start.iter().zip(&direction).map(|(start, direction)| start + distance * direction);
                    parameter.set(moved.collect()).unwrap();
                    loss_and_gradients(&model, &windows, Backend::Cpu).0
                };
                let distance = (1e-3 / length).min(0.02);
                let slope = (loss_at(distance) - loss_at(-distance)) / (2.0 * distance);
                loss_at(0.0);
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
            let (model, windows) = (model(settings), windows(5));
            let together = model.game_vectors(&windows).unwrap();
            for (turns, expected) in windows.iter().zip(together.chunks(model.embedding())) {
                let alone = model
                    .game_vectors(&Windows::from_parts(turns.into(), vec![turns.len() as u32]).unwrap())
                    .unwrap();
                assert_close(&alone, expected, "vector");
            }
        }
    }

    #[test]
    fn a_hidden_board_cannot_reach_a_vector() {
        for settings in TINY {
            let (model, windows) = (model(settings), windows(4));
            // Each move keeps its clocks, number and colour, and takes all else from the move `shift` places on.
            let vectors = |hidden, shift: usize| {
                let others = windows.turns().iter().cycle().skip(shift);
                let turns =
                    windows.turns().iter().zip(others).map(|(&Turn { timing, number, black, .. }, other)| {
                        Turn { timing, number, black, hidden, ..*other }
                    });
                model
                    .game_vectors(&Windows::from_parts(turns.collect(), windows.lengths().into()).unwrap())
                    .unwrap()
            };
            assert_eq!(vectors(Hidden::BOARD, 0), vectors(Hidden::BOARD, 5));
            assert_ne!(vectors(Hidden::NOTHING, 0), vectors(Hidden::NOTHING, 5));
        }
    }

    #[test]
    fn thesis_512_has_the_size_that_the_thesis_implies() {
        let model = model("preset = 'thesis-512'");
        let weights = model.parameters.value_count();
        let teraflops = (6 * 15 * 30 * 32 * model.network.cost().products) as f64 / 1e12;
        assert_eq!((weights / 1_000_000, teraflops.mul_add(10.0, 0.5) as u32), (78, 95));
    }

    #[test]
    fn games_without_moves_can_be_trained_on() {
        for settings in TINY {
            let empty = Windows::from_parts(Vec::new(), vec![0; 6]).unwrap();
            assert!(loss_and_gradients(&model(settings), &empty, Backend::Cpu).0.is_finite());
        }
    }
}
