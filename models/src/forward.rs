//! The form in which every task hands its network to the trainer.

use anyhow::Result;
use chessprint_nn::{Tape, Value};

/// A forward pass whose inputs are already on the device. It may be run more than once.
///
/// For style it gives embeddings. For the other tasks it gives four sums over its examples: the loss to minimise, the
/// loss to report, the number of correct predictions, and the number of examples.
pub type Forward = Box<dyn Fn(&Tape) -> Result<Value> + Send + Sync>;
