//! What is counted in a game for each kind of [habit](super::habit).

use chessprint_config as config;
use chessprint_games::{ClockDetail, Hidden, Turn};
use shakmaty::{Color, Role, Square};

use super::{
    discriminant::{Feature, NoiseModel},
    view::{VIEWS, view_index},
};
use crate::style::{
    compact::features::{self, DROPPED_ROW, FIRST_CLOCK_ROW, TABLE_ROWS},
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

    /// How many values [`Evidence::case`] can have.
    pub fn case_count(self) -> usize {
        match self {
            Self::Clock => VIEWS,
            Self::Moves => 1,
            Self::Structure => Color::ALL.len() * BOARD_WEIGHTS.len(),
        }
    }

    /// The most numbers that it may have in an embedding.
    pub fn max_width(self, config: &config::Habits) -> usize {
        match self {
            Self::Clock => config.clock,
            Self::Moves => config.moves,
            Self::Structure => config.structure,
        }
    }

    /// As was best on a validation split. The use of the clock also changes with a player's device and connection.
    pub fn noise_model(self) -> NoiseModel {
        match self {
            Self::Clock => NoiseModel { drift_share: 0.2, variance_power: 0.5 },
            Self::Moves | Self::Structure => NoiseModel::default(),
        }
    }
}

/// What one game shows of one kind of habit.
#[derive(Debug, PartialEq)]
pub struct Evidence {
    /// A game is compared with the mean of those of its own case, so that what it merely lacks is not taken for a
    /// habit. For the clock that is its view, and for the structure its colour and how many of the boards it reached.
    pub case: usize,
    /// By rising index.
    pub features: Vec<Feature>,
}

/// For each [`HabitKind`]. The clock needs `clocks`, and the others need the first board after the opening.
pub fn of_game(turns: &[Turn], clocks: ClockDetail) -> [Option<Evidence>; HABITS] {
    let mut counts = [0_u32; TABLE_ROWS];
    for (turn, rows) in turns.iter().zip(features::of_game(turns, clocks != ClockDetail::Absent)) {
        for row in rows {
            let is_counted = row as usize >= FIRST_CLOCK_ROW || turn.number >= Opening::MOVES;
            if is_counted && row != DROPPED_ROW {
                counts[row as usize] += 1;
            }
        }
    }
    let (move_counts, clock_counts) = counts.split_at(FIRST_CLOCK_ROW);

    let opening = Opening::after_skipping(turns.first().map_or(0, |turn| turn.number.into()));
    let clock = Evidence { case: view_index(opening, clocks), features: root_shares(clock_counts) };
    let has_clock = clocks != ClockDetail::Absent && !clock.features.is_empty();
    let structure = structure(turns);
    let moves = structure.is_some().then(|| Evidence { case: 0, features: root_shares(move_counts) });
    [has_clock.then_some(clock), moves, structure]
}

/// The square root of each count's share, which steadies the variance and gives every game unit length.
fn root_shares(counts: &[u32]) -> Vec<Feature> {
    let total: u32 = counts.iter().sum();
    let mut features = Vec::new();
    for (index, &count) in counts.iter().enumerate() {
        if count > 0 {
            features.push(Feature { index, value: (count as f32 / total as f32).sqrt() });
        }
    }
    features
}

fn structure(turns: &[Turn]) -> Option<Evidence> {
    let board_at =
        |number| turns.iter().find(|turn| turn.number == number && !turn.hidden.intersects(Hidden::BOARD));
    let side = board_at(Opening::MOVES)?.side() as usize;
    let mut weights = [0.0; PIECE_SQUARES];
    let mut boards = 0;
    for (number, weight) in BOARD_WEIGHTS {
        let Some(turn) = board_at(number) else { break };
        boards += 1;
        let pieces =
            Color::ALL.into_iter().flat_map(|colour| Role::ALL.map(|role| turn.pieces(colour, role)));
        for (plane, squares) in weights.chunks_exact_mut(Square::ALL.len()).zip(pieces) {
            for square in squares {
                plane[usize::from(square)] += weight;
            }
        }
    }
    let features = (side * PIECE_SQUARES..).zip(weights).map(|(index, value)| Feature { index, value });
    Some(Evidence {
        case: side * BOARD_WEIGHTS.len() + boards - 1,
        features: features.filter(|feature| feature.value > 0.0).collect(),
    })
}

#[cfg(test)]
mod tests {
    use chessprint_games::Timing;

    use super::*;
    use crate::testing::windows;

    /// Black's moves in a game of 58 plies.
    fn long_game() -> Vec<Turn> {
        windows(14).last().into()
    }

    fn evidence(turns: &[Turn]) -> [Option<Evidence>; HABITS] {
        of_game(turns, ClockDetail::of(turns))
    }

    #[test]
    fn features_rise_within_their_range_and_histograms_have_unit_length() {
        let all = evidence(&long_game()).map(Option::unwrap);
        for (kind, Evidence { case, features }) in HabitKind::ALL.into_iter().zip(&all) {
            assert!(*case < kind.case_count());
            assert!(features.is_sorted_by(|a, b| a.index < b.index));
            assert!(features.last().unwrap().index < kind.feature_count());
        }
        let [clock, moves, structure] = all;
        for histogram in [clock, moves] {
            let squares: f32 = histogram.features.iter().map(|feature| feature.value.powi(2)).sum();
            assert!((squares - 1.0).abs() < 1e-5);
        }
        assert!(structure.features[0].index >= PIECE_SQUARES, "the player is Black");
    }

    #[test]
    fn only_the_clock_reads_the_opening_or_the_times() {
        let game = long_game();
        let [clock, board @ ..] = evidence(&game);
        let untimed: Vec<_> = game.iter().map(|&turn| Turn { timing: Timing::ABSENT, ..turn }).collect();
        for changed in [&game[15..], &untimed] {
            let [changed_clock, changed_board @ ..] = evidence(changed);
            assert_ne!(changed_clock, clock);
            assert_eq!(changed_board, board);
        }
        assert_eq!(evidence(&untimed)[HabitKind::Clock as usize], None);
    }

    #[test]
    fn without_the_first_board_after_the_opening_there_is_only_the_clock() {
        let game = long_game();
        let hidden: Vec<_> = game.iter().map(|&turn| Turn { hidden: Hidden::BOARD, ..turn }).collect();
        for turns in [&game[..15], &game[16..], &hidden] {
            assert_eq!(evidence(turns).map(|evidence| evidence.is_some()), [true, false, false]);
        }
    }

    #[test]
    fn games_that_reach_different_boards_are_different_cases() {
        let game = long_game();
        let case = |moves: usize| structure(&game[..moves]).unwrap().case;
        assert_eq!([16, 17, 18, 21, 25].map(case), [4, 4, 5, 6, 7]);
    }
}
