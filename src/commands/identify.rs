use std::path::PathBuf;

use anyhow::Result;
use chessprint_analysis::{Answer, Gallery, Match};
use chessprint_nn::Backend;
use chessprint_telemetry::counted;

use crate::{
    options::{Common, Computing, Prior, Sources},
    output::chance,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// A folder that `enroll` wrote
    #[arg(long, value_name = "GALLERY")]
    gallery: PathBuf,
    /// Ask only about this player
    #[arg(long, value_name = "NAME")]
    player: Option<String>,
    /// How many matches to give for each player
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,
    #[command(flatten)]
    prior: Prior,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let settings = common.settings(&[&self.sources.reading, &self.prior, &self.computing])?;
        let gallery = Gallery::open(&self.gallery, Backend::open(&settings.runtime)?)?;
        let sources = self.sources.resolve(&settings)?;
        let queries = gallery.profiler(self.player.as_deref()).profiles(&sources, &settings.sources)?;
        let answers = gallery.identify(&queries.0, self.top as usize, settings.identify.prior)?;
        let tainted = answers.iter().filter(|answer| answer.enrolled_games > 0).count();
        if tainted > 0 {
            let players = counted(tainted, "player");
            tracing::warn!(
                "the scores of {players} are too good: some of their games are in the gallery itself"
            );
        }
        if answers.iter().any(|answer| answer.nobody_probability.is_none()) {
            warn_of_no_calibration();
        }
        answers.iter().try_for_each(|answer| common.output().result(answer, || words(answer)))
    }
}

pub fn warn_of_no_calibration() {
    tracing::warn!("this model gives no probabilities: fewer than ten players were there to calibrate it on");
}

fn words(answer: &Answer<'_>) -> Vec<String> {
    let verdict = match (&answer.likeliest, answer.likeliest_probability) {
        (Some(player), Some(probability)) => format!("{player} ({})", chance(probability)),
        (Some(player), None) => player.clone(),
        (None, _) => "nobody in this gallery".into(),
    };
    let line = |Match { player, score, probability, .. }: &Match| {
        format!("  {:>4}  {score:>6.3}  {player}", probability.map(chance).unwrap_or_default())
    };
    let nobody = answer
        .nobody_probability
        .map(|nobody| format!("  {:>4}          nobody in this gallery", chance(nobody)));
    let head =
        format!("{}, from {}, is likeliest to be {verdict}:", answer.player, counted(answer.games, "game"));
    [head].into_iter().chain(answer.matches.iter().map(line)).chain(nobody).collect()
}
