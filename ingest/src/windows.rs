//! From a shard's picks to its windows.

use anyhow::Result;
use chessprint_dataset::Dataset;
use chessprint_games::{ClockDetail, Span, Windows};
use chessprint_proto::{
    MAX_PICKS,
    v1::{Clocks, Cut, Pick, Shard},
};
use tonic::Status;

/// One for each pick.
pub fn windows(dataset: &Dataset, shard: &Shard) -> Result<Windows, Status> {
    if shard.picks.len() > MAX_PICKS {
        return Err(Status::invalid_argument(format!("a shard holds at most {MAX_PICKS} games")));
    }
    let mut windows = Windows::default();
    for pick @ Pick { player, ordinal, game, .. } in &shard.picks {
        if shard.cut() == Cut::Plies {
            if *game >= dataset.games() {
                return Err(Status::out_of_range(format!("the dataset has no game {game}")));
            }
        } else if dataset.counts().get(*player as usize).is_none_or(|games| ordinal >= games) {
            return Err(Status::out_of_range(format!(
                "the dataset has no game {ordinal} of player {player}"
            )));
        }
        push(&mut windows, dataset, shard, pick).map_err(|error| Status::data_loss(format!("{error:#}")))?;
    }
    Ok(windows)
}

fn push(windows: &mut Windows, dataset: &Dataset, shard: &Shard, pick: &Pick) -> Result<()> {
    let clocks = match shard.clocks() {
        Clocks::AsRecorded => ClockDetail::Fine,
        Clocks::WholeSeconds => ClockDetail::WholeSeconds,
        Clocks::Hidden => ClockDetail::Absent,
    };
    let longest = 2 * Span::MAX_LENGTH;
    let most = if shard.window == 0 { longest } else { shard.window.min(longest) } as usize;
    let (row, plies) = match shard.cut() {
        Cut::OwnMoves => {
            let (game, side) = dataset.game(pick.player as usize, pick.ordinal)?;
            let span = Span { length: shard.window, place: pick.place, clocks, ..Span::default() };
            return Ok(windows.push(&game, side, span)?);
        }
        Cut::UpToMove => {
            let seat = dataset.seat(pick.player as usize, pick.ordinal)?;
            let moves = dataset.game_at(seat.game)?.moves_by(seat.side);
            let chosen = moves.checked_sub(1).map(|last| ((pick.place * moves as f32) as usize).min(last));
            let end = chosen.map_or(0, |chosen| 2 * chosen + seat.side as usize + 1);
            (seat.game, end.saturating_sub(most)..end)
        }
        Cut::Plies => (pick.game, 0..most + 1),
    };
    Ok(windows.push_plies(&dataset.game_at(row)?, dataset.header(row)?, plies, clocks)?)
}
