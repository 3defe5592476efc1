//! Whole training runs on each backend, with the GPU's kernels run by the emulator.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

use std::{collections::BTreeMap, sync::LazyLock};

use anyhow::Result;
use candle_core::DType;
use chessprint_config::{Settings, Usage};
use chessprint_dataset::{
    pgn::{Games, Replayer},
    simulate::Population,
};
use chessprint_games::{ClockDetail, Header, Side, Span, Windows};
use chessprint_models::{ModelContext, StyleModel};
use chessprint_nn::{Backend, gpu::emulator::Emulator};
use chessprint_store::{Seed, StepRecord};
use chessprint_trainer::{Batch, SingleWorker, Trainer, blank_assets};

const COMPACT: &str = "
    schedule.warmup = 0
    [model]
    embedding = 16
    compact = { width = 16, hidden = 20 }";

const THESIS: &str = "
    schedule.warmup = 0
    optimiser = { kind = 'sgd', learning_rate = 0.01 }
    [model]
    embedding = 16
    network = 'thesis'
    [model.thesis]
    blocks = 1
    filters = 8
    squeeze_ratio = 2
    move_width = 12
    width = 16
    layers = 1
    heads = 2
    head_size = 8
    mlp = 20";

const MOVES_AND_OUTCOME: &str = "
    model.moves = { blocks = 1, filters = 8, head_filters = 8, width = 12, activation = 'swish' }
    model.outcome = { cells = [8, 5], plies = 11, width = 16 }
    schedule.warmup = 0
    optimiser = { kind = 'sgd', learning_rate = 0.05 }";

const PLAYERS: usize = 4;
const F32_TOLERANCE: f32 = 1e-3;
const BF16_TOLERANCE: f32 = 5e-2;

static F32: LazyLock<Backend> = LazyLock::new(|| emulated_gpu(DType::F32, usize::MAX));
static BF16: LazyLock<Backend> = LazyLock::new(|| emulated_gpu(DType::BF16, usize::MAX));

/// It runs out of memory at a tensor of more than `largest_tensor` values.
fn emulated_gpu(dtype: DType, largest_tensor: usize) -> Backend {
    let (backend, checks) = Backend::checked(Emulator::new(dtype, largest_tensor).unwrap(), dtype).unwrap();
    assert!(checks.iter().all(|check| check.holds));
    backend
}

/// Three games by each of four simulated players, of different lengths, in three shards.
fn style_batch(step: u64) -> Batch {
    let pgn = Population { players: PLAYERS, games_per_month: 40, seed: Seed(0) }.month("2022-01").unwrap();
    let mut games_by_player = BTreeMap::<String, Vec<Windows>>::new();
    let mut replayer = Replayer::default();
    for (number, record) in (0..).zip(Games::new(pgn.as_bytes())) {
        let game = record.replay(&mut replayer).unwrap().game;
        for side in Side::BOTH {
            let mut windows = Windows::default();
            windows.push(&game, side, Span { length: 3 + number % 4, ..Span::default() }).unwrap();
            games_by_player.entry(record.tags.name(side).unwrap().into()).or_default().push(windows);
        }
    }
    let mut shards = Vec::new();
    for game in 0..3 {
        let one_of_each: Vec<_> = games_by_player.values().map(|games| games[game].clone()).collect();
        shards.push(Windows::joined(&one_of_each));
    }
    Batch::whole(step, PLAYERS, shards)
}

/// Both sides' plies of six simulated games, with results and ratings, in two shards.
fn plies_batch() -> Batch {
    let pgn = Population { players: PLAYERS, games_per_month: 6, seed: Seed(0) }.month("2022-01").unwrap();
    let mut shards = vec![Windows::default(); 2];
    let mut replayer = Replayer::default();
    for (number, record) in Games::new(pgn.as_bytes()).enumerate() {
        let header =
            Header { white_half_points: [2, 2, 0][number % 3], ratings: [1500, 1700], ..Header::UNKNOWN };
        let game = record.replay(&mut replayer).unwrap().game;
        shards[number % 2].push_plies(&game, header, 0..9 + number, ClockDetail::Fine).unwrap();
    }
    Batch::whole(1, 0, shards)
}

fn new_trainer(settings: &str, context: ModelContext) -> Trainer {
    Trainer::new(&Settings::from_toml(settings).unwrap(), &blank_assets, context).unwrap()
}

fn step(trainer: &mut Trainer, batch: &Batch) -> Result<StepRecord> {
    let staged = trainer.stager().stage(batch)?;
    trainer.step(&staged, std::iter::empty(), &mut SingleWorker)
}

/// The records of six steps of the style task.
fn train_style(settings: &str, context: ModelContext) -> Vec<StepRecord> {
    let mut trainer = new_trainer(settings, context);
    (1..=6).map(|number| step(&mut trainer, &style_batch(number)).unwrap()).collect()
}

fn with_shards_per_pass(shards: usize, settings: &str) -> String {
    format!("runtime.shards_per_pass = {shards}\n{settings}")
}

/// Compares the first gradient's norm and every loss. The tolerance is relative for values above 1.
#[track_caller]
fn assert_same_training(name: &str, found: &[StepRecord], expected: &[StepRecord], tolerance: f32) {
    let is_near = |found: f32, expected: f32| (found - expected).abs() < tolerance * expected.max(1.0);
    let both_runs = format!("{name}: {found:?}\n{expected:?}");
    assert!(is_near(found[0].gradient_norm, expected[0].gradient_norm), "{both_runs}");
    for (found, expected) in found.iter().zip(expected) {
        assert!(is_near(found.loss, expected.loss), "{both_runs}");
    }
}

#[track_caller]
fn assert_all_close(name: &str, found: &[f32], expected: &[f32], tolerance: f32) {
    let is_close = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < tolerance);
    assert!(is_close, "{name}: {found:?} for {expected:?}");
}

#[test]
fn every_backend_follows_the_same_losses() {
    for settings in [COMPACT, THESIS] {
        let expected = train_style(settings, ModelContext::built_in(Backend::Cpu));
        assert!(expected[5].loss < 0.9 * expected[0].loss);

        let in_two_passes = with_shards_per_pass(2, settings);
        for (name, settings, backend, tolerance) in [
            ("reference", settings, Backend::Reference, F32_TOLERANCE),
            ("kernels", settings, *F32, F32_TOLERANCE),
            ("kernels in two passes", &in_two_passes, *F32, F32_TOLERANCE),
            ("reference forms on a GPU", settings, BF16.with_reference_forms(), F32_TOLERANCE),
            ("bf16", settings, *BF16, BF16_TOLERANCE),
        ] {
            let found = train_style(settings, ModelContext::built_in(backend));
            assert_same_training(name, &found, &expected, tolerance);
        }
    }
}

fn checkpoint(trainer: &Trainer) -> Vec<u8> {
    trainer.snapshot().unwrap().encode().unwrap()
}

/// From the trainer's weights, opened on `backend`. They depend on the running statistics, which only inference reads.
fn game_vectors(trainer: &Trainer, backend: Backend) -> Vec<f32> {
    let model = StyleModel::decode(&checkpoint(trainer), "model", ModelContext::built_in(backend)).unwrap();
    model.game_vectors(&Windows::joined(&style_batch(1).shards)).unwrap()
}

#[test]
fn checkpoints_and_models_move_between_devices() {
    let mut on_gpu = new_trainer(THESIS, ModelContext::built_in(*F32));
    let mut on_cpu = new_trainer(THESIS, ModelContext::built_in(Backend::Cpu));
    step(&mut on_gpu, &style_batch(1)).unwrap();
    on_cpu.restore(&checkpoint(&on_gpu), 1).unwrap();
    step(&mut on_gpu, &style_batch(2)).unwrap();
    step(&mut on_cpu, &style_batch(2)).unwrap();

    let expected = game_vectors(&on_cpu, Backend::Cpu);
    assert_all_close("trained on a GPU", &game_vectors(&on_gpu, Backend::Cpu), &expected, 1e-3);
    assert_all_close("opened in f32", &game_vectors(&on_cpu, *F32), &expected, 1e-5);
    assert_all_close("opened in bf16", &game_vectors(&on_cpu, *BF16), &expected, 2e-2);
}

#[test]
fn running_out_of_memory_names_the_setting_that_cures_it() {
    // The planes are the largest tensor: 3,072 values for each of about 540 moves.
    let small_gpu = ModelContext::built_in(emulated_gpu(DType::F32, 1_000_000));
    let large_batch = Batch::whole(1, PLAYERS, vec![style_batch(1).shards; 10].concat());
    let try_step = |shards_per_pass| {
        let mut trainer = new_trainer(&with_shards_per_pass(shards_per_pass, THESIS), small_gpu);
        step(&mut trainer, &large_batch)
    };
    let error = try_step(30).unwrap_err();
    assert!(error.is::<Usage>(), "{error}");
    assert!(error.to_string().contains("runtime.shards_per_pass"), "{error}");
    try_step(10).unwrap();
}

/// The losses of five steps on one staged batch.
fn losses_on_plies(settings: &str, backend: Backend) -> Vec<f32> {
    let mut trainer = new_trainer(settings, ModelContext::built_in(backend));
    let staged = trainer.stager().stage(&plies_batch()).unwrap();
    (0..5).map(|_| trainer.step(&staged, std::iter::empty(), &mut SingleWorker).unwrap().loss).collect()
}

#[test]
fn every_backend_follows_the_same_losses_in_the_other_tasks() {
    for (task, preset) in
        [("moves", "compact"), ("moves", "thesis-small"), ("outcome", "compact"), ("outcome", "fusion")]
    {
        let name = format!("{task} {preset}");
        let settings = format!("task = '{task}'\npreset = '{preset}'\n{MOVES_AND_OUTCOME}");
        let expected = losses_on_plies(&settings, Backend::Cpu);
        assert!(expected[4] < expected[0] - 0.005, "{name}: {expected:?}");

        for (backend, tolerance) in
            [(Backend::Reference, F32_TOLERANCE), (*F32, F32_TOLERANCE), (*BF16, BF16_TOLERANCE)]
        {
            assert_all_close(&name, &losses_on_plies(&settings, backend), &expected, tolerance);
        }
    }
}

/// A network and a loss written with candle-nn.
mod custom {
    use candle_core::{D, Result, Tensor};
    use candle_nn::{Embedding, Init, Linear, Module, VarBuilder};
    use chessprint_models::{
        CustomLoss, CustomNetwork, Extensions, GameBatch, ModelContext, StyleLoss, StyleNetwork,
    };
    use chessprint_nn::Backend;

    pub const SETTINGS: &str = "
        schedule.warmup = 0
        optimiser.learning_rate = 0.01
        loss.custom = 'nearest-centroid'
        [model]
        embedding = 16
        network = 'custom'
        custom = 'mean-of-moves'";

    const WIDTH: usize = 12;

    pub fn context(backend: Backend) -> ModelContext {
        let network = Some(CustomNetwork::of::<MeanOfMoves>());
        let loss = Some(CustomLoss::of::<NearestCentroid>());
        ModelContext { backend, extensions: Extensions { network, loss } }
    }

    struct MeanOfMoves {
        features: Embedding,
        projection: Linear,
    }

    impl StyleNetwork for MeanOfMoves {
        const NAME: &'static str = "mean-of-moves";

        fn new(embedding: usize, vb: VarBuilder<'_>) -> Result<Self> {
            let small = Init::Randn { mean: 0.0, stdev: 0.1 };
            let table = vb.get_with_hints((GameBatch::FEATURE_VALUES, WIDTH), "features.weight", small)?;
            let projection = candle_nn::linear(WIDTH, embedding, vb.pp("projection"))?;
            Ok(Self { features: Embedding::new(table, WIDTH), projection })
        }

        fn forward(&self, games: &GameBatch<'_>) -> Result<Tensor> {
            let moves = self.features.forward(&games.features()?)?.sum(1)?.tanh()?; // (moves, width)
            // With dropout, the losses agree only if each shard gets its own seed, whichever pass it is in.
            let means = games.mean_by_game(&games.dropout(&moves, 0.1)?)?; // (games, width)
            self.projection.forward(&means)
        }
    }

    /// Each game must be nearest to the mean of its own player's games.
    struct NearestCentroid {
        inverse_temperature: Tensor,
    }

    impl StyleLoss for NearestCentroid {
        const NAME: &'static str = "nearest-centroid";

        fn new(_embedding: usize, vb: VarBuilder<'_>) -> Result<Self> {
            Ok(Self { inverse_temperature: vb.get_with_hints(1, "inverse_temperature", Init::Const(1.0))? })
        }

        fn forward(&self, embeddings: &Tensor) -> Result<Tensor> {
            let (players, games, _) = embeddings.dims3()?;
            let centroids = embeddings.mean(1)?.unsqueeze(0)?; // (1, players, embedding)
            let queries = embeddings.flatten_to(1)?.unsqueeze(1)?; // (players x games, 1, embedding)
            let distances = queries.broadcast_sub(&centroids)?.sqr()?.sum(D::Minus1)?; // (players x games, players)
            let logits = distances.neg()?.broadcast_mul(&self.inverse_temperature)?;
            let targets = (0..players * games).map(|row| (row / games) as u32);
            candle_nn::loss::cross_entropy(&logits, &Tensor::from_iter(targets, embeddings.device())?)
        }
    }
}

#[test]
fn a_custom_network_and_loss_follow_the_same_losses_on_a_gpu() {
    let expected = train_style(custom::SETTINGS, custom::context(Backend::Cpu));
    assert!(expected[5].loss < expected[0].loss, "{expected:?}");

    // The batch has three shards.
    for (name, shards_per_pass) in [("one pass", 3), ("two passes", 2)] {
        let settings = with_shards_per_pass(shards_per_pass, custom::SETTINGS);
        let found = train_style(&settings, custom::context(*F32));
        assert_same_training(name, &found, &expected, F32_TOLERANCE);
    }
}
