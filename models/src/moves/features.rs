//! What the move networks are told: planes, facts about the players, and facts about each legal move.

use chessprint_config::MovesNetwork;
use chessprint_games::{PackedMove, Replay, Timing, Turn, planes::Plane, policy};
use shakmaty::{Bitboard, Chess, Color, Move, Position, Role, Square, attacks};

use crate::{
    crossing::{bucket, crossed},
    tactics::{attacked_by, gain, perils},
};

const CLOCK: [f32; 11] = [3.0, 6.0, 10.0, 15.0, 25.0, 40.0, 70.0, 120.0, 200.0, 400.0, 900.0];
const SPENT: [f32; 6] = [0.5, 1.2, 2.5, 5.0, 10.0, 25.0];
const ALLOWANCE: [f32; 5] = [30.0, 180.0, 480.0, 1500.0, 5000.0];
const LEAD: [f32; 6] = [-300.0, -150.0, -50.0, 50.0, 150.0, 300.0];
const GAIN: [f32; 6] = [-3.5, -1.5, -0.5, 0.5, 1.5, 3.5];
const STAKE: [f32; 3] = [0.5, 1.5, 3.5];
const PHASE: [f32; 3] = [12.5, 20.5, 28.5];
/// Ratings are numbers about this one, so that a model can stretch to those that it has not seen.
const TYPICAL_RATING: f32 = 2000.0;
/// The numbers that [`ratings`] gives.
pub const RATINGS: usize = 4;

/// How many planes a network reads.
pub fn plane_count(network: MovesNetwork) -> usize {
    match network {
        MovesNetwork::Lc0 => 13 * Turn::HISTORY + 8,
        MovesNetwork::Thesis => 13 + 8,
        MovesNetwork::Compact => 13 + 8 + 11,
    }
}

fn marked(squares: Bitboard) -> Plane {
    Plane { squares: squares.0, value: 1.0 }
}

fn filled(value: impl Into<f32>) -> Plane {
    Plane { squares: u64::MAX, value: value.into() }
}

/// lc0's planes, of the last of `plies` and for its own networks of those before. `compact` has a few more.
pub fn planes(
    network: MovesNetwork,
    plies: &[Turn],
    turn: &Turn,
    position: &Chess,
    legal: &[Move],
) -> Vec<Plane> {
    let mut planes = Vec::with_capacity(plane_count(network));
    // Before a game's start there is nothing. Before a position that was set up, lc0 repeats it.
    let is_start = |turn: &Turn| {
        turn.ply() == 0
            && turn.position() == Replay::default().turn(PackedMove::NONE, Timing::ABSENT).position()
    };
    let before = plies.first().filter(|first| !is_start(first));
    let history = plies.iter().rev().map(Some).chain(std::iter::repeat(before));
    for earlier in history.take(if network == MovesNetwork::Lc0 { Turn::HISTORY } else { 1 }) {
        let Some(earlier) = earlier else {
            planes.extend([filled(0_u8); 13]);
            continue;
        };
        let is_turned = earlier.side() != turn.side();
        for colour in [Color::White, Color::Black] {
            let pieces = Role::ALL.map(|role| earlier.pieces(colour ^ is_turned, role));
            planes.extend(
                pieces.map(|squares| marked(if is_turned { squares.flip_vertical() } else { squares })),
            );
        }
        planes.push(filled(earlier.repeated_before));
    }
    let halfmoves = f32::from(turn.halfmove_clock) / if network == MovesNetwork::Lc0 { 1.0 } else { 20.0 };
    planes.extend((0..4).map(|right| filled(turn.castling >> right & 1)));
    planes.extend([filled(turn.black), filled(halfmoves), filled(0_u8), filled(1_u8)]);
    if network == MovesNetwork::Compact {
        let board = position.board();
        for last in [turn.previous, turn.own_previous] {
            let ends = [last.from(), last.to()].map(|end| (last != PackedMove::NONE).then_some(end));
            planes.extend(ends.map(|end| marked(end.into_iter().collect())));
        }
        for side in Color::ALL {
            planes.extend(
                [attacked_by(board, side), perils(board, side).map(|(square, _)| square).collect()]
                    .map(marked),
            );
        }
        let pawns = turn.pieces(Color::Black, Role::Pawn).into_iter();
        planes.push(marked(pawns.flat_map(|pawn| attacks::pawn_attacks(Color::Black, pawn)).collect()));
        planes.extend([policy::origin, Move::to].map(|end| marked(legal.iter().copied().map(end).collect())));
    }
    planes
}

/// For the mover and then the opponent, whether the rating is known, and the rating.
pub fn ratings(ratings: [u16; 2]) -> [f32; RATINGS] {
    let [own, theirs] = ratings.map(|rating| {
        if rating == 0 { [0.0; 2] } else { [1.0, (f32::from(rating.min(3500)) - TYPICAL_RATING) / 500.0] }
    });
    [own[0], own[1], theirs[0], theirs[1]]
}

/// What is known of the occasion of a move.
#[derive(Clone, Copy)]
struct Occasion {
    timing: Timing,
    /// By the mover on their last move.
    last_spent: f32,
    rating_lead: f32,
    number: u16,
}

crossed! { OCCASION, OCCASION_ENTRIES, fn occasion_entries(it: Occasion) {
    [bucket(it.timing.before, &CLOCK); 13],
    [bucket(it.timing.opponent, &CLOCK); 13],
    [bucket(it.timing.opponent_spent, &SPENT); 8],
    [bucket(it.last_spent, &SPENT); 8],
    [bucket(it.timing.allowance, &ALLOWANCE); 7],
    [bucket(it.rating_lead, &LEAD); 8],
    [it.number.min(8) + it.number.saturating_sub(8) / 4; 20],
}}

/// The clocks, the gap in rating and the move's number, as table entries.
pub fn occasion(plies: &[Turn], turn: &Turn, ratings: [u16; 2], reads_clocks: bool) -> [u32; OCCASION] {
    let timing = |turn: &Turn| if reads_clocks { turn.timing } else { Timing::ABSENT };
    occasion_entries(Occasion {
        timing: timing(turn),
        last_spent: plies.iter().rev().nth(1).map_or(f32::NAN, |last| timing(last).opponent_spent),
        rating_lead: if ratings.contains(&0) {
            f32::NAN
        } else {
            f32::from(ratings[0]) - f32::from(ratings[1])
        },
        number: turn.number,
    })
}

/// What a player sees of a move at a glance. Stakes are in four steps, and gains in seven.
#[derive(Clone, Copy)]
struct Glance {
    role: usize,
    from: Square,
    to: Square,
    taken: usize,
    /// 0 for an ordinary move, 1 for castling, and from 2 for the role promoted to.
    special: usize,
    gain: usize,
    /// 1 for check and 2 for mate.
    check: usize,
    /// What the moved piece stood to lose; the most that any own piece did; and the most that another does now.
    fled: usize,
    own_stake: [usize; 2],
    /// The most that an opposing piece stood to lose, and does now.
    their_stake: [usize; 2],
    recaptures: bool,
    /// 1 if the same piece moved last, and 2 if it also goes back.
    again: usize,
    to_their_king: usize,
    phase: usize,
}

crossed! { GLANCE, GLANCE_ENTRIES, fn glance_entries(it: Glance) {
    [it.role; 6, it.to; 64],
    [it.role; 6, it.from; 64],
    [it.role; 6, it.taken; 6, it.gain; 7],
    [it.role; 6, it.check; 3, it.gain; 7],
    [it.fled; 4, it.own_stake[0]; 4, it.gain; 7],
    [it.own_stake[0]; 4, it.own_stake[1]; 4, it.gain; 7, it.check; 3],
    [it.their_stake[0]; 4, it.their_stake[1]; 4, it.gain; 7],
    [it.role; 6, it.recaptures; 2, it.again; 3, it.fled > 0; 2],
    [it.role; 6, it.to_their_king; 8, it.phase; 4],
    [it.special; 6, it.phase; 4],
}}

/// The table entries of each legal move.
pub fn glances(turn: &Turn, position: &Chess, legal: &[Move]) -> Vec<u32> {
    let (board, stake) = (position.board(), |peril: Option<i32>| bucket(peril.unwrap_or(0) as f32, &STAKE));
    let own: Vec<_> = perils(board, Color::White).collect();
    let [own_stake, their_stake] =
        [Color::White, Color::Black].map(|side| stake(perils(board, side).map(|(_, peril)| peril).max()));
    let glance = |&played: &Move| {
        let (from, to, mut after) = (policy::origin(played), played.to(), position.clone());
        after.play_unchecked(played);
        let left = |side| stake(perils(after.board(), side).filter(|at| at.0 != to).map(|at| at.1).max());
        let is_again = turn.own_previous != PackedMove::NONE && turn.own_previous.to() == from;
        glance_entries(Glance {
            role: played.role() as usize - 1,
            from,
            to,
            taken: played.capture().map_or(0, |role| role as usize),
            special: played.promotion().map_or(played.is_castle().into(), |role| role as usize),
            gain: bucket(gain(played, after.board()) as f32, &GAIN),
            check: if after.is_check() { 1 + usize::from(after.is_checkmate()) } else { 0 },
            fled: stake(own.iter().find(|at| at.0 == from).map(|at| at.1)),
            own_stake: [own_stake, left(Color::White)],
            their_stake: [their_stake, left(Color::Black)],
            recaptures: turn.previous.to() == to && played.is_capture(),
            again: usize::from(is_again) + usize::from(is_again && turn.own_previous.from() == to),
            to_their_king: board.king_of(Color::Black).map_or(0, |king| king.distance(to) as usize),
            phase: bucket(board.occupied().count() as f32, &PHASE),
        })
    };
    legal.iter().flat_map(glance).collect()
}
