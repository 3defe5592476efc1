//! A player's earlier openings, and how they bend a network's prediction.

use chessprint_config::RepertoireConfig;
use chessprint_games::{Game, PackedMove, Replay, Side, Timing, Turn};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The plies of each game that are kept, and the games.
const PLIES: usize = 30;
const GAMES: usize = 200;
/// Begins a game's line. No move has this bit, and the lowest is then the player's side.
const BEGINS: u16 = 1 << 15;
/// A move that was made so many moves earlier or later counts 1/e as much.
const NEARBY: f32 = 3.0;
/// A move that is made in one game of so many counts as a habit.
const HABIT: f32 = 10.0;

/// The first plies of a player's games, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lines(pub Vec<u16>);

impl Lines {
    pub fn of(game: &Game<'_>, side: Side) -> Self {
        let moves = bytemuck::cast_slice(&game.moves[..game.moves.len().min(PLIES)]);
        Self([&[BEGINS | side as u16], moves].concat())
    }

    /// Without the games that are too old to matter.
    pub fn latest(self) -> Self {
        let kept: usize = self.games().rev().take(GAMES).map(<[_]>::len).sum();
        Self(self.0[self.0.len() - kept..].into())
    }

    /// Whether one of them is this game's, and is too long for that to be chance.
    pub fn holds(&self, game: &Game<'_>, side: Side) -> bool {
        let line = Self::of(game, side);
        game.moves.len() >= PLIES && self.games().any(|known| known == line.0)
    }

    fn games(&self) -> impl DoubleEndedIterator<Item = &[u16]> {
        self.0.chunk_by(|_, next| next & BEGINS == 0)
    }
}

/// When a move was made.
struct Precedent {
    position: u64,
    setup: u64,
    number: u16,
    weight: f32,
}

/// What a player has played, with later games weighing more.
#[derive(Default)]
pub struct Repertoire {
    /// For each side, by the move on the real board.
    precedents: [HashMap<u16, Vec<Precedent>>; 2],
    games: [f32; 2],
}

/// A hash of the mover's own pieces alone.
fn setup(turn: &Turn) -> u64 {
    Turn { roles: turn.roles.map(|squares| squares & turn.own), ..*turn }.position()
}

impl Repertoire {
    pub fn new(lines: &Lines, repertoire_config: &RepertoireConfig) -> Self {
        let mut repertoire = Self::default();
        for (age, line) in lines.games().rev().enumerate() {
            let (side, weight) =
                (usize::from(line[0] & 1), (-(age as f64) / repertoire_config.half_life).exp2() as f32);
            repertoire.games[side] += weight;
            let mut replay = Replay::default();
            for (ply, &bits) in line[1..].iter().enumerate() {
                let turn = (ply % 2 == side).then(|| replay.turn(PackedMove::NONE, Timing::ABSENT));
                if replay.play(bytemuck::cast(bits)).is_err() {
                    break;
                }
                if let Some(turn) = turn {
                    let precedent = Precedent {
                        position: turn.position(),
                        setup: setup(&turn),
                        number: turn.number,
                        weight,
                    };
                    repertoire.precedents[side].entry(bits).or_default().push(precedent);
                }
            }
        }
        repertoire
    }

    /// Moves like the player's earlier ones become likelier. Then, in a position that they have had, the result counts
    /// as `network_games` beside their own games.
    pub fn bend(&self, turn: &Turn, choices: &mut [(PackedMove, f32)], repertoire_config: &RepertoireConfig) {
        let side = turn.side() as usize;
        if !repertoire_config.enabled || turn.ply() >= PLIES || self.games[side] == 0.0 {
            return;
        }
        let (position, setup, mut counts) = (turn.position(), setup(turn), Vec::new());
        for (played, chance) in choices.iter_mut() {
            let precedents =
                self.precedents[side].get(&bytemuck::cast(*played)).map_or(&[][..], Vec::as_slice);
            let sum = |share: &dyn Fn(&Precedent) -> f32| {
                precedents.iter().map(|one| one.weight * share(one)).sum::<f32>()
            };
            let nearby = sum(&|one| (-f32::from(one.number.abs_diff(turn.number)) / NEARBY).exp());
            *chance *= (1.0 + sum(&|one| (one.setup == setup).into()))
                .powf(repertoire_config.setup_power as f32)
                * (1.0 + HABIT * nearby / self.games[side]).powf(repertoire_config.move_power as f32);
            counts.push(sum(&|one| (one.position == position).into()));
        }
        let (prior, total) =
            (repertoire_config.network_games as f32, choices.iter().map(|choice| choice.1).sum::<f32>());
        let games = prior + counts.iter().sum::<f32>();
        for ((_, chance), count) in choices.iter_mut().zip(counts) {
            *chance = (prior * *chance / total + count) / games;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_games_count_more_and_only_for_their_own_side() {
        let start = Replay::default();
        let [e4, d4, c4] = ["e4", "d4", "c4"].map(|name| PackedMove::read(start.position(), name).unwrap());
        let line = |(played, side)| {
            Lines::of(&Game { moves: &[played], clocks: &[], time_control: None, berserk: [false; 2] }, side)
                .0
        };
        let lines = Lines([(c4, Side::Black), (e4, Side::White), (d4, Side::White)].map(line).concat());
        let repertoire_config = RepertoireConfig {
            enabled: true,
            half_life: 1.0,
            network_games: 0.5,
            setup_power: 0.0,
            move_power: 0.0,
        };
        let mut choices = [(e4, 0.5), (d4, 0.0), (c4, 0.5)];
        Repertoire::new(&lines, &repertoire_config).bend(
            &start.turn(PackedMove::NONE, Timing::ABSENT),
            &mut choices,
            &repertoire_config,
        );
        assert_eq!(choices.map(|choice| choice.1), [0.375, 0.5, 0.125]);
    }
}
