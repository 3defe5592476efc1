//! Where lc0's networks put each move. Moves are seen from the mover's side, who is so always White.

use shakmaty::{Move, Role, Square};

use crate::PackedMove;

/// First each pair of squares that a queen or knight could join, then each promotion to a queen, rook or bishop.
pub const MOVES: usize = PackedMove::PATHS + 22 * 3;
/// The planes of a convolutional policy. The last seven are never used.
pub const PLANES: usize = 80;

/// Steps in files and ranks, clockwise.
const QUEEN_STEPS: [(i32, i32); 8] = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)];
const KNIGHT_STEPS: [(i32, i32); 8] =
    [(1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2)];

/// The square that the piece leaves.
pub fn origin(played: Move) -> Square {
    played.from().unwrap_or(played.to())
}

/// Below [`MOVES`]. Promoting to a knight is the plain move, and castling is the king taking its rook.
///
/// ```
/// use chessprint_games::{notation, policy};
/// assert_eq!(policy::index(notation::read(&Default::default(), b"e4").unwrap()), 322);
/// ```
pub fn index(played: Move) -> usize {
    let (from, to) = (origin(played), played.to());
    match promotion_among(played, [Role::Queen, Role::Rook, Role::Bishop]) {
        Some(role) => PackedMove::PATHS + 3 * (2 * from.file() as usize + to.file() as usize) + role,
        None => PackedMove::between(from, to).path().into(),
    }
}

/// The plane in which a convolutional policy has the move, on its origin.
pub fn plane(played: Move) -> usize {
    let (from, to) = (origin(played), played.to());
    let (files, ranks) = (to.file() - from.file(), to.rank() - from.rank());
    let among = |steps: [(i32, i32); 8], step| steps.iter().position(|&known| known == step);
    match (
        promotion_among(played, [Role::Rook, Role::Bishop, Role::Queen]),
        among(KNIGHT_STEPS, (files, ranks)),
    ) {
        (Some(role), _) => 64 + 3 * (files + 1) as usize + role,
        (None, Some(jump)) => 56 + jump,
        _ => {
            7 * among(QUEEN_STEPS, (files.signum(), ranks.signum())).unwrap_or(0) + from.distance(to) as usize
                - 1
        }
    }
}

fn promotion_among(played: Move, roles: [Role; 3]) -> Option<usize> {
    roles.iter().position(|&role| played.promotion() == Some(role))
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
        for (from, to) in Square::ALL.into_iter().flat_map(|from| Square::ALL.map(|to| (from, to))) {
            let (files, ranks) = (from.file().distance(to.file()), from.rank().distance(to.rank()));
            let is_path = from != to && (files == 0 || ranks == 0 || files == ranks || files * ranks == 2);
            let promotes = from.rank() == Rank::Seventh && to.rank() == Rank::Eighth && files <= 1;
            for promotion in [None, Some(Role::Queen), Some(Role::Rook), Some(Role::Bishop)] {
                if promotion.map_or(is_path, |_| promotes) {
                    let played = Move::Normal { role: Role::Pawn, from, capture: None, to, promotion };
                    names[index(played)] = PackedMove::new(played).to_string();
                }
            }
        }
        names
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
        let (names, mut rng, mut kinds) =
            (names(), rand_chacha::ChaCha8Rng::seed_from_u64(1), HashSet::new());
        for _ in 0..100 {
            let mut replay = Replay::default();
            for _ in 0..200 {
                let (turn, real) =
                    (replay.turn(PackedMove::NONE, Timing::ABSENT), replay.position().legal_moves());
                let seen = turn.to_chess().unwrap().legal_moves();
                let places: HashSet<_> = seen.iter().map(|&played| (origin(played), plane(played))).collect();
                assert_eq!((seen.len(), places.len()), (real.len(), real.len()));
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
