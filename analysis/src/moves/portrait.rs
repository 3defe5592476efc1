//! What a person's games show a coach or an opponent: their openings, their clock, and where they go their own way.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use chessprint_dataset::{Dataset, StoredGame};
use chessprint_games::{ClockDetail, Header, PackedMove, Replay, Side, Span, TimeControl, Turn, Windows};
use chessprint_models::moves::{MoveInput, MoveModel};

use super::mimicked::{MimickedPlayer, seats_by_time};
use crate::{
    notation::play_and_name,
    opening_lines::LINE_PLIES,
    report::{
        Point,
        portrait::{ClockUse, Departure, Line, Openings, Portrait, Record, TimeHabits},
    },
};

/// People change their openings, so only their latest so many games count.
const MAX_GAMES: usize = 1000;
/// A line or a habit is in at least so many games.
const FEWEST_GAMES: usize = 3;
/// A main line is followed while it has one of so many of the colour's games, and for at most so many plies.
const MAIN_LINE_RARITY: usize = 14;
const MAIN_LINE_PLIES: usize = 14;
const MAIN_LINES: usize = 3;
const FIRST_MOVES: usize = 5;
const DEPARTURES: usize = 6;
/// A departure is a move that they make in most of their games there, and at least so many times as often as others.
const DEPARTURE_RATIO: f32 = 2.0;
/// The charts of the clock cover so many moves, with so many to a point.
const CHARTED_MOVES: u16 = 50;
const MOVES_PER_POINT: u16 = 2;
const QUICK_SECONDS: f32 = 1.0;
/// Time trouble is having less than this share of the starting time.
const TROUBLE_SHARE: f32 = 0.1;

struct OwnGame {
    stored: StoredGame,
    side: Side,
    header: Header,
}

impl OwnGame {
    fn moves(&self) -> &[PackedMove] {
        self.stored.as_game().moves
    }
}

/// `dataset` has only their accounts. `base` stands for other players of their rating.
pub fn portrait(player: &MimickedPlayer, dataset: &Dataset, base: &MoveModel) -> Result<Portrait> {
    let seats = seats_by_time(dataset)?;
    let mut games = Vec::new();
    for seat in &seats[seats.len().saturating_sub(MAX_GAMES)..] {
        games.push(OwnGame {
            stored: dataset.game_at(seat.game)?,
            side: seat.side,
            header: dataset.header(seat.game)?,
        });
    }
    let games: Vec<_> = games.iter().collect();
    Ok(Portrait {
        names: player.names().cloned().collect(),
        rating: player.rating,
        all_games: seats.len(),
        record: record(&games),
        openings: [openings(&games, Side::White)?, openings(&games, Side::Black)?],
        clock: clock_use(&games)?,
        departures: departures(&games, base)?,
    })
}

fn record(games: &[&OwnGame]) -> Record {
    let count = |class| games.iter().filter(|game| game.header.class_for(game.side) == Some(class)).count();
    Record { games: games.len(), wins: count(0), draws: count(1), losses: count(2) }
}

/// The games that are long enough, in groups with the same first so many plies. The largest comes first.
fn by_line<'a>(games: &[&'a OwnGame], plies: usize) -> Vec<Vec<&'a OwnGame>> {
    let mut groups = BTreeMap::<&[u16], Vec<_>>::new();
    for &game in games {
        if let Some(line) = game.moves().get(..plies) {
            groups.entry(bytemuck::cast_slice(line)).or_default().push(game);
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.len()));
    groups
}

/// The first so many plies of the first of `games`.
fn line(games: &[&OwnGame], plies: usize) -> Result<Line> {
    let moves = &games[0].moves()[..plies];
    let mut replay = Replay::default();
    let sans = play_and_name(&mut replay, moves)?;
    Ok(Line {
        sans,
        position: replay.position().clone(),
        last_move: moves.last().copied(),
        record: record(games),
    })
}

fn openings(games: &[&OwnGame], side: Side) -> Result<Openings> {
    let games: Vec<_> = games.iter().copied().filter(|game| game.side == side).collect();
    let first_plies = side as usize + 1;
    let first_moves = by_line(&games, first_plies).into_iter().take(FIRST_MOVES);

    let fewest = FEWEST_GAMES.max(games.len() / MAIN_LINE_RARITY);
    let mut main_lines = Vec::new();
    let mut open = vec![(games.clone(), 0)];
    while let Some((group, plies)) = open.pop() {
        let mut branches = by_line(&group, plies + 1);
        branches.retain(|branch| branch.len() >= fewest && plies < MAIN_LINE_PLIES);
        if branches.is_empty() && plies > first_plies {
            main_lines.push(line(&group, plies)?);
        }
        open.extend(branches.into_iter().map(|branch| (branch, plies + 1)));
    }
    main_lines.sort_by_key(|line| Reverse(line.record.games));
    main_lines.truncate(MAIN_LINES);
    Ok(Openings {
        side,
        record: record(&games),
        first_moves: first_moves.map(|group| line(&group, first_plies)).collect::<Result<_>>()?,
        main_lines,
    })
}

/// At their commonest time control. `None` if too few games have clocks.
fn clock_use(games: &[&OwnGame]) -> Result<Option<ClockUse>> {
    let mut by_control = BTreeMap::<_, Vec<&OwnGame>>::new();
    for &own in games {
        let game = own.stored.as_game();
        if let Some(TimeControl::Timed { base, increment }) = game.time_control
            && !game.clocks.is_empty()
        {
            by_control.entry((base, increment)).or_default().push(own);
        }
    }
    let commonest = by_control.into_iter().max_by_key(|(_, games)| games.len());
    let Some(((base, increment), games)) = commonest.filter(|(_, games)| games.len() >= FEWEST_GAMES) else {
        return Ok(None);
    };
    let mut own = Windows::default();
    let mut opponents = Windows::default();
    let whole_game = Span { clocks: ClockDetail::Fine, ..Span::default() };
    for game in &games {
        own.push(&game.stored.as_game(), game.side, whole_game)?;
        opponents.push(&game.stored.as_game(), Side::BOTH[1 - game.side as usize], whole_game)?;
    }
    let [own, opponents] = [own, opponents].map(|moves| time_habits(&moves, base as f32));
    Ok(Some(ClockUse { base, increment, games: games.len(), own, opponents }))
}

fn time_habits(games: &Windows, base: f32) -> TimeHabits {
    let timed: Vec<_> = games.turns().iter().filter(|turn| !turn.timing.spent.is_nan()).collect();
    let mut habits = TimeHabits {
        quick_share: timed.iter().filter(|turn| turn.timing.spent <= QUICK_SECONDS).count() as f64
            / timed.len().max(1) as f64,
        mean_seconds: mean(&timed, |turn| turn.timing.spent),
        ..TimeHabits::default()
    };
    let in_trouble =
        games.iter().filter(|turns| turns.iter().any(|turn| turn.timing.after < TROUBLE_SHARE * base));
    habits.trouble_share = in_trouble.count() as f64 / games.lengths().len() as f64;
    for first in (0..CHARTED_MOVES).step_by(MOVES_PER_POINT.into()) {
        let numbers = first..first + MOVES_PER_POINT;
        let turns: Vec<_> = timed.iter().copied().filter(|turn| numbers.contains(&turn.number)).collect();
        if turns.len() >= FEWEST_GAMES * usize::from(MOVES_PER_POINT) {
            let x = f64::from(numbers.end);
            habits.seconds_by_move.push(Point { x, y: mean(&turns, |turn| turn.timing.spent) });
            habits.clock_by_move.push(Point { x, y: mean(&turns, |turn| turn.timing.after) });
        }
    }
    habits
}

fn mean(turns: &[&Turn], value: impl Fn(&Turn) -> f32) -> f64 {
    turns.iter().map(|turn| f64::from(value(turn))).sum::<f64>() / turns.len().max(1) as f64
}

/// One of their moves in one game.
#[derive(Clone, Copy)]
struct Visit<'a> {
    game: &'a OwnGame,
    ply: usize,
    /// The plies up to that one.
    history: &'a [Turn],
}

impl Visit<'_> {
    fn played(&self) -> PackedMove {
        self.game.moves()[self.ply]
    }
}

/// The positions in which their usual move is the most surprising, counting every game in which they made it.
fn departures(games: &[&OwnGame], base: &MoveModel) -> Result<Vec<Departure>> {
    let mut openings = Windows::default();
    for game in games {
        let plies = 0..game.moves().len().min(LINE_PLIES);
        openings.push_plies(&game.stored.as_game(), game.header, plies, ClockDetail::Fine)?;
    }
    let mut by_position = BTreeMap::<u64, Vec<Visit<'_>>>::new();
    for (&game, turns) in games.iter().zip(openings.iter()) {
        for ply in (game.side as usize..turns.len()).step_by(2) {
            by_position.entry(turns[ply].position()).or_default().push(Visit {
                game,
                ply,
                history: Turn::history(turns, ply),
            });
        }
    }

    let mut weighted = Vec::new();
    for visits in by_position.values().filter(|visits| visits.len() >= FEWEST_GAMES) {
        let times_played =
            |visit: &&Visit<'_>| visits.iter().filter(|other| other.played() == visit.played()).count();
        let Some(&latest) = visits.iter().max_by_key(times_played) else { continue };
        let usual: Vec<_> =
            visits.iter().filter(|visit| visit.played() == latest.played()).map(|visit| visit.game).collect();
        let share = usual.len() as f32 / visits.len() as f32;
        if usual.len() < FEWEST_GAMES || share <= 0.5 {
            continue;
        }
        let departure = departure(latest, record(&usual), visits.len(), base)?;
        let ratio = share / departure.others_share.max(f32::MIN_POSITIVE);
        if ratio >= DEPARTURE_RATIO {
            weighted.push((usual.len() as f32 * ratio.ln(), departure));
        }
    }
    weighted.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(weighted.into_iter().take(DEPARTURES).map(|(_, departure)| departure).collect())
}

fn departure(visit: Visit<'_>, record: Record, visits: usize, base: &MoveModel) -> Result<Departure> {
    let Visit { game, ply, history } = visit;
    let input = MoveInput { plies: history, ratings: game.header.ratings_for(game.side), vector: None };
    let expected = base.predict(&[input])?.swap_remove(0).moves;
    let before = line(&[game], ply)?;
    let (favourite, favourite_share) =
        expected.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((visit.played(), 1.0));
    Ok(Departure {
        side: game.side,
        visits,
        others_share: expected
            .iter()
            .find(|(played, _)| *played == visit.played())
            .map_or(0.0, |&(_, share)| share),
        favourite: (favourite != visit.played()).then(|| favourite.san(&before.position)).flatten(),
        favourite_share,
        line: Line { record, ..line(&[game], ply + 1)? },
    })
}
