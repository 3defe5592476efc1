//! Each move's place in the policy output of Leela Chess Zero's (lc0's) networks.
//!
//! Moves are seen from the mover's side, so the mover is always White.

use shakmaty::{Move, Role, Square};

use crate::PackedMove;

/// The size of a flat policy: each pair of squares that a queen or knight could join, then each promotion to a
/// queen, rook or bishop.
pub const MOVES: usize = PackedMove::PATHS + PROMOTION_PATHS * PROMOTION_ROLES;
/// The planes of a convolutional policy. The last seven are never used.
pub const PLANES: usize = 80;

/// A pawn reaches the last rank by 8 pushes and 14 captures.
const PROMOTION_PATHS: usize = 22;
/// Promoting to a knight counts as the plain move.
const PROMOTION_ROLES: usize = 3;
/// lc0 orders the promotions differently in its two kinds of policy.
const FLAT_PROMOTIONS: [Role; PROMOTION_ROLES] = [Role::Queen, Role::Rook, Role::Bishop];
const PLANE_PROMOTIONS: [Role; PROMOTION_ROLES] = [Role::Rook, Role::Bishop, Role::Queen];

/// The first planes are a queen's moves: one for each distance up to this, in each direction.
const MAX_DISTANCE: usize = 7;
const FIRST_KNIGHT_PLANE: usize = 56;
const FIRST_PROMOTION_PLANE: usize = 64;

/// Steps as (files, ranks), clockwise.
const QUEEN_STEPS: [(i32, i32); 8] = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)];
const KNIGHT_STEPS: [(i32, i32); 8] =
    [(1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2)];

/// The square that the piece leaves.
pub fn origin(played: Move) -> Square {
    played.from().unwrap_or(played.to())
}

/// The move's index in a flat policy, below [`MOVES`]. Promoting to a knight is the plain move, and
/// castling is the king taking its rook.
///
/// ```
/// use chessprint_games::{notation, policy};
/// assert_eq!(policy::index(notation::read(&Default::default(), b"e4").unwrap()), 322);
/// ```
pub fn index(played: Move) -> usize {
    let from = origin(played);
    let to = played.to();
    let Some(promotion) = promotion_index(played, FLAT_PROMOTIONS) else {
        return PackedMove::between(from, to).path().into();
    };
    // Counts a7a8, a7b8, b7a8, b7b8, b7c8 and so on.
    let promotion_path = 2 * from.file() as usize + to.file() as usize;
    PackedMove::PATHS + PROMOTION_ROLES * promotion_path + promotion
}

/// The plane in which a convolutional policy has the move, on its origin.
pub fn plane(played: Move) -> usize {
    let from = origin(played);
    let to = played.to();
    let files = to.file() - from.file();
    let ranks = to.rank() - from.rank();
    if let Some(promotion) = promotion_index(played, PLANE_PROMOTIONS) {
        // To the left, straight on, or to the right.
        let direction = (files + 1) as usize;
        return FIRST_PROMOTION_PLANE + PROMOTION_ROLES * direction + promotion;
    }
    if let Some(jump) = step_index(KNIGHT_STEPS, files, ranks) {
        return FIRST_KNIGHT_PLANE + jump;
    }
    let direction = step_index(QUEEN_STEPS, files.signum(), ranks.signum()).unwrap_or(0);
    MAX_DISTANCE * direction + from.distance(to) as usize - 1
}

/// Which of `roles` the move promotes to, if any.
fn promotion_index(played: Move, roles: [Role; PROMOTION_ROLES]) -> Option<usize> {
    roles.iter().position(|&role| played.promotion() == Some(role))
}

fn step_index(steps: [(i32, i32); 8], files: i32, ranks: i32) -> Option<usize> {
    steps.iter().position(|&step| step == (files, ranks))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::{SeedableRng, seq::IndexedRandom};
    use sha2::{Digest, Sha256};
    use shakmaty::{CastlingMode, Position, Rank};

    use super::*;
    use crate::{Replay, Timing};

    /// Each index's move, found by asking for the index of every move that there could be.
    fn names() -> Vec<String> {
        let mut names = vec![String::new(); MOVES];
        for from in Square::ALL {
            for to in Square::ALL {
                for promotion in possible_promotions(from, to) {
                    let played = Move::Normal { role: Role::Pawn, from, capture: None, to, promotion };
                    names[index(played)] = PackedMove::new(played).to_string();
                }
            }
        }
        names
    }

    /// One entry for each move between these squares that has an index. `None` is the plain move.
    fn possible_promotions(from: Square, to: Square) -> Vec<Option<Role>> {
        let files = from.file().distance(to.file());
        let ranks = from.rank().distance(to.rank());
        let mut promotions = Vec::new();
        if from != to && (files == 0 || ranks == 0 || files == ranks || files * ranks == 2) {
            promotions.push(None);
        }
        if from.rank() == Rank::Seventh && to.rank() == Rank::Eighth && files <= 1 {
            promotions.extend([Some(Role::Queen), Some(Role::Rook), Some(Role::Bishop)]);
        }
        promotions
    }

    #[test]
    fn the_names_have_lc0s_checksum() {
        let digest = Sha256::digest(names().join("\n"));
        assert_eq!(
            digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
            "4a901f49851725496e39e34648dd58f240950fa6b72a0bbf6b2816b9af767cc7"
        );
    }

    #[test]
    fn every_legal_move_of_random_games_comes_back_from_its_index() {
        let names = names();
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut kinds = HashSet::new();
        for _ in 0..100 {
            let mut replay = Replay::default();
            for _ in 0..200 {
                let turn = replay.turn(PackedMove::NONE, Timing::ABSENT);
                let real = replay.position().legal_moves();
                let seen = turn.to_chess().unwrap().legal_moves();
                let places: HashSet<_> = seen.iter().map(|&played| (origin(played), plane(played))).collect();
                assert_eq!(seen.len(), real.len());
                assert_eq!(places.len(), real.len());
                for played in seen {
                    let name = played.to_uci(CastlingMode::Chess960).to_string();
                    assert_eq!(names[index(played)], name.trim_end_matches('n'));
                    assert!(turn.oriented(PackedMove::new(played)).unpack(replay.position()).is_some());
                    kinds.insert((played.is_castle(), played.is_en_passant(), played.promotion()));
                }
                let Some(&played) = real.choose(&mut rng) else { break };
                replay.play(PackedMove::new(played)).unwrap();
            }
        }
        assert_eq!(kinds.len(), 7);
    }
}
