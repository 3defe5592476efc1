//! Learns from chess games who is playing, what they will play, and how a game will end.
//!
//! Each job of the `chessprint` command is a function here, and works on the same folders.
//!
//! | Function | From | To |
//! |---|---|---|
//! | [`ingest`] | Sources of games | A dataset |
//! | [`train`] | A dataset | A run, with its checkpoints and its model |
//! | [`evaluate`] | A run | Its scores and its report |
//! | [`enroll`] | A style run, and sources or a dataset | A gallery of players' vectors |
//! | [`forget`] | Names | A gallery, a dataset and a run's reports without them |
//! | [`identify`] | A gallery and sources | Who each player is likely to be |
//! | [`predict_moves`], [`predict_outcome`] | A run and sources | Probabilities for each game |
//! | [`embed`] | A style run, and sources or a dataset | A file with each seat's vector |
//! | [`evaluate_vectors`] | Such a file, from any model | Its scores and its report |
//!
//! To ask many questions, open a [`Gallery`], [`StyleModel`], [`MoveModel`] or [`OutcomeModel`] once.
//! [`Batches`] gives a trainer of your own the batches that [`train`] takes.
//!
//! ```
//! use chessprint::{EnrollRequest, IdentifyRequest, Options, Task, TrainRequest};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! let [data, run, gallery] = ["data", "run", "gallery"].map(|name| folder.join(name));
//! let months = chessprint::simulate(folder.join("games"))?;
//! let options = Options::new().set("preset", "demo").set("train.steps", 40);
//!
//! // Learn and enrol from the first two months, and ask about the third.
//! chessprint::ingest(&months[..2], &data, &options)?;
//! chessprint::train(&TrainRequest::new(Task::Style, &data, &run), &options)?;
//! chessprint::enroll(&EnrollRequest::from_dataset(&data, &run, &gallery), &options)?;
//! let answers = chessprint::identify(&IdentifyRequest::new(&months[2..], &gallery), &options)?;
//!
//! let right = answers.iter().filter(|answer| answer.matches[0].player == answer.player).count();
//! assert!(right > answers.len() / 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How a job behaves
//!
//! - It blocks until it is done. From async code, call it through something like `spawn_blocking`.
//! - It prints nothing. Warnings are [`tracing`] events, and progress goes to [`Options::on_progress`].
//! - It stops soon after its [`CancelToken`] is cancelled, and the same call then takes up what was saved.
//! - It may be called many times in one process, and from several threads at once on different folders.
//! - It computes on rayon's global thread pool. Set `CANDLE_NUM_THREADS=1`, or candle's own pool competes with that.
//! - It reads no `CHESSPRINT_*` variable, and handles no signal.
//!
//! # A network of your own
//!
//! Implement [`StyleNetwork`], and perhaps [`StyleLoss`], with [`candle_nn`]'s modules, and name the types in
//! [`Options::network`] and [`Options::loss`]. `examples/candle_network.rs` is a whole program that does so.
//!
//! # What stays the same
//!
//! Programs written against what this crate exports keep working. Requests and results may gain fields, so make a
//! request with its constructor. The `chessprint-*` crates under it are internal. The exported candle and Arrow crates
//! follow their own versions.

mod api;
mod batches;
mod cli;
mod error;
mod jobs;
mod loaded;
mod options;

pub use arrow_array;
pub use candle_core;
pub use candle_nn;
pub use chessprint_config::Task;
pub use chessprint_models::{
    GameBatch, StyleLoss, StyleNetwork,
    arrays::{HostArray, MOVE_FEATURE_VALUES, POSITION_FEATURE_VALUES, STYLE_FEATURE_VALUES, Values},
};
pub use chessprint_telemetry::{CancelToken, ProgressReport};

pub use crate::{
    batches::{Batch, BatchSource, BatchSplit, BatchStream, Batches, BatchesRequest},
    cli::{run_command_line, run_command_line_in},
    error::{Error, Result},
    jobs::{
        embed::{EmbedRequest, Embedded, embed},
        enroll::{EnrollRequest, Enrolled, enroll},
        evaluate::{EvaluateRequest, EvaluateVectorsRequest, Evaluated, Scores, evaluate, evaluate_vectors},
        forget::{ForgetRequest, Forgetting, forget},
        identify::{Identification, IdentifyRequest, Match, identify},
        ingest::{Ingested, ingest},
        listing::{GameResult, Skipped},
        predict_moves::{
            Chances, MovePrediction, MoveProbability, PredictMovesRequest, Seconds, predict_moves,
        },
        predict_outcome::{OutcomeForecast, PredictOutcomeRequest, predict_outcome},
        reasons::{CommonLine, Why},
        simulate::simulate,
        train::{TrainRequest, Trained, train},
    },
    loaded::{
        Dataset, Gallery, Games, MoveModel, MoveQuestion, Neighbour, Network, OutcomeModel, Position,
        Similar, StyleModel, Verified, VerifySet,
    },
    options::Options,
};
