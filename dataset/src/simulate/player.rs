//! One simulated player, who draws each move from a softmax and each thinking time from a log-normal distribution.
//!
//! As real players do, they share their openings with others. What sets them apart comes later, and on the clock.

use chessprint_games::PackedMove;
use chessprint_store::Seed;
use rand::Rng;
use rand_distr::StandardNormal;
use shakmaty::{ByColor, Chess, File, Move, Position};

/// For this many plies a player goes by their favourite moves, and not by their habits.
const OPENING_PLIES: usize = 10;
/// Each player follows one of so many schools, whose members have the same favourites.
const SCHOOLS: u64 = 24;
/// The most that being a favourite adds to a move's logit: of the school, and of the player.
const SCHOOL_BONUS: f64 = 5.0;
const PERSONAL_BONUS: f64 = 1.0;
/// With fewer seconds left, a player is in time trouble.
const TROUBLE_SECONDS: f64 = 100.0;
const PREMOVE_SECONDS: f64 = 0.1;

/// What a player sees when it is their turn.
pub struct Situation<'a> {
    pub position: &'a Chess,
    pub ply: usize,
    pub last_moves: ByColor<Option<Move>>,
    pub seconds_left: f64,
}

impl Situation<'_> {
    fn is_opening(&self) -> bool {
        self.ply < OPENING_PLIES
    }
}

pub struct SimulatedPlayer {
    pub name: String,
    pub rating: u16,
    /// Each is hashed with a move to give a liking for it in the opening.
    school_seed: Seed,
    personal_seed: Seed,
    habits: Habits,
    pace: Pace,
}

/// What is added to a move's logit.
struct Habits {
    /// By the kind of piece, from pawn to king.
    pieces: [f64; 6],
    /// For a capture, and for castling.
    capture: f64,
    /// For each rank that the piece moves forward.
    advance: f64,
    /// For a move to the files e to h.
    kingside: f64,
    /// For moving the piece that they moved last.
    same_piece: f64,
    /// For each step that the piece comes nearer to the opponent's king.
    king_hunt: f64,
}

/// The logarithm of the seconds spent on a move: its mean, its standard deviation, and what is added to the mean.
struct Pace {
    mean: f64,
    deviation: f64,
    in_opening: f64,
    for_capture: f64,
    in_time_trouble: f64,
    /// The share of moves that are made at once.
    premoves: f64,
}

impl SimulatedPlayer {
    pub fn new(index: usize, population: Seed) -> Self {
        let seed = population.of("style").at(index as u64);
        let mut rng = seed.rng();
        Self {
            name: format!("simulated{index:03}"),
            rating: rng.random_range(1100..1900),
            school_seed: population.of("school").at(index as u64 % SCHOOLS),
            personal_seed: seed,
            habits: Habits::random(&mut rng),
            pace: Pace::random(&mut rng),
        }
    }

    /// Samples the softmax of the legal moves' logits, by the Gumbel-max trick. `None` if there is no move.
    pub fn choose_move(&self, situation: &Situation<'_>, rng: &mut impl Rng) -> Option<Move> {
        let mut best_move = None;
        let mut best_score = f64::NEG_INFINITY;
        for candidate in situation.position.legal_moves() {
            let gumbel = -(-rng.random::<f64>().ln()).ln();
            let score = self.logit(situation, candidate) + gumbel;
            if score.total_cmp(&best_score).is_ge() {
                best_move = Some(candidate);
                best_score = score;
            }
        }
        best_move
    }

    fn logit(&self, situation: &Situation<'_>, candidate: Move) -> f64 {
        if !situation.is_opening() {
            return self.habits.logit(situation, candidate);
        }
        Habits::AVERAGE.logit(situation, candidate)
            + SCHOOL_BONUS * liking(self.school_seed, candidate)
            + PERSONAL_BONUS * liking(self.personal_seed, candidate)
    }

    pub fn thinking_seconds(&self, situation: &Situation<'_>, played: Move, rng: &mut impl Rng) -> f64 {
        let pace = &self.pace;
        if rng.random_bool(pace.premoves) {
            return PREMOVE_SECONDS;
        }
        let mean = pace.mean
            + pace.in_opening * f64::from(situation.is_opening())
            + pace.for_capture * f64::from(played.is_capture())
            + pace.in_time_trouble * f64::from(situation.seconds_left < TROUBLE_SECONDS);
        (mean + pace.deviation * rng.sample::<f64, _>(StandardNormal)).exp()
    }
}

/// From 0 to 1, and always the same for one seed and move.
fn liking(seed: Seed, candidate: Move) -> f64 {
    let Seed(hash) = seed.at(bytemuck::cast::<_, u16>(PackedMove::new(candidate)).into());
    hash as f64 / u64::MAX as f64
}

impl Habits {
    const AVERAGE: Self = Self {
        pieces: [0.0, 0.5, 0.3, -0.3, -0.5, -1.5],
        capture: 2.5,
        advance: 0.25,
        kingside: 0.0,
        same_piece: 0.0,
        king_hunt: 0.0,
    };

    fn random(rng: &mut impl Rng) -> Self {
        let average = Self::AVERAGE;
        let mut around = |mean: f64, spread: f64| mean + rng.random_range(-spread..spread);
        Self {
            pieces: average.pieces.map(|mean| around(mean, 0.6)),
            capture: around(average.capture, 1.0),
            advance: around(average.advance, 0.25),
            kingside: around(average.kingside, 0.4),
            same_piece: around(average.same_piece, 0.8),
            king_hunt: around(average.king_hunt, 0.25),
        }
    }

    fn logit(&self, situation: &Situation<'_>, candidate: Move) -> f64 {
        let turn = situation.position.turn();
        let packed = PackedMove::new(candidate);
        let from = packed.from();
        let to = packed.to();
        let ranks_forward = f64::from(to.rank() - from.rank()) * turn.fold_wb(1.0, -1.0);
        let is_same_piece = situation.last_moves.get(turn).is_some_and(|last| last.to() == from);
        let king = situation.position.board().king_of(!turn);
        let steps_nearer =
            king.map_or(0.0, |king| f64::from(king.distance(from)) - f64::from(king.distance(to)));
        self.pieces[candidate.role() as usize - 1]
            + self.capture * f64::from(candidate.is_capture() || candidate.is_castle())
            + self.advance * ranks_forward
            + self.kingside * f64::from(to.file() >= File::E)
            + self.same_piece * f64::from(is_same_piece)
            + self.king_hunt * steps_nearer
    }
}

impl Pace {
    fn random(rng: &mut impl Rng) -> Self {
        Self {
            mean: rng.random_range(0.6..1.5),
            deviation: rng.random_range(0.5..1.0),
            in_opening: rng.random_range(-1.2..0.0),
            for_capture: rng.random_range(-1.0..0.4),
            in_time_trouble: rng.random_range(-1.0..0.0),
            premoves: rng.random_range(0.0..0.2),
        }
    }
}
