use std::cell::Cell;

use candle_core::{Device, Result, Tensor, bail};
use chessprint_games::{Span, Timing, Turn, Windows, planes};
use chessprint_store::Seed;
use rand::Rng;

use crate::style::compact::features;

/// The input of a [`StyleNetwork`](crate::StyleNetwork): one player's moves in each of some games.
///
/// The games' moves lie back to back, with no padding, and each is seen from the mover's side of the board. A game may
/// have no moves, but the batch has at least one. Each input is made when it is asked for, on the network's device.
///
/// In training a game is cut to `batch.window` moves in a row, which may begin after its first move. In use it is whole,
/// up to [`MAX_MOVES`](Self::MAX_MOVES).
pub struct GameBatch<'a> {
    windows: &'a Windows,
    reads_clocks: bool,
    device: &'a Device,
    /// In training, seeds the dropout.
    noise: Option<Seed>,
    dropouts_drawn: Cell<u64>,
}

impl<'a> GameBatch<'a> {
    /// The most moves of one game. A move's number may be higher.
    pub const MAX_MOVES: usize = Span::MAX_LENGTH as usize;
    /// The planes of each move.
    pub const PLANES: usize = planes::WITH_CLOCKS;
    /// The features of each move.
    pub const FEATURES: usize = features::CROSSES;
    /// Every feature is an index below this.
    pub const FEATURE_VALUES: usize = features::TABLE_ROWS;

    pub(super) fn new(
        windows: &'a Windows,
        reads_clocks: bool,
        device: &'a Device,
        noise: Option<Seed>,
    ) -> Self {
        Self { windows, reads_clocks, device, noise, dropouts_drawn: Cell::new(0) }
    }

    /// How many moves each game has.
    pub fn lengths(&self) -> &[u32] {
        self.windows.lengths()
    }

    /// Whether this is a training step, for modules such as batch norm.
    pub fn is_training(&self) -> bool {
        self.noise.is_some()
    }

    /// (moves, [`PLANES`](Self::PLANES), 8, 8) in f32: the board before and after each move, and the clocks.
    pub fn planes(&self) -> Result<Tensor> {
        let turns = self.windows.turns();
        let mut values = Vec::with_capacity(turns.len() * Self::PLANES * 64);
        for turn in turns {
            for plane in planes::encode(&Turn { timing: self.timing(turn), ..*turn }) {
                values.extend(
                    (0..64).map(|square| if plane.squares >> square & 1 == 1 { plane.value } else { 0.0 }),
                );
            }
        }
        Tensor::from_vec(values, (turns.len(), Self::PLANES, 8, 8), self.device)
    }

    /// (moves, [`FEATURES`](Self::FEATURES)) in u32: facts such as the piece that moved and the time that it took, as
    /// rows of one embedding table. They are the `compact` network's inputs.
    pub fn features(&self) -> Result<Tensor> {
        let moves = self.windows.turns().len();
        let indices = features::of_windows(self.windows, self.reads_clocks);
        Tensor::from_vec(indices, (moves, Self::FEATURES), self.device)
    }

    /// (moves) in u32: how many moves the player had already made in that game.
    pub fn move_numbers(&self) -> Result<Tensor> {
        Tensor::from_iter(self.windows.turns().iter().map(|turn| u32::from(turn.number)), self.device)
    }

    /// Averages (moves, width) over each game's moves, to (games, width). A game without moves gets zeros.
    pub fn mean_by_game(&self, moves: &Tensor) -> Result<Tensor> {
        let games = self.lengths().len();
        let all_moves = self.windows.turns().len();
        let mut weights = vec![0_f32; games * all_moves];
        let mut first_move = 0;
        for (row, &length) in weights.chunks_exact_mut(all_moves).zip(self.lengths()) {
            row[first_move..][..length as usize].fill(1.0 / length as f32);
            first_move += length as usize;
        }
        Tensor::from_vec(weights, (games, all_moves), self.device)?.matmul(moves)
    }

    /// In training, zeroes this `share` of the values and scales up the rest.
    ///
    /// Use it in place of candle's dropout, which cannot be seeded: a step must come out the same when it is redone.
    pub fn dropout(&self, values: &Tensor, share: f64) -> Result<Tensor> {
        if !(0.0..1.0).contains(&share) {
            bail!("dropout's share must be at least 0 and below 1, and is {share}");
        }
        let Some(noise) = self.noise else { return Ok(values.clone()) };
        let drawn = self.dropouts_drawn.get();
        self.dropouts_drawn.set(drawn + 1);

        let mut rng = noise.at(drawn).rng();
        let kept = (1.0 / (1.0 - share)) as f32;
        let mask = (0..values.elem_count()).map(|_| if rng.random_bool(share) { 0.0 } else { kept });
        values * Tensor::from_iter(mask, self.device)?.reshape(values.shape())?
    }

    fn timing(&self, turn: &Turn) -> Timing {
        if self.reads_clocks { turn.timing } else { Timing::ABSENT }
    }
}

#[cfg(test)]
mod tests {
    use candle_core::DType;
    use chessprint_games::{PackedMove, Replay};

    use super::*;
    use crate::testing::windows;

    #[test]
    fn the_mean_move_number_of_a_whole_game_is_its_middle() {
        let windows = windows(4);
        let batch = GameBatch::new(&windows, true, &Device::Cpu, None);
        let numbers = batch.move_numbers().unwrap().to_dtype(DType::F32).unwrap();
        let means = batch.mean_by_game(&numbers.unsqueeze(1).unwrap()).unwrap().to_vec2::<f32>().unwrap();
        for (mean, turns) in means.iter().zip(windows.iter()) {
            let middle = f32::from(turns[0].number + turns[turns.len() - 1].number) / 2.0;
            assert!((mean[0] - middle).abs() < 1e-4, "{mean:?} for {middle}");
        }
    }

    #[test]
    fn planes_are_laid_out_by_rank_and_then_file() {
        let first = Replay::default().turn(PackedMove::NONE, Timing::ABSENT);
        let windows = Windows::from_parts(vec![first], vec![1]).unwrap();
        let planes = GameBatch::new(&windows, true, &Device::Cpu, None).planes().unwrap().squeeze(0).unwrap();
        let planes = planes.to_vec3::<f32>().unwrap();
        assert_eq!(planes[0][1], [1.0; 8], "the mover's pawns");
        assert_eq!(planes[5][0], [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0], "the mover's king");
    }

    #[test]
    fn dropout_follows_the_seed_and_differs_from_call_to_call() {
        let windows = windows(1);
        let ones = Tensor::ones(200, DType::F32, &Device::Cpu).unwrap();
        let two_masks = |noise| {
            let batch = GameBatch::new(&windows, true, &Device::Cpu, noise);
            [(); 2].map(|()| batch.dropout(&ones, 0.5).unwrap().to_vec1::<f32>().unwrap())
        };
        let [first, second] = two_masks(Some(Seed(1)));
        assert_ne!(first, second);
        assert!(first.iter().all(|&value| value == 0.0 || value == 2.0));
        assert_eq!(two_masks(Some(Seed(1))), [first, second]);
        assert_eq!(two_masks(None)[0], [1.0; 200]);
    }
}
