//! How long a move takes: a distribution over bins of seconds.
//!
//! People think when they are unsure, so besides the position, the clocks and the player, the head is told what the
//! policy expects. No gradient flows back from it, so it cannot change a predicted move.

use anyhow::Result;
use chessprint_config::MoveConfig;
use chessprint_games::Turn;
use chessprint_nn::{
    Activation, Init, InputRows, LookupTerms, Parameter, Parameters, Value, layers::Linear, simd::softmax,
};
use shakmaty::{Color, Role};

use super::{
    features::{CONTEXT_TABLE_ROWS, MOVE_CROSSES, MOVE_TABLE_ROWS},
    inputs::{Inputs, player_width},
};

/// Between the bins. Lichess's clocks are in whole seconds, and each of the first few has a bin around it.
const EDGES: [f32; BINS + 1] = [
    0.0, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 9.5, 11.5, 14.5, 18.5, 23.5, 30.5, 40.5, 55.5, 75.5, 105.5,
    150.5, 220.5, 330.5, 500.5, 800.5, 1500.5,
];
pub const BINS: usize = 24;
/// What the names of the head's tensors start with.
pub const PREFIX: &str = "time.";
const HIDDEN_WIDTH: usize = 128;
/// The head sees the features of so many of the likeliest moves.
const LIKELIEST_MOVES: usize = 3;
const TIMES: usize = 14;
const COUNTS: usize = 6;
const DOUBTS: usize = 4;
/// Each time has a second number that says whether it is known.
const NUMBERS: usize = 2 * TIMES + COUNTS + DOUBTS;
/// The increments in `Timing::allowance`.
const ALLOWED_INCREMENTS: f32 = 40.0;
const PIECE_VALUES: [(Role, f32); 5] =
    [(Role::Pawn, 1.0), (Role::Knight, 3.0), (Role::Bishop, 3.0), (Role::Rook, 5.0), (Role::Queen, 9.0)];

/// The distribution of the seconds that one move takes.
#[derive(Clone, Debug)]
pub struct ThinkTime {
    probabilities: [f32; BINS],
    /// The mover's clock.
    limit: f32,
}

impl ThinkTime {
    pub(super) fn new(mut logits: [f32; BINS], limit: f32) -> Self {
        softmax(&mut logits);
        Self { probabilities: logits, limit }
    }

    /// The seconds within which the move is made with this probability. For a uniform random one, that is a sample.
    pub fn quantile(&self, mut probability: f32) -> f32 {
        for (bin, &share) in self.probabilities.iter().enumerate() {
            if probability < share {
                return (EDGES[bin] + (EDGES[bin + 1] - EDGES[bin]) * probability / share).min(self.limit);
            }
            probability -= share;
        }
        EDGES[BINS].min(self.limit)
    }
}

/// The bin of a time. `None` if it is NaN.
pub fn bin_of(seconds: f32) -> Option<u32> {
    (!seconds.is_nan()).then(|| EDGES[1..BINS].partition_point(|&edge| edge <= seconds) as u32)
}

pub struct ThinkTimeHead {
    numbers: Linear,
    board: Linear,
    player: Linear,
    context_table: Parameter,
    move_table: Parameter,
    hidden: [Linear; 2],
    logits: Linear,
    width: usize,
}

impl ThinkTimeHead {
    /// `channels` is the width of the squares that it is given.
    pub fn new(parameters: &mut Parameters, config: &MoveConfig, channels: usize) -> Result<Self> {
        let width = config.moves.context;
        Ok(Self {
            numbers: Linear::new(parameters, "time.numbers", NUMBERS, width, Activation::Identity)?,
            board: Linear::zeros(parameters, "time.board", channels, width)?,
            player: Linear::new(
                parameters,
                "time.player",
                player_width(config),
                width,
                Activation::Identity,
            )?,
            context_table: parameters.add(
                "time.context.weight",
                &[CONTEXT_TABLE_ROWS, width],
                Init::Constant(0.0),
            )?,
            move_table: parameters.add(
                "time.moves.weight",
                &[MOVE_TABLE_ROWS, width],
                Init::Constant(0.0),
            )?,
            hidden: [
                Linear::new(parameters, "time.hidden.0", width, HIDDEN_WIDTH, Activation::Relu)?,
                Linear::new(parameters, "time.hidden.1", HIDDEN_WIDTH, HIDDEN_WIDTH, Activation::Relu)?,
            ],
            logits: Linear::zeros(parameters, "time.logits", HIDDEN_WIDTH, BINS)?,
            width,
        })
    }

    /// False if it has never seen a clock.
    pub fn has_learnt(&self) -> Result<bool> {
        Ok(!self.logits.is_zero()?)
    }

    /// (positions, [`BINS`]). `policy` has the probability of each legal move.
    pub fn forward(&self, squares: &Value, policy: &[f32], inputs: &Inputs) -> Result<Value> {
        let tape = squares.tape();
        let mut numbers = Vec::new();
        let mut move_terms = Vec::new();
        for (board, moves) in inputs.moves_by_position.iter().enumerate() {
            let mut ranked: Vec<_> = moves.clone().collect();
            ranked.sort_by(|&a, &b| policy[b].total_cmp(&policy[a]));
            let mut probabilities = [0.0; LIKELIEST_MOVES];
            let mut features = [[(0, 0.0); MOVE_CROSSES]; LIKELIEST_MOVES];
            for (rank, &index) in ranked.iter().take(LIKELIEST_MOVES).enumerate() {
                let probability = policy[index];
                let rows = &inputs.move_rows[index * MOVE_CROSSES..];
                probabilities[rank] = probability;
                features[rank] = std::array::from_fn(|cross| (rows[cross], probability));
            }
            move_terms.extend(features.as_flattened());
            numbers.extend(inputs.time_numbers[board].0);
            numbers.extend(probabilities.map(|probability| 4.0 * probability - 1.0));
            let entropy: f32 = policy[moves].iter().map(|p| -p * p.max(f32::MIN_POSITIVE).ln()).sum();
            numbers.push(entropy - 1.5);
        }
        let backend = tape.backend();
        let moves = LookupTerms::weighted(move_terms, LIKELIEST_MOVES * MOVE_CROSSES, self.width);

        let mut x = tape.parameter(&self.move_table).lookup(&moves.stage(inputs.is_training, backend)?)?;
        x = x.add(&tape.parameter(&self.context_table).lookup(&inputs.context_features)?)?;
        x = self.numbers.project(&tape.input(&InputRows::new(numbers, NUMBERS, backend)?)?)?.plus(&x)?;
        x = self.board.project(&squares.detach().mean_pool(&inputs.squares_by_position)?)?.plus(&x)?;
        x = self.player.project(&tape.input(&inputs.player)?)?.plus(&x)?.relu()?;
        for layer in &self.hidden {
            x = layer.forward(&x)?;
        }
        self.logits.forward(&x)
    }
}

/// What is known of a move's circumstances before the policy has run, each scaled to about -1 to 1.
pub struct TimeNumbers([f32; NUMBERS - DOUBTS]);

impl TimeNumbers {
    /// `turn` is the last of `plies`. The time that it took is not looked at.
    pub fn new(plies: &[Turn], turn: &Turn) -> Self {
        let earlier = |plies_ago: usize| plies.iter().rev().nth(plies_ago).map(|ply| ply.timing);
        // Each ply knows what the one before it took.
        let spent =
            |plies_ago: usize| earlier(plies_ago - 1).map_or(f32::NAN, |timing| timing.opponent_spent);
        let timing = turn.timing;
        let increment = earlier(2).map_or(f32::NAN, |last| timing.before - last.before + spent(2));
        let base = timing.allowance - ALLOWED_INCREMENTS * increment;
        let mean_spent = |clock: f32| (base - clock) / f32::from(turn.number.max(1)) + increment;
        let times: [f32; TIMES] = [
            timing.before / 40.0,
            timing.opponent / 40.0,
            timing.allowance / 40.0,
            timing.before,
            increment,
            mean_spent(timing.before),
            mean_spent(timing.opponent),
            spent(1),
            spent(2),
            spent(3),
            spent(4),
            spent(5),
            spent(6),
            spent(7),
        ];
        let material = |colour| {
            PIECE_VALUES
                .iter()
                .map(|&(role, value)| value * turn.pieces(colour, role).count() as f32)
                .sum::<f32>()
        };
        let lead = material(Color::White) - material(Color::Black);
        let counts: [f32; COUNTS] = [
            f32::from(turn.number).ln_1p() - 3.0,
            f32::from(turn.legal_moves).ln_1p() - 3.0,
            f32::from(turn.lost > 0),
            turn.occupied().count() as f32 / 8.0 - 3.0,
            (lead / 6.0).tanh(),
            (lead / 6.0).tanh().abs(),
        ];

        let mut numbers = [0.0; NUMBERS - DOUBTS];
        for (pair, seconds) in numbers.chunks_exact_mut(2).zip(times) {
            if seconds.is_finite() {
                pair[0] = seconds.max(0.0).ln_1p() - 1.5;
            } else {
                pair[1] = 1.0;
            }
        }
        numbers[2 * TIMES..].copy_from_slice(&counts);
        Self(numbers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_in_the_bin_of_its_time_and_within_the_clock() {
        for seconds in [0.0, 1.0, 8.0, 61.0, 1400.0] {
            let bin = bin_of(seconds).unwrap();
            let logits = std::array::from_fn(|index| if index == bin as usize { 0.0 } else { -50.0 });
            for probability in [0.1, 0.5, 0.9] {
                assert_eq!(bin_of(ThinkTime::new(logits, 9999.0).quantile(probability)), Some(bin));
                assert!(ThinkTime::new(logits, 3.0).quantile(probability) <= 3.0);
            }
        }
        assert_eq!(bin_of(1e6), Some(BINS as u32 - 1));
        assert_eq!(bin_of(f32::NAN), None);
    }
}
