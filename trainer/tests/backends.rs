//! Whole training runs on each backend, with the GPU's kernels run by the emulator.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

use std::{collections::BTreeMap, sync::LazyLock};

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

const COMPACT: &str = "schedule.warmup = 0\n[model]\nembedding = 16\ncompact = { width = 16, hidden = 20 }";
const THESIS: &str = "schedule.warmup = 0\noptimiser = { kind = 'sgd', learning_rate = 0.01 }\n\
                      [model]\nembedding = 16\nnetwork = 'thesis'\n[model.thesis]\nblocks = 1\n\
                      filters = 8\nsqueeze_ratio = 2\nmove_width = 12\nwidth = 16\nlayers = 1\nheads = 2\nhead_size = 8\nmlp = 20";

fn emulated(real: DType, largest: usize) -> Backend {
    let (backend, findings) = Backend::checked(Emulator::new(real, largest).unwrap(), real).unwrap();
    assert!(findings.iter().all(|finding| finding.holds));
    backend
}

static F32: LazyLock<Backend> = LazyLock::new(|| emulated(DType::F32, usize::MAX));
static BF16: LazyLock<Backend> = LazyLock::new(|| emulated(DType::BF16, usize::MAX));

/// Three games by each of four simulated players, of different lengths, in three shards.
fn batch(step: u64) -> Batch {
    let text = Population { players: 4, games_a_month: 40, seed: Seed(0) }.month("2022-01").unwrap();
    let (mut players, mut replayer) = (BTreeMap::<String, Vec<Windows>>::new(), Replayer::default());
    for (number, record) in (0..).zip(Games::new(text.as_bytes())) {
        let game = record.replay(&mut replayer).unwrap().game;
        for side in Side::BOTH {
            let windows = players
                .entry(record.tags.name(side).unwrap().into())
                .or_default()
                .push_mut(Windows::default());
            windows.push(&game, side, Span { length: 3 + number % 4, ..Span::default() }).unwrap();
        }
    }
    let shard =
        |game: usize| Windows::joined(&players.values().map(|games| games[game].clone()).collect::<Vec<_>>());
    Batch::whole(step, 4, (0..3).map(shard).collect())
}

fn trainer(settings: &str, backend: Backend) -> Trainer {
    Trainer::new(&Settings::from_toml(settings).unwrap(), &blank_assets, ModelContext::built_in(backend))
        .unwrap()
}

fn step(trainer: &mut Trainer, step: u64) -> anyhow::Result<StepRecord> {
    trainer.step(&trainer.stager().stage(&batch(step))?, std::iter::empty(), &mut SingleWorker)
}

#[test]
fn every_backend_follows_the_same_losses() {
    for settings in [COMPACT, THESIS] {
        let train = |settings: &str, backend| {
            let mut trainer = trainer(settings, backend);
            (1..=6).map(|number| step(&mut trainer, number).unwrap()).collect::<Vec<_>>()
        };
        let (expected, in_two_passes) =
            (train(settings, Backend::Cpu), format!("runtime.shards_per_pass = 2\n{settings}"));
        assert!(expected[5].loss < 0.9 * expected[0].loss);
        for (name, found, allowed) in [
            ("reference", train(settings, Backend::Reference), 1e-3),
            ("kernels", train(settings, *F32), 1e-3),
            ("kernels in two passes", train(&in_two_passes, *F32), 1e-3),
            ("reference forms on a GPU", train(settings, BF16.with_reference_forms()), 1e-3),
            ("bf16", train(settings, *BF16), 5e-2),
        ] {
            let is_near = |found: f32, expected: f32| (found - expected).abs() < allowed * expected.max(1.0);
            assert!(
                is_near(found[0].gradient_norm, expected[0].gradient_norm),
                "{name}: {found:?}\n{expected:?}"
            );
            assert!(
                found.iter().zip(&expected).all(|(found, expected)| is_near(found.loss, expected.loss)),
                "{name}: {found:?}\n{expected:?}"
            );
        }
    }
}

#[test]
fn checkpoints_and_models_move_between_devices() {
    let (mut on_gpu, mut on_cpu) = (trainer(THESIS, *F32), trainer(THESIS, Backend::Cpu));
    step(&mut on_gpu, 1).unwrap();
    on_cpu.restore(&on_gpu.snapshot().unwrap().encode().unwrap(), 1).unwrap();
    for trainer in [&mut on_gpu, &mut on_cpu] {
        step(trainer, 2).unwrap();
    }
    // This includes the running statistics, which only inference reads.
    let vectors = |trainer: &Trainer, backend| {
        let model = StyleModel::decode(
            &trainer.snapshot().unwrap().encode().unwrap(),
            "model",
            ModelContext::built_in(backend),
        )
        .unwrap();
        model.game_vectors(&Windows::joined(&batch(1).shards)).unwrap()
    };
    let expected = vectors(&on_cpu, Backend::Cpu);
    for (found, allowed) in [
        (vectors(&on_gpu, Backend::Cpu), 1e-3),
        (vectors(&on_cpu, *F32), 1e-5),
        (vectors(&on_cpu, *BF16), 2e-2),
    ] {
        assert!(found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < allowed));
    }
}

#[test]
fn running_out_of_memory_names_the_setting_that_cures_it() {
    // The planes are the largest tensor: 3,072 values for each of about 540 moves.
    let small = emulated(DType::F32, 1_000_000);
    let large = Batch::whole(1, 4, vec![batch(1).shards; 10].concat());
    let try_step = |shards_per_pass: usize| {
        let mut trainer = trainer(&format!("runtime.shards_per_pass = {shards_per_pass}\n{THESIS}"), small);
        trainer.step(&trainer.stager().stage(&large)?, std::iter::empty(), &mut SingleWorker)
    };
    let error = try_step(30).unwrap_err();
    assert!(error.is::<Usage>(), "{error}");
    assert!(error.to_string().contains("runtime.shards_per_pass"), "{error}");
    try_step(10).unwrap();
}

#[test]
fn every_backend_follows_the_same_losses_in_the_other_tasks() {
    let text = Population { players: 4, games_a_month: 6, seed: Seed(0) }.month("2022-01").unwrap();
    let (mut shards, mut replayer) = (vec![Windows::default(); 2], Replayer::default());
    for (number, record) in Games::new(text.as_bytes()).enumerate() {
        let header =
            Header { white_half_points: [2, 2, 0][number % 3], ratings: [1500, 1700], ..Header::UNKNOWN };
        let game = record.replay(&mut replayer).unwrap().game;
        shards[number % 2].push_plies(&game, header, 0..9 + number, ClockDetail::Fine).unwrap();
    }
    let sizes = "model.moves = { blocks = 1, filters = 8, head_filters = 8, width = 12, activation = 'swish' }\n\
                 model.outcome = { cells = [8, 5], plies = 11, width = 16 }\n\
                 schedule.warmup = 0\noptimiser = { kind = 'sgd', learning_rate = 0.05 }";
    for (task, preset) in
        [("moves", "compact"), ("moves", "thesis-small"), ("outcome", "compact"), ("outcome", "fusion")]
    {
        let train = |backend| {
            let mut trainer = trainer(&format!("task = '{task}'\npreset = '{preset}'\n{sizes}"), backend);
            let staged = trainer.stager().stage(&Batch::whole(1, 0, shards.clone())).unwrap();
            [(); 5].map(|()| trainer.step(&staged, std::iter::empty(), &mut SingleWorker).unwrap().loss)
        };
        let expected = train(Backend::Cpu);
        assert!(expected[4] < expected[0] - 0.005, "{task} {preset}: {expected:?}");
        for (backend, allowed) in [(Backend::Reference, 1e-3), (*F32, 1e-3), (*BF16, 5e-2)] {
            let found = train(backend);
            let is_close =
                found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < allowed);
            assert!(is_close, "{task} {preset}: {found:?} for {expected:?}");
        }
    }
}
