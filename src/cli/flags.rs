//! Flags that several commands share. Nearly all are short ways to write a setting.

use std::{env, ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_config::{Layers, Settings, misuse};
use clap::Args;

use super::{invocation, output::Output};
use crate::{Options, Task};

/// Flags that are short ways to write settings.
pub trait Flags {
    fn apply(&self, layers: &mut Layers);
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum TaskArgument {
    /// Vectors that tell players apart
    Style,
    /// The move that a player will make
    Moves,
    /// Who will win a game
    Outcome,
}

impl From<TaskArgument> for Task {
    fn from(argument: TaskArgument) -> Self {
        match argument {
            TaskArgument::Style => Self::Style,
            TaskArgument::Moves => Self::Moves,
            TaskArgument::Outcome => Self::Outcome,
        }
    }
}

/// For the flag of a group that one command has no use for.
pub fn refused(flag: clap::Arg, reason: &'static str) -> clap::Arg {
    flag.hide(true).value_parser(move |_: &str| Err::<String, _>(reason))
}

/// Declares a group of flags under a heading of `--help`. Each is `name: "placeholder" => "the setting's key"`. A second
/// block holds switches, which have no placeholder.
macro_rules! flags {
    ($group:ident, $heading:literal {
        $($(#[$doc:meta])+ $name:ident: $placeholder:literal => $key:literal,)*
    } $({ $($(#[$switch_doc:meta])+ $switch:ident => $switch_key:literal,)* })?) => {
        #[derive(Args)]
        pub struct $group {
            $($(#[$doc])+ #[arg(long, value_name = $placeholder, help_heading = $heading)] $name: Option<String>,)*
            $($($(#[$switch_doc])+ #[arg(long, help_heading = $heading)] $switch: bool,)*)?
        }

        impl Flags for $group {
            fn apply(&self, layers: &mut Layers) {
                let flag = |name: &str| format!("--{}", name.replace('_', "-"));
                $(if let Some(value) = &self.$name { layers.set($key, value, &flag(stringify!($name))); })*
                $($(if self.$switch { layers.set($switch_key, "true", &flag(stringify!($switch))); })*)?
            }
        }
    };
}

flags! { ReadingFlags, "Reading" {
    /// Read only the first N games of each source
    max_games: "N" => "sources.max_games",
    /// Keep downloads in this folder, so that a second pass needs none
    cache: "DIR" => "sources.cache",
    /// The code page of the games, such as windows-1251; UTF-8, UTF-16 and Windows-1252 need none
    encoding: "NAME" => "sources.encoding",
} {
    /// Keep what is whole in a cut-off or damaged file
    allow_partial => "sources.allow_partial",
}}

flags! { ThresholdFlags, "Selection" {
    /// Who is selected: active (20 games or more), thesis, or all [default: active]
    select: "RULE" => "select.rule",
    /// The fewest games that a player may have
    min_games: "N" => "select.min_games",
    /// Count only these speeds, such as blitz,rapid
    speed: "SPEEDS" => "select.speeds",
    /// Count only games from this year, month or day on
    since: "DATE" => "select.since",
    /// Count only games up to this year, month or day
    until: "DATE" => "select.until",
    /// Select only players whose mean rating is above this
    rating_above: "ELO" => "select.rating_above",
    /// Select only players whose mean rating is below this
    rating_below: "ELO" => "select.rating_below",
}}

flags! { PrivacyFlags, "Selection" {
    /// Leave out the players named in this file, one on each line
    exclude: "FILE" => "select.exclude",
    /// Replace names by hashes keyed with the secret in this file
    pseudonymise: "KEY_FILE" => "select.pseudonymise",
}}

flags! { TrainingFlags, "Training" {
    /// The network and its schedule; `chessprint config TASK --preset NAME` shows one [default: compact]
    preset: "NAME" => "preset",
    /// How many steps to train for
    steps: "N" => "train.steps",
    /// Decides the first weights and the batches
    seed: "N" => "train.seed",
    /// The share of players kept out of training; for outcome, of games [default: 0.2]
    holdout: "SHARE" => "train.holdout",
}}

flags! { WorkerFlags, "Computing" {
    /// Worker processes: one for each GPU, or sharing the cores [default: 1]
    workers: "N" => "runtime.workers",
}}

flags! { PriorFlags, "Probabilities" {
    /// The chance beforehand that the player is in the gallery, or that the two are one [default: 0.5]
    prior: "CHANCE" => "identify.prior",
}}

flags! { EvaluationFlags, "Evaluation" {} {
    /// Measure only the headline, and write it as report-quick
    quick => "evaluate.quick",
}}

flags! { SecurityFlags, "Services" {} {
    /// Let anyone who can connect use the services, without a token
    insecure => "services.insecure",
}}

flags! { DeviceFlags, "Computing" {
    /// auto, cpu or cuda:N [default: auto]
    device: "DEVICE" => "runtime.device",
} {
    /// Use stock candle operations in place of our own, which is far slower
    plain => "runtime.plain",
}}

#[derive(Args)]
pub struct SelectionFlags {
    #[command(flatten)]
    thresholds: ThresholdFlags,
    #[command(flatten)]
    privacy: PrivacyFlags,
    /// Select only this player; may be given many times
    #[arg(long, value_name = "NAME", help_heading = "Selection")]
    player: Vec<String>,
}

impl Flags for SelectionFlags {
    fn apply(&self, layers: &mut Layers) {
        self.thresholds.apply(layers);
        self.privacy.apply(layers);
        if !self.player.is_empty() {
            layers.set_list("select.players", &self.player, "--player");
        }
    }
}

#[derive(Args)]
pub struct SourceFlags {
    /// A file, a folder, a dataset, - for standard input, an http(s) or s3 URL, lichess:2018-01..2022-12, hf:2022-03, lichess:@NAME or chesscom:@NAME
    #[arg(value_name = "SOURCE", required = true)]
    pub sources: Vec<OsString>,
    #[command(flatten)]
    pub reading: ReadingFlags,
}

// The flags that every command takes.
#[derive(Args)]
pub struct Common {
    /// Print only JSON Lines
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// A TOML file of settings
    #[arg(long, global = true, value_name = "FILE", help_heading = "General")]
    config: Option<PathBuf>,
    /// Set any setting; `chessprint config` lists them
    #[arg(long, global = true, value_name = "KEY=VALUE", help_heading = "General")]
    set: Vec<String>,
    /// How many threads to use [default: every core]
    #[arg(long, global = true, value_name = "N", help_heading = "General")]
    threads: Option<String>,
    /// What the program itself sets, under all of the above.
    #[arg(skip)]
    program: Options,
}

impl Common {
    /// With the program's own options as the lowest layer.
    pub fn over(self, program: Options) -> Self {
        Self { program, set: every_set_flag(), ..self }
    }

    pub fn output(&self) -> Output {
        if self.json { Output::Json } else { Output::Words }
    }

    /// All that the user has set: in `--config`, then in variables, then in `flags`, and last with `--set`.
    pub fn options(&self, flags: &[&dyn Flags]) -> Result<Options> {
        let mut options = self.program.clone();
        let layers = &mut options.layers;
        if let Some(path) = &self.config {
            layers.file(path)?;
        }
        let as_text = |text: OsString| text.to_string_lossy().into_owned();
        layers.variables(env::vars_os().map(|(name, value)| (as_text(name), as_text(value))))?;
        for group in flags {
            group.apply(layers);
        }
        if let Some(threads) = &self.threads {
            layers.set("runtime.threads", threads, "--threads");
        }
        for assignment in &self.set {
            let Some((key, value)) = assignment.split_once('=') else {
                misuse!("--set {assignment}: expected KEY=VALUE")
            };
            layers.set(key.trim(), value, "--set");
        }
        Ok(options)
    }

    /// The same, resolved. A command that needs no setting still calls this, so that a wrong one is refused.
    pub fn settings(&self, flags: &[&dyn Flags]) -> Result<Settings> {
        self.options(flags)?.settings()
    }
}

/// The value of each `--set`. Of those before a command's name and those after it, clap keeps only the latter. It has
/// checked the line, and lets no other flag's value begin with a dash.
fn every_set_flag() -> Vec<String> {
    let mut words = invocation::words()
        .into_iter()
        .map(|word| word.to_string_lossy().into_owned())
        .take_while(|word| word != "--");
    let mut assignments = Vec::new();
    while let Some(word) = words.next() {
        if word == "--set" {
            assignments.extend(words.next());
        } else if let Some(assignment) = word.strip_prefix("--set=") {
            assignments.push(assignment.into());
        }
    }
    assignments
}
