//! The values that a setting may take, beyond what its type says.

use anyhow::Result;
use toml::Value;

use super::{Settings, Task};
use crate::misuse;

/// Inclusive bounds. A list's bounds hold for each of its numbers.
const RANGES: &[(&str, f64, f64)] = &[
    ("sources.retry_seconds", 0.0, 60.0),
    ("sources.throttled_seconds", 0.0, 3600.0),
    ("select.min_games", 1.0, 4e9),
    ("train.steps", 1.0, 1e9),
    ("train.holdout", 0.0, 0.99),
    ("train.reserve", 0.0, 0.9),
    ("batch.players", 1.0, 4096.0),
    ("batch.games", 2.0, 1024.0),
    ("batch.examples", 1.0, MAX_BATCH as f64),
    ("batch.shards", 1.0, 1024.0),
    ("batch.window", 0.0, chessprint_games::Span::MAX_LENGTH as f64),
    ("batch.from_opening", 0.0, 1.0),
    ("batch.whole_seconds", 0.0, 1.0),
    ("batch.no_clocks", 0.0, 1.0),
    ("model.embedding", 2.0, 4096.0),
    ("model.compact.width", 2.0, 4096.0),
    ("model.compact.hidden", 1.0, 8192.0),
    ("model.compact.phases", 1.0, 500.0),
    ("model.compact.feature_dropout", 0.0, 0.9),
    ("model.compact.game_feature_dropout", 0.0, 0.9),
    ("model.compact.move_dropout", 0.0, 0.9),
    ("model.compact.opening_dropout", 0.0, 0.9),
    ("model.thesis.blocks", 0.0, 40.0),
    ("model.thesis.filters", 8.0, 512.0),
    ("model.thesis.squeeze_ratio", 1.0, 512.0),
    ("model.thesis.move_width", 1.0, 4096.0),
    ("model.thesis.width", 2.0, 4096.0),
    ("model.thesis.layers", 0.0, 48.0),
    ("model.thesis.heads", 1.0, 64.0),
    ("model.thesis.head_size", 1.0, 256.0),
    ("model.thesis.mlp", 1.0, 16_384.0),
    ("model.repertoire.width", 0.0, 16_384.0),
    ("model.repertoire.moves", 1.0, 40.0),
    ("model.repertoire.entries", 1.0, 1e6),
    ("model.moves.blocks", 0.0, 40.0),
    ("model.moves.filters", 8.0, 512.0),
    ("model.moves.squeeze_ratio", 1.0, 512.0),
    ("model.moves.head_filters", 8.0, 512.0),
    ("model.moves.context", 1.0, 4096.0),
    ("model.moves.move_width", 1.0, 1024.0),
    ("model.moves.layers", 1.0, 8.0),
    ("model.moves.width", 1.0, 8192.0),
    ("model.moves.vector_dropout", 0.0, 1.0),
    ("model.moves.rating_dropout", 0.0, 1.0),
    ("model.outcome.plies", 1.0, 400.0),
    ("model.outcome.cells", 1.0, 2048.0),
    ("model.outcome.width", 1.0, 4096.0),
    ("model.outcome.dropout", 0.0, 0.9),
    ("model.outcome.piece_dropout", 0.0, 1.0),
    ("model.outcome.rating_dropout", 0.0, 1.0),
    ("loss.outcome_weight", 0.0, 100.0),
    ("optimiser.learning_rate", 0.0, 1e3),
    ("optimiser.base_rate", 0.0, 1.0),
    ("optimiser.momentum", 0.0, 0.9999),
    ("optimiser.beta2", 0.0, 0.999_999),
    ("optimiser.epsilon", 1e-30, 1.0),
    ("optimiser.weight_decay", 0.0, 1e3),
    ("optimiser.clip", 1e-9, f64::INFINITY),
    ("schedule.every", 1.0, 1e9),
    ("schedule.factor", 0.0, 1.0),
    ("whitening.games", 2.0, 1024.0),
    ("whitening.shrinkage", 1e-6, 1.0),
    ("calibration.players", 0.0, 1000.0),
    ("calibration.games", 1.0, 64.0),
    ("validate.batches", 1.0, 4096.0),
    ("repertoire.half_life", 1.0, f64::INFINITY),
    ("repertoire.network_games", 1e-3, 1e6),
    ("repertoire.setup_power", 0.0, 10.0),
    ("repertoire.move_power", 0.0, 10.0),
    ("evaluate.positions", 1.0, 1e7),
    ("evaluate.fewer_references", 1.0, 1e6),
    ("evaluate.plies", 0.0, 1000.0),
    ("evaluate.games", 1.0, 1e7),
    ("evaluate.pool", 2.0, 1e6),
    ("identify.prior", 1e-9, 1.0 - 1e-9),
    ("evaluate.reference_games", 1.0, 1e6),
    ("evaluate.query_games", 1.0, 1e6),
    ("runtime.workers", 1.0, 1024.0),
    ("runtime.threads", 0.0, 1024.0),
    ("runtime.memory_gib", 0.0, 1e6),
    ("runtime.prefetch", 1.0, 64.0),
    ("runtime.checkpoint_seconds", 1.0, 1e9),
    ("runtime.keep_checkpoints", 1.0, 1e9),
    ("services.timeout_seconds", 0.5, 3600.0),
    ("services.patience_seconds", 0.0, 1e9),
    ("services.linger_seconds", 0.0, 1e9),
];

/// The most games in a batch, and in one of its shards.
const MAX_BATCH: usize = 16_384;
const MAX_SHARD: usize = 1024;

/// Why `value` is out of range for `key`, if it is.
pub(super) fn fault(key: &str, value: &Value) -> Option<String> {
    let number = match value {
        Value::Array(items) => return items.iter().find_map(|item| fault(key, item)),
        Value::Float(number) if number.is_nan() => return Some("expected a number".into()),
        Value::Float(number) => *number,
        Value::Integer(number) => *number as f64,
        _ => return None,
    };
    let &(_, low, high) = RANGES.iter().find(|(name, ..)| *name == key)?;
    (!(low..=high).contains(&number)).then(|| format!("expected a value from {low} to {high}"))
}

/// Checks the rules that span several settings.
pub(super) fn check_together(settings: &Settings) -> Result<()> {
    let Settings { batch, model, select, evaluate, .. } = settings;
    let games = if settings.task == Task::Style { batch.players * batch.games } else { batch.examples };
    if settings.task == Task::Style && batch.players < 2 {
        misuse!("batch.players must be at least 2 for style");
    }
    if games > MAX_BATCH {
        misuse!("batch.players x batch.games is {games}, and at most {MAX_BATCH} games fit in a batch");
    }
    if games.div_ceil(batch.shards) > MAX_SHARD {
        misuse!(
            "at most {MAX_SHARD} games fit in a shard: raise batch.shards to {}",
            games.div_ceil(MAX_SHARD)
        );
    }
    if !model.compact.phases.is_sorted_by(|a, b| a < b) || model.compact.phases.len() > 15 {
        misuse!("model.compact.phases must be at most 15 rising move numbers");
    }
    for (key, filters) in [
        ("thesis.filters", model.thesis.filters),
        ("moves.filters", model.moves.filters),
        ("moves.head_filters", model.moves.head_filters),
    ] {
        if !filters.is_multiple_of(8) {
            misuse!("model.{key} must be a multiple of 8");
        }
    }
    if !(1..=8).contains(&model.outcome.cells.len()) {
        misuse!("model.outcome.cells needs from 1 to 8 numbers");
    }
    if evaluate.query_games.is_empty() {
        misuse!("evaluate.query_games needs at least one number");
    }
    if let (Some(since), Some(until)) = (select.since.0, select.until.0)
        && since > until.latest()
    {
        misuse!("select.since ({since}) is after select.until ({until})");
    }
    Ok(())
}
