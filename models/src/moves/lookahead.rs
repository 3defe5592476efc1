//! A short search among the likeliest moves. A network without one misses forks and mates that people see.

use chessprint_games::{PackedMove, Turn};
use shakmaty::Position;

use crate::tactics::balance_after_best_reply;

const CANDIDATES: usize = 4;
/// A loss of so many pawns counts for three quarters of the largest.
const PAWN_SCALE: f32 = 2.0;
/// What the largest loss takes off a logit, as fitted to Lichess blitz: nothing at one rating, and 1 at the other.
const UNAWARE_RATING: f32 = 1075.0;
const AWARE_RATING: f32 = 2150.0;

/// Shares the likeliest moves' probability out again among them. `moves` are as on the real board.
pub fn weigh_by_material(moves: &mut [(PackedMove, f32)], turn: &Turn, rating: u16) {
    let weight = ((f32::from(rating) - UNAWARE_RATING) / (AWARE_RATING - UNAWARE_RATING)).clamp(0.0, 1.0);
    let Some(position) = turn.to_chess().filter(|_| weight > 0.0) else { return };
    let legal_moves = position.legal_moves();
    let mut candidates: Vec<_> = moves.iter_mut().collect();
    candidates.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    candidates.truncate(CANDIDATES);

    let mut balances = Vec::new();
    for (candidate, _) in &candidates {
        let seen = turn.oriented(*candidate);
        let Some(&played) = legal_moves.iter().find(|&&legal| PackedMove::new(legal) == seen) else { return };
        balances.push(balance_after_best_reply(&position, played));
    }
    let best = balances.iter().copied().max().unwrap_or(0);
    let total_before: f32 = candidates.iter().map(|(_, probability)| probability).sum();
    for ((_, probability), balance) in candidates.iter_mut().zip(balances) {
        *probability *= (weight * ((balance - best) as f32 / PAWN_SCALE).tanh()).exp();
    }
    let total_after: f32 = candidates.iter().map(|(_, probability)| probability).sum();
    for (_, probability) in candidates {
        *probability *= total_before / total_after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::plies;

    /// Two moves start level, and the share that the first has afterwards is returned.
    fn share_of_first(line: &str, candidates: [&str; 2], rating: u16) -> f32 {
        let turn = *plies(line).last().unwrap();
        let position = turn.to_real_chess().unwrap();
        let mut moves = candidates.map(|name| (PackedMove::read(&position, name).unwrap(), 0.25));
        weigh_by_material(&mut moves, &turn, rating);
        let [(_, first), (_, second)] = moves;
        assert!((first + second - 0.5).abs() < 1e-6, "the other moves' share is left alone");
        first / (first + second)
    }

    #[test]
    fn a_move_that_allows_mate_is_less_likely_the_stronger_the_player() {
        let shares =
            [1000, 1600, 2500].map(|rating| share_of_first("e4 e5 Bc4 Nc6 Qh5", ["Nf6", "g6"], rating));
        assert_eq!(shares[0], 0.5);
        assert!((shares[1] - 0.380).abs() < 1e-3, "{shares:?}");
        assert!((shares[2] - 0.269).abs() < 1e-3, "{shares:?}");
    }

    #[test]
    fn a_fork_that_starts_with_a_quiet_move_is_seen() {
        // After h3, Qa5+ wins the bishop on g5.
        assert!(share_of_first("d4 Nf6 Bg5 c6 e3 Ng8 a3 h6 Bh4 h5 Bg5 g6", ["h3", "c3"], 2500) < 0.3);
    }

    #[test]
    fn mate_is_preferred_and_level_moves_stay_level() {
        assert!(share_of_first("e4 e5 Bc4 Nc6 Qh5 Nf6", ["Qxf7", "Bxf7"], 2500) > 0.7);
        assert_eq!(share_of_first("", ["e4", "d4"], 2500), 0.5);
    }
}
