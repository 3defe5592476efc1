//! What the tests of operations and networks share.

use candle_core::Tensor;
use chessprint_games::{Clock, Game, PackedMove, Side, Span, TimeControl, Windows};
use chessprint_store::Seed;
use rand::{Rng, seq::IndexedRandom};
use shakmaty::{Chess, Position};

use crate::{Backend, Parameters, Tape, Value, ops::Runs, parameters::Start, tape::Operation};

pub fn random(name: &str, shape: &[usize]) -> Tensor {
    Parameters::new(Seed(0), Backend::Fused).add(name, shape, Start::Normal(1.0)).unwrap().read().unwrap()
}

pub fn runs(lengths: &[u32]) -> Runs {
    Runs::new(lengths.iter().copied(), Backend::Fused).unwrap()
}

/// Each value within 2e-4 of the largest.
#[track_caller]
pub fn assert_close(found: &Tensor, expected: &Tensor, what: &str) {
    assert_eq!(found.dims(), expected.dims(), "{what}");
    let [found, expected] =
        [found, expected].map(|tensor| tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap());
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert!(largest > 0.0, "{what} is all zeros");
    for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
        assert!((found - expected).abs() <= 2e-4 * largest, "{what}[{at}]: {found} for {expected}");
    }
}

/// Runs an operation in both forms on random inputs, and compares the output and every gradient.
#[track_caller]
pub fn assert_twins<const N: usize>(operation: impl Operation<N> + Clone, shapes: [&[usize]; N]) {
    assert_same_with(shapes, |tape, inputs| tape.apply(operation.clone(), inputs));
}

/// The same for any function on a tape.
#[track_caller]
pub fn assert_same_with<const N: usize>(
    shapes: [&[usize]; N],
    function: impl Fn(&mut Tape, [&Value; N]) -> candle_core::Result<Value>,
) {
    let mut parameters = Parameters::new(Seed(0), Backend::Fused);
    let inputs: [_; N] = std::array::from_fn(|at| {
        parameters.add(&format!("input {at}"), shapes[at], Start::Normal(1.0)).unwrap()
    });
    let [fused, plain] = [Backend::Fused, Backend::Plain].map(|backend| {
        let mut tape = Tape::recording(backend);
        let output = function(&mut tape, inputs.each_ref()).unwrap();
        (
            output.read().unwrap(),
            tape.backward(&output, &random("gradient", output.read().unwrap().dims()), &parameters)
                .unwrap()
                .0,
        )
    });
    assert_close(&fused.0, &plain.0, "output");
    for (at, (fused, plain)) in fused.1.iter().zip(&plain.1).enumerate() {
        assert_close(fused, plain, &format!("gradient {at}"));
    }
}

/// Random legal games of different lengths, with clocks.
pub fn windows(games: usize) -> Windows {
    let (mut windows, mut rng) = (Windows::default(), Seed(0).rng());
    for index in 0..games {
        let (mut position, mut moves, mut clocks) = (Chess::default(), Vec::new(), Vec::new());
        while let Some(&played) =
            position.legal_moves().choose(&mut rng).filter(|_| moves.len() < 6 + 4 * index)
        {
            position.play_unchecked(played);
            moves.push(PackedMove::new(played));
            clocks
                .push(Clock::from_centiseconds(18_000 - 300 * moves.len() as u64 - rng.random_range(0..500)));
        }
        let time_control = Some(TimeControl::Timed { base: 180, increment: 0 });
        let game = Game { moves: &moves, clocks: &clocks, time_control, berserk: [false; 2] };
        windows.push(&game, Side::BOTH[index % 2], Span::default()).unwrap();
    }
    windows
}
