//! Calibrating a checkpoint as training calibrates the final model: on the same games, at the same plies.

use anyhow::Result;
use chessprint_config::Train;
use chessprint_dataset::{Dataset, Split};
use chessprint_games::{ClockDetail, Header, Span, Turn, Windows};
use chessprint_models::outcome::{OutcomeInput, OutcomeModel, targets};
use chessprint_telemetry::{Progress, Unit};

/// The most validation games that are fitted on, as in the coordinator's outcome sampler.
const MAX_GAMES: usize = 16_384;
/// One ply in this many is forecast, as in the trainer's outcome task.
const CUT_STRIDE: usize = 5;
/// The positions that the ingest service sends of a whole game.
const MAX_POSITIONS: usize = 2 * Span::MAX_LENGTH as usize + 1;
/// Games that are forecast at once.
const BATCH_GAMES: usize = 1024;

/// `dataset` and `train` are the run's own. Only a network that reads whole games is calibrated.
pub fn calibrate(model: &mut OutcomeModel, dataset: &Dataset, train: &Train) -> Result<()> {
    if model.fixed_plies().is_some() {
        return Ok(());
    }
    let mut games = Split::of(dataset, train)?.validation;
    games.truncate(MAX_GAMES);

    let progress = Progress::new("fit", Unit::Items("games"), 0, games.len() as u64);
    let mut logits_and_targets = Vec::new();
    for batch in games.chunks(BATCH_GAMES) {
        let mut windows = Windows::default();
        for &game in batch {
            let stored = dataset.game_at(game)?;
            windows.push_plies(
                &stored.as_game(),
                dataset.header(game)?,
                0..MAX_POSITIONS,
                ClockDetail::Fine,
            )?;
        }
        let inputs: Vec<_> = windows
            .iter()
            .zip(windows.headers())
            .map(|(plies, &header)| input(model, plies, header))
            .collect();
        logits_and_targets.extend(model.logits(&inputs)?.into_iter().zip(targets(&inputs)));
        progress.advance(batch.len() as u64)?;
    }
    model.calibrate(&logits_and_targets);
    Ok(())
}

fn input<'a>(model: &OutcomeModel, plies: &'a [Turn], header: Header) -> OutcomeInput<'a> {
    let first_cut = plies.len().saturating_sub(1).min(header.game as usize % CUT_STRIDE);
    OutcomeInput {
        plies,
        cuts: (first_cut..plies.len()).step_by(CUT_STRIDE).collect(),
        header,
        context: model.vocabulary.context_in_training(&header),
        noise: None,
    }
}
