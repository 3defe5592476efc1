//! One file for each command.

mod bench;
mod compare;
mod completions;
mod config;
mod doctor;
mod embed;
mod encode;
mod enroll;
mod evaluate;
mod export;
mod fetch;
mod forget;
mod games;
mod identify;
mod ingest;
mod manual;
mod mimic;
mod players;
mod predict_moves;
mod predict_outcome;
mod reproduce;
mod run;
mod serve;
mod serve_api;
mod similar;
mod status;
mod train;
mod uci;
mod verify;
mod wait;

use anyhow::Result;
use clap::Subcommand;

use super::flags::Common;

#[derive(Subcommand)]
pub enum Command {
    /// Ingest, train, evaluate and enrol in one go; without a source, on simulated players
    Run(run::Arguments),
    /// Download sources without reading them, resumably and verified
    Fetch(fetch::Arguments),
    /// Show each game as it is read
    Games(games::Arguments),
    /// Select players and build a dataset of their games
    Ingest(ingest::Arguments),
    /// List a dataset's or a gallery's players
    Players(players::Arguments),
    /// Train a model, or resume training it
    Train(train::Arguments),
    /// Measure a trained model, and write its report
    Evaluate(evaluate::Arguments),
    /// Train and evaluate all twelve cells of the outcome paper's table 1
    Reproduce(reproduce::Arguments),
    /// Put runs side by side: the settings that differ, and the results
    Compare(compare::Arguments),
    /// Build a gallery: a vector for each named player
    Enroll(enroll::Arguments),
    /// Remove people from a gallery, a dataset and a run's reports, and keep them out
    Forget(forget::Arguments),
    /// Find the enrolled players closest to each player in some games
    Identify(identify::Arguments),
    /// Say whether two sets of games are one player's
    Verify(verify::Arguments),
    /// Find the enrolled players who play like someone
    Similar(similar::Arguments),
    /// Predict moves, or who will win
    #[command(subcommand)]
    Predict(Prediction),
    /// Make an engine that plays like one player, from their games and a Maia network
    Mimic(mimic::Arguments),
    /// Be an engine for a chess program, and play like a chosen player
    Uci(uci::Arguments),
    /// Write a gallery's vectors as Arrow or CSV
    Export(export::Arguments),
    /// Write a vector for each seat of each game, as Arrow
    Embed(embed::Arguments),
    /// Write a player's games as a style network's inputs, for use in Python
    Encode(encode::Arguments),
    /// Time a training step of a network
    Bench(bench::Arguments),
    /// Show the device and its libraries, and check each operation on it
    Doctor(doctor::Arguments),
    /// Print the settings as they resolve
    Config(config::Arguments),
    /// Run the query service, or one of the three that train on a cluster
    #[command(subcommand)]
    Serve(serve::Service),
    /// Show how a run is doing, or how it ended
    Status(status::Arguments),
    /// Return once another job has finished a dataset or a model
    Wait(wait::Arguments),
    /// Print the script with which a shell completes these commands
    Completions(completions::Arguments),
    /// Print the manual page, in roff
    Manual,
}

#[derive(Subcommand)]
pub enum Prediction {
    /// The likeliest moves at each ply, knowing only what came before it
    Moves(predict_moves::Arguments),
    /// The chances of each result after a game's last move, taking it as still running
    Outcome(predict_outcome::Arguments),
}

impl Command {
    /// What traces call this process.
    pub fn service_name(&self) -> &'static str {
        match self {
            Self::Serve(serve::Service::Coordinator(_)) => "chessprint-coordinator",
            Self::Serve(serve::Service::Ingest(_)) => "chessprint-ingest",
            Self::Serve(serve::Service::Worker(_)) => "chessprint-worker",
            Self::Serve(serve::Service::Api(_)) => "chessprint-api",
            _ => "chessprint",
        }
    }

    pub fn execute(self, common: &Common) -> Result<()> {
        match self {
            Self::Run(arguments) => arguments.execute(common),
            Self::Fetch(arguments) => arguments.execute(common),
            Self::Games(arguments) => arguments.execute(common),
            Self::Ingest(arguments) => arguments.execute(common),
            Self::Players(arguments) => arguments.execute(common),
            Self::Train(arguments) => arguments.execute(common),
            Self::Evaluate(arguments) => arguments.execute(common),
            Self::Compare(arguments) => arguments.execute(common),
            Self::Enroll(arguments) => arguments.execute(common),
            Self::Forget(arguments) => arguments.execute(common),
            Self::Identify(arguments) => arguments.execute(common),
            Self::Verify(arguments) => arguments.execute(common),
            Self::Similar(arguments) => arguments.execute(common),
            Self::Predict(Prediction::Moves(arguments)) => arguments.execute(common),
            Self::Predict(Prediction::Outcome(arguments)) => arguments.execute(common),
            Self::Reproduce(arguments) => arguments.execute(common),
            Self::Mimic(arguments) => arguments.execute(common),
            Self::Uci(arguments) => arguments.execute(common),
            Self::Export(arguments) => arguments.execute(common),
            Self::Embed(arguments) => arguments.execute(common),
            Self::Encode(arguments) => arguments.execute(common),
            Self::Bench(arguments) => arguments.execute(common),
            Self::Doctor(arguments) => arguments.execute(common),
            Self::Config(arguments) => arguments.execute(common),
            Self::Serve(service) => service.execute(common),
            Self::Status(arguments) => arguments.execute(common),
            Self::Wait(arguments) => arguments.execute(common),
            Self::Completions(arguments) => arguments.execute(common),
            Self::Manual => manual::execute(common),
        }
    }
}
