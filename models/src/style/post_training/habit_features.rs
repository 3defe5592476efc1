//! What is counted in a game for each kind of [habit](super::habit).

use chessprint_games::{ClockDetail, Hidden, Turn};
use shakmaty::{Color, Role, Square};

use super::discriminant::{Feature, NoiseModel};
use crate::style::{
    compact::features::{DROPPED_ROW, FIRST_CLOCK_ROW, TABLE_ROWS, table_rows},
    opening::Opening,
};

pub const HABITS: usize = HabitKind::ALL.len();

/// The moves before which the board is looked at, and how much each look counts.
const BOARD_WEIGHTS: [(u16, f32); 4] = [(Opening::MOVES, 1.0), (17, 0.4), (20, 0.3), (24, 0.2)];
/// Each colour's each role on each square.
const PIECE_SQUARES: usize = Color::ALL.len() * Role::ALL.len() * Square::ALL.len();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HabitKind {
    /// How long the player takes over which moves: a histogram of the feature crosses that read a clock.
    Clock,
    /// Which kinds of move they make after the opening: a histogram of the other crosses.
    Moves,
    /// Where the pieces stand early in their middlegames, as White and as Black.
    Structure,
}

impl HabitKind {
    pub const ALL: [Self; 3] = [Self::Clock, Self::Moves, Self::Structure];

    /// As in the settings and in a model file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clock => "clock",
            Self::Moves => "moves",
            Self::Structure => "structure",
        }
    }

    /// The length of its sparse vectors.
    pub fn feature_count(self) -> usize {
        match self {
            Self::Clock => TABLE_ROWS - FIRST_CLOCK_ROW,
            Self::Moves => FIRST_CLOCK_ROW,
            Self::Structure => Color::ALL.len() * PIECE_SQUARES,
        }
    }

    /// As was best on a validation split. The use of the clock also changes with a player's device and connection.
    pub fn noise_model(self) -> NoiseModel {
        match self {
            Self::Clock => NoiseModel { drift_share: 0.2, variance_power: 0.5 },
            Self::Moves | Self::Structure => NoiseModel::default(),
        }
    }

    /// Whether a game with such clocks says anything of it.
    pub fn shows_with(self, clocks: ClockDetail) -> bool {
        self != Self::Clock || clocks != ClockDetail::Absent
    }
}

/// One game's sparse vector for each [`HabitKind`], by rising index.
pub fn of_game(turns: &[Turn]) -> [Vec<Feature>; HABITS] {
    let mut counts = [0_u16; TABLE_ROWS];
    let mut last_spent = f32::NAN;
    for turn in turns {
        for row in table_rows(turn, turn.timing, last_spent) {
            let is_counted = row as usize >= FIRST_CLOCK_ROW || turn.number >= Opening::MOVES;
            if is_counted && row != DROPPED_ROW {
                counts[row as usize] += 1;
            }
        }
        last_spent = turn.timing.spent;
    }
    let (moves, clock) = counts.split_at(FIRST_CLOCK_ROW);
    [root_shares(clock), root_shares(moves), structure(turns)]
}

/// The square root of each count's share, which steadies the variance and gives every game unit length.
fn root_shares(counts: &[u16]) -> Vec<Feature> {
    let total: u32 = counts.iter().map(|&count| u32::from(count)).sum();
    let mut features = Vec::new();
    for (index, &count) in counts.iter().enumerate() {
        if count > 0 {
            features.push(Feature { index, value: (f32::from(count) / total as f32).sqrt() });
        }
    }
    features
}

fn structure(turns: &[Turn]) -> Vec<Feature> {
    let mut weights = [0.0; PIECE_SQUARES];
    let mut first_index = 0;
    for (number, weight) in BOARD_WEIGHTS {
        let shown = turns.iter().find(|turn| turn.number == number && !turn.hidden.intersects(Hidden::BOARD));
        let Some(turn) = shown else { continue };
        first_index = turn.side() as usize * PIECE_SQUARES;
        let pieces =
            Color::ALL.into_iter().flat_map(|colour| Role::ALL.map(|role| turn.pieces(colour, role)));
        for (board, squares) in weights.chunks_exact_mut(Square::ALL.len()).zip(pieces) {
            for square in squares {
                board[usize::from(square)] += weight;
            }
        }
    }
    let features = (first_index..).zip(weights).map(|(index, value)| Feature { index, value });
    features.filter(|feature| feature.value > 0.0).collect()
}

#[cfg(test)]
mod tests {
    use chessprint_games::Timing;

    use super::*;
    use crate::testing::windows;

    /// Black's moves in a game of 66 plies.
    fn long_game() -> Vec<Turn> {
        windows(16).last().into()
    }

    #[test]
    fn features_rise_within_their_range_and_histograms_have_unit_length() {
        let all = of_game(&long_game());
        for (kind, features) in HabitKind::ALL.into_iter().zip(&all) {
            assert!(features.is_sorted_by(|a, b| a.index < b.index));
            assert!(features.last().unwrap().index < kind.feature_count());
        }
        let [clock, moves, structure] = all;
        for histogram in [clock, moves] {
            let squares: f32 = histogram.iter().map(|feature| feature.value.powi(2)).sum();
            assert!((squares - 1.0).abs() < 1e-5);
        }
        assert!(structure[0].index >= PIECE_SQUARES, "the player is Black");
    }

    #[test]
    fn only_the_clock_reads_the_opening_or_the_times() {
        let game = long_game();
        let [clock, board @ ..] = of_game(&game);
        let untimed: Vec<_> = game.iter().map(|&turn| Turn { timing: Timing::ABSENT, ..turn }).collect();
        for changed in [&game[usize::from(Opening::MOVES)..], &untimed] {
            let [changed_clock, changed_board @ ..] = of_game(changed);
            assert_ne!(changed_clock, clock);
            assert_eq!(changed_board, board);
        }
    }

    #[test]
    fn a_hidden_board_has_no_structure() {
        let hidden: Vec<_> = long_game().iter().map(|&turn| Turn { hidden: Hidden::BOARD, ..turn }).collect();
        let [.., structure] = of_game(&hidden);
        assert_eq!(structure, []);
    }
}
