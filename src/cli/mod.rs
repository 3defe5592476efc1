//! The command line: arguments in, and text or JSON out.

mod annotated_pgn;
mod commands;
mod flags;
mod invocation;
mod output;
mod platform;
mod reasons;
mod report;
mod run_flags;
mod services;
mod supervisor;
mod table;

use std::{ffi::OsString, process::ExitCode};

use clap::Parser;

use self::{commands::Command, flags::Common};
use crate::{Error, Options};

const VERSION: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    " (commit ",
    env!("BUILT_COMMIT"),
    ", features: ",
    env!("BUILT_FEATURES"),
    ")"
);

/// Learns from chess games who is playing, what they will play, and how a game will end.
#[derive(Parser)]
#[command(version = VERSION, after_help = "To see it all work on simulated players: chessprint run")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

/// Makes this program the whole `chessprint` command, with `options` under whatever its user sets.
///
/// This is how a [network of your own](Options::network) gets to a cluster: the same binary then runs as
/// `serve coordinator`, `serve ingest` and `serve worker`. Call it once, from `main`. Unlike the jobs it reads the
/// process's arguments and variables, prints, handles signals, and may start the program again as its workers.
pub fn run_command_line(options: Options) -> ExitCode {
    ExitCode::from(execute(options))
}

/// The same inside an interpreter, whose own program and arguments are not the command's. Returns the exit status.
///
/// `launcher` is the words that start the command again, such as `python -m chessprint`.
pub fn run_command_line_in(launcher: Vec<OsString>, arguments: Vec<OsString>, options: Options) -> u8 {
    invocation::set(launcher, arguments);
    execute(options)
}

fn execute(options: Options) -> u8 {
    let Arguments { command, common } = Arguments::parse_from(invocation::words());
    // The exporter of traces builds a client at once.
    chessprint_store::s3::prepare_tls();
    let telemetry = chessprint_telemetry::init(command.service_name());
    chessprint_telemetry::limits::raise_open_files();
    let common = common.over(options.clone());
    let outcome = options.run(|| match command.execute(&common) {
        // Whoever read the output, such as `head`, has seen enough.
        Err(error) if error.is::<output::Closed>() => Ok(()),
        outcome => outcome,
    });

    let Err(error) = outcome else { return 0 };
    let (label, status) = match error {
        Error::Cancelled(_) => ("stopped", platform::RUN_AGAIN),
        Error::Usage(_) => ("error", 2),
        Error::Failed(_) => ("error", 1),
    };
    telemetry.log_exit(label, &error.to_string());
    status
}
