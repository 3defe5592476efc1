//! Encodes the games that a shard picks as windows: the runs of moves that a network reads.

use std::ops::Range;

use anyhow::{Context, Result};
use chessprint_dataset::Dataset;
use chessprint_games::{ClockDetail, Header, Side, Span, Windows};
use chessprint_proto::{
    MAX_PICKS,
    v1::{Clocks, Cut, Pick, Shard},
};
use tonic::Status;

/// One window for each of the shard's picks.
pub fn windows(dataset: &Dataset, shard: &Shard) -> Result<Windows, Status> {
    if shard.picks.len() > MAX_PICKS {
        return Err(Status::invalid_argument(format!("a shard holds at most {MAX_PICKS} games")));
    }
    let mut windows = Windows::default();
    for pick in &shard.picks {
        check_pick(dataset, shard.cut(), pick)?;
        push_window(&mut windows, dataset, shard, pick)
            .map_err(|error| Status::data_loss(format!("{error:#}")))?;
    }
    if shard.wants_rows && shard.cut() == Cut::OwnMoves {
        return with_rows(windows, dataset, shard).map_err(|error| Status::data_loss(format!("{error:#}")));
    }
    Ok(windows)
}

fn with_rows(windows: Windows, dataset: &Dataset, shard: &Shard) -> Result<Windows> {
    let mut headers = Vec::new();
    for pick in &shard.picks {
        headers
            .push(Header { game: dataset.seat(pick.player as usize, pick.ordinal)?.game, ..Header::UNKNOWN });
    }
    windows.with_headers(headers).context("a game has no window")
}

/// Refuses a pick of a game that the dataset does not have.
fn check_pick(dataset: &Dataset, cut: Cut, pick: &Pick) -> Result<(), Status> {
    let Pick { player, ordinal, game, .. } = *pick;
    match cut {
        Cut::Plies => {
            if game >= dataset.games() {
                return Err(Status::out_of_range(format!("the dataset has no game {game}")));
            }
        }
        Cut::OwnMoves | Cut::UpToMove => {
            if dataset.games_per_player().get(player as usize).is_none_or(|&games| ordinal >= games) {
                let message = format!("the dataset has no game {ordinal} of player {player}");
                return Err(Status::out_of_range(message));
            }
        }
    }
    Ok(())
}

fn push_window(windows: &mut Windows, dataset: &Dataset, shard: &Shard, pick: &Pick) -> Result<()> {
    let clocks = match shard.clocks() {
        Clocks::AsRecorded => ClockDetail::Fine,
        Clocks::WholeSeconds => ClockDetail::WholeSeconds,
        Clocks::Hidden => ClockDetail::Absent,
    };
    match shard.cut() {
        Cut::OwnMoves => {
            let (game, side) = dataset.game(pick.player as usize, pick.ordinal)?;
            let span = Span { length: shard.window, place: pick.place, clocks, ..Span::default() };
            windows.push(&game.as_game(), side, span)?;
        }
        Cut::UpToMove => {
            let seat = dataset.seat(pick.player as usize, pick.ordinal)?;
            let stored = dataset.game_at(seat.game)?;
            let game = stored.as_game();
            let plies = plies_up_to_move(game.moves_by(seat.side), seat.side, pick.place, max_plies(shard));
            windows.push_plies(&game, dataset.header(seat.game)?, plies, clocks)?;
            windows.label_last_with_time(&game, clocks);
        }
        Cut::Plies => {
            let game = dataset.game_at(pick.game)?;
            windows.push_plies(
                &game.as_game(),
                dataset.header(pick.game)?,
                0..max_plies(shard) + 1,
                clocks,
            )?;
        }
    }
    Ok(())
}

/// The shard's window in plies. A window of 0 asks for the longest that there can be.
fn max_plies(shard: &Shard) -> usize {
    let limit = 2 * Span::MAX_LENGTH;
    let plies = if shard.window == 0 { limit } else { shard.window.min(limit) };
    plies as usize
}

/// The plies that end with one of the `moves` moves of `side`: the one at `place`, from 0 to 1, through the game.
fn plies_up_to_move(moves: usize, side: Side, place: f32, max_plies: usize) -> Range<usize> {
    if moves == 0 {
        return 0..0;
    }
    let chosen_move = ((place * moves as f32) as usize).min(moves - 1);
    let end = 2 * chosen_move + side as usize + 1;
    end.saturating_sub(max_plies)..end
}
