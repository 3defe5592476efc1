//! The `chessprint` command: arguments and wiring.

mod commands;
mod examination;
mod listing;
mod options;
mod output;
mod platform;
mod recipe;
mod run_arguments;
mod services;
mod tables;
mod workers;

use std::process::ExitCode;

use chessprint_store::Usage;
use clap::Parser;

use crate::{
    commands::{Command, Interrupted},
    options::Common,
    platform::RUN_AGAIN,
};

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("BUILT_FROM"), ")");

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Learns from chess games who is playing, what they will play, and how a game will end.
#[derive(Parser)]
#[command(version = VERSION, after_help = "To see it all work on simulated players: chessprint run")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    platform::prepare_process();
    let Arguments { command, common } = Arguments::parse();
    chessprint_store::s3::prepare_tls();
    let telemetry = chessprint_telemetry::init(command.service_name());
    let Err(error) = command.execute(&common.with_every_set()) else { return ExitCode::SUCCESS };
    // Whoever read the output, such as `head`, has seen enough.
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    let (label, status) = match () {
        () if error.is::<Interrupted>() => ("stopped", RUN_AGAIN),
        () if error.is::<Usage>() => ("error", 2),
        () => ("error", 1),
    };
    telemetry.last_word(label, &format!("{error:#}"));
    ExitCode::from(status)
}
