use std::path::PathBuf;

use anyhow::Result;
use chessprint_telemetry::counted;

use crate::{
    Identification, IdentifyRequest, Match,
    cli::{
        flags::{Common, DeviceFlags, PriorFlags, SourceFlags},
        output::chance,
        reasons,
    },
};

/// The answers for more players scroll off a terminal.
const SCREEN_PLAYERS: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: SourceFlags,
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
    prior: PriorFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.input.reading, &self.prior, &self.device])?;
        let request = IdentifyRequest {
            sources: self.input.sources,
            gallery: self.gallery,
            player: self.player,
            top: self.top as usize,
        };
        let output = common.output();
        let identifications = crate::identify(&request, &options)?;
        for identification in &identifications {
            output.result(identification, || words(identification))?;
        }
        if identifications.len() > SCREEN_PLAYERS {
            output.say(&format!(
                "Those were {} players. --player NAME asks about one.",
                identifications.len()
            ))?;
        }
        Ok(())
    }
}

fn words(identification: &Identification) -> Vec<String> {
    let likeliest = match (&identification.likeliest, identification.likeliest_probability) {
        (Some(player), Some(probability)) => format!("{player} ({})", chance(probability)),
        (Some(player), None) => player.clone(),
        (None, _) => "nobody in this gallery".into(),
    };
    let games = counted(identification.games, "game");
    let mut lines = vec![format!("{}, from {games}, is likeliest to be {likeliest}:", identification.player)];
    for Match { player, score, probability, .. } in &identification.matches {
        lines.push(format!("  {:>4}  {score:>6.3}  {player}", probability.map(chance).unwrap_or_default()));
    }
    if let Some(nobody) = identification.nobody_probability {
        lines.push(format!("  {:>4}          nobody in this gallery", chance(nobody)));
    }
    if let Some(nearest) = identification.matches.first() {
        lines.extend(reasons::words(&nearest.player, &nearest.why));
    }
    lines
}
