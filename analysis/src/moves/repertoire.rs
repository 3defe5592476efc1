//! A player's earlier openings, and how they adjust a network's prediction.

use chessprint_config::RepertoireConfig;
use chessprint_games::{PackedMove, Replay, Timing, Turn};
use foldhash::HashMap;

use crate::opening_lines::{LINE_PLIES, OpeningLine, OpeningLines};

/// A move that was made so many moves earlier or later counts 1/e as much.
const NEARBY_MOVES: f32 = 3.0;
/// A move that is made in one game of so many counts as a habit.
const HABIT_GAMES: f32 = 10.0;

/// One time that the player made a move.
struct Occurrence {
    /// A hash of the position.
    position: u64,
    /// A hash of the player's own pieces alone.
    setup: u64,
    move_number: u16,
    /// Falls with the age of the game.
    weight: f32,
}

/// What a player has played with one colour.
#[derive(Default)]
struct SideRepertoire {
    /// By the packed move, on the real board and not the mover's view of it.
    occurrences: HashMap<u16, Vec<Occurrence>>,
    /// The sum of the games' weights.
    games: f32,
}

/// What a player has played, with later games weighing more.
#[derive(Default)]
pub struct Repertoire {
    /// By `Side as usize`.
    sides: [SideRepertoire; 2],
}

fn setup_hash(turn: &Turn) -> u64 {
    Turn { roles: turn.roles.map(|squares| squares & turn.own), ..*turn }.position()
}

/// The sum of each occurrence's weight times its `relevance`.
fn weighted_count(occurrences: &[Occurrence], relevance: impl Fn(&Occurrence) -> f32) -> f32 {
    occurrences.iter().map(|one| one.weight * relevance(one)).sum()
}

impl SideRepertoire {
    /// Takes the line up to its first illegal move, if it has one.
    fn add(&mut self, line: &OpeningLine<'_>, weight: f32) {
        self.games += weight;
        let mut replay = Replay::default();
        for (ply, &packed) in line.moves.iter().enumerate() {
            let own_turn = (ply % 2 == line.side).then(|| replay.turn(PackedMove::NONE, Timing::ABSENT));
            if replay.play(bytemuck::cast(packed)).is_err() {
                break;
            }
            if let Some(turn) = own_turn {
                self.occurrences.entry(packed).or_default().push(Occurrence {
                    position: turn.position(),
                    setup: setup_hash(&turn),
                    move_number: turn.number,
                    weight,
                });
            }
        }
    }

    fn occurrences_of(&self, played: PackedMove) -> &[Occurrence] {
        self.occurrences.get(&bytemuck::cast(played)).map_or(&[], Vec::as_slice)
    }
}

impl Repertoire {
    pub fn new(lines: &OpeningLines, config: &RepertoireConfig) -> Self {
        let mut repertoire = Self::default();
        for (age, line) in lines.newest_first().enumerate() {
            let weight = (-(age as f64) / config.half_life).exp2() as f32;
            repertoire.sides[line.side].add(&line, weight);
        }
        repertoire
    }

    /// Moves like the player's earlier ones become likelier. Then, in a position that they have had, the result counts
    /// as `network_games` beside their own games.
    pub fn adjust(&self, turn: &Turn, moves: &mut [(PackedMove, f32)], config: &RepertoireConfig) {
        let side = &self.sides[turn.side() as usize];
        if !config.enabled || turn.ply() >= LINE_PLIES || side.games == 0.0 {
            return;
        }
        let position = turn.position();
        let setup = setup_hash(turn);
        // How often the player made each move in this very position.
        let mut counts = Vec::new();
        for (played, probability) in moves.iter_mut() {
            let occurrences = side.occurrences_of(*played);
            let in_setup = weighted_count(occurrences, |one| f32::from(one.setup == setup));
            let nearby = weighted_count(occurrences, |one| {
                (-f32::from(one.move_number.abs_diff(turn.number)) / NEARBY_MOVES).exp()
            });
            let setup_factor = (1.0 + in_setup).powf(config.setup_power as f32);
            let habit_factor = (1.0 + HABIT_GAMES * nearby / side.games).powf(config.move_power as f32);
            *probability *= setup_factor * habit_factor;
            counts.push(weighted_count(occurrences, |one| f32::from(one.position == position)));
        }

        let network_games = config.network_games as f32;
        let total: f32 = moves.iter().map(|&(_, probability)| probability).sum();
        let games = network_games + counts.iter().sum::<f32>();
        for ((_, probability), count) in moves.iter_mut().zip(counts) {
            *probability = (network_games * *probability / total + count) / games;
        }
    }
}

#[cfg(test)]
mod tests {
    use chessprint_games::{Game, Side};

    use super::*;

    fn one_move_line(played: PackedMove, side: Side) -> OpeningLines {
        OpeningLines::of(
            &Game { moves: &[played], clocks: &[], time_control: None, berserk: [false; 2] },
            side,
        )
    }

    #[test]
    fn later_games_count_more_and_only_for_their_own_side() {
        let start = Replay::default();
        let [e4, d4, c4] = ["e4", "d4", "c4"].map(|name| PackedMove::read(start.position(), name).unwrap());
        let mut lines = one_move_line(c4, Side::Black);
        lines.extend(&one_move_line(e4, Side::White));
        lines.extend(&one_move_line(d4, Side::White));
        let config = RepertoireConfig {
            enabled: true,
            half_life: 1.0,
            network_games: 0.5,
            setup_power: 0.0,
            move_power: 0.0,
        };

        let turn = start.turn(PackedMove::NONE, Timing::ABSENT);
        let mut moves = [(e4, 0.5), (d4, 0.0), (c4, 0.5)];
        Repertoire::new(&lines, &config).adjust(&turn, &mut moves, &config);
        assert_eq!(moves.map(|(_, probability)| probability), [0.375, 0.5, 0.125]);
    }
}
