//! Flags that several commands share. Nearly all are short ways to write a setting.

use std::{env, ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_dataset::Source;
use chessprint_store::{Run, Settings, misuse, settings::Layers};
use clap::{Args, ValueEnum};

use crate::output::Output;

/// Flags that put their values among the settings.
pub trait Flags {
    fn apply(&self, layers: &mut Layers);
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Task {
    /// Vectors that tell players apart
    Style,
    /// The move that a player will make
    Moves,
    /// Who will win a game
    Outcome,
}

impl Task {
    /// Makes it the task, whatever `layers` say.
    pub fn over(self, mut layers: Layers) -> Layers {
        self.to_possible_value()
            .into_iter()
            .for_each(|name| layers.set("task", name.get_name(), "the command"));
        layers
    }
}

/// For the flag of a group that one command has no use for.
pub fn refused(flag: clap::Arg, reason: &'static str) -> clap::Arg {
    flag.hide(true).value_parser(move |_: &str| Err::<String, _>(reason))
}

/// Declares a group of flags, each `name: "placeholder" => "key"`, or without a placeholder a switch.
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
                $(self.$name.iter().for_each(|value| layers.set($key, value, &flag(stringify!($name))));)*
                $($(if self.$switch { layers.set($switch_key, "true", &flag(stringify!($switch))); })*)?
            }
        }
    };
}

flags! { Reading, "Reading" {
    /// Read only the first N games of each source
    max_games: "N" => "sources.max_games",
    /// Keep downloads in this folder, so that a second pass needs none
    cache: "DIR" => "sources.cache",
} {
    /// Keep what is whole in a cut-off or damaged file
    allow_partial => "sources.allow_partial",
}}

flags! { Thresholds, "Selection" {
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

flags! { Privacy, "Selection" {
    /// Leave out the players named in this file, one on each line
    exclude: "FILE" => "select.exclude",
    /// Replace names by hashes keyed with the secret in this file
    pseudonymise: "KEY_FILE" => "select.pseudonymise",
}}

flags! { Training, "Training" {
    /// The network and its schedule; `chessprint config TASK --preset NAME` shows one [default: compact]
    preset: "NAME" => "preset",
    /// How many steps to train for
    steps: "N" => "train.steps",
    /// Decides the first weights and the batches
    seed: "N" => "train.seed",
    /// The share of players kept out of training; for outcome, of games [default: 0.2]
    holdout: "SHARE" => "train.holdout",
}}

flags! { Team, "Computing" {
    /// Worker processes: one for each GPU, or sharing the cores [default: 1]
    workers: "N" => "runtime.workers",
}}

flags! { Prior, "Probabilities" {
    /// The chance beforehand that the player is in the gallery, or that the two are one [default: 0.5]
    prior: "CHANCE" => "identify.prior",
}}

flags! { Security, "Services" {} {
    /// Let anyone who can connect use the services, without a token
    insecure => "services.insecure",
}}

flags! { Computing, "Computing" {
    /// auto, cpu or cuda:N [default: auto]
    device: "DEVICE" => "runtime.device",
} {
    /// Use stock candle operations in place of our own, which is far slower
    plain => "runtime.plain",
}}

#[derive(Args)]
pub struct Selecting {
    #[command(flatten)]
    thresholds: Thresholds,
    #[command(flatten)]
    privacy: Privacy,
    /// Select only this player; may be given many times
    #[arg(long, value_name = "NAME", help_heading = "Selection")]
    player: Vec<String>,
}

impl Flags for Selecting {
    fn apply(&self, layers: &mut Layers) {
        self.thresholds.apply(layers);
        self.privacy.apply(layers);
        if !self.player.is_empty() {
            layers.set_list("select.players", &self.player, "--player");
        }
    }
}

#[derive(Args)]
pub struct Sources {
    /// A file, a folder, - for standard input, an http(s) or s3 URL, lichess:2018-01..2022-12 or lichess:@NAME
    #[arg(value_name = "SOURCE", required = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    pub reading: Reading,
}

impl Sources {
    pub fn resolve(&self, settings: &Settings) -> Result<Vec<Source>> {
        Source::resolve(&self.arguments, &settings.sources)
    }
}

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
}

impl Common {
    /// Of the `--set`s before a command's name and those after it, clap keeps only the latter. It has checked the
    /// line, and lets no other flag's value begin with a dash.
    pub fn with_every_set(mut self) -> Self {
        let mut words = env::args_os().map(|word| word.to_string_lossy().into_owned());
        self.set.clear();
        while let Some(word) = words.next().filter(|word| word != "--") {
            self.set.extend(if word == "--set" {
                words.next()
            } else {
                word.strip_prefix("--set=").map(Into::into)
            });
        }
        self
    }

    pub fn output(&self) -> Output {
        if self.json { Output::Json } else { Output::Words }
    }

    /// The settings of this process.
    pub fn settings(&self, flags: &[&dyn Flags]) -> Result<Settings> {
        adopt(&self.layers(flags)?)
    }

    /// The same, over those of a run's settings that say how it is evaluated and used.
    pub fn settings_from(&self, run: &Run, flags: &[&dyn Flags]) -> Result<Settings> {
        let mut layers = Layers::default();
        let own = run.settings()?;
        ["evaluate.", "repertoire."].into_iter().try_for_each(|section| layers.inherit(&own, section))?;
        adopt(&layers.under(self.layers(flags)?))
    }

    /// All that the user has set.
    pub fn layers(&self, flags: &[&dyn Flags]) -> Result<Layers> {
        let mut layers = Layers::default();
        self.config.iter().try_for_each(|path| layers.file(path))?;
        layers.variables(
            env::vars_os()
                .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())),
        )?;
        flags.iter().for_each(|flags| flags.apply(&mut layers));
        self.threads.iter().for_each(|threads| layers.set("runtime.threads", threads, "--threads"));
        for assignment in &self.set {
            let Some((key, value)) = assignment.split_once('=') else {
                misuse!("--set {assignment}: expected KEY=VALUE")
            };
            layers.set(key.trim(), value, "--set");
        }
        Ok(layers)
    }
}

/// Resolves the settings of this process, and sizes the thread pool by them.
pub fn adopt(layers: &Layers) -> Result<Settings> {
    let settings = layers.resolve()?;
    rayon::ThreadPoolBuilder::new().num_threads(settings.runtime.threads).build_global()?;
    Ok(settings)
}
