use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_store::Partition;
use chessprint_telemetry::counted;

use crate::{
    EnrollRequest, Enrolled,
    cli::flags::{Common, DeviceFlags, PrivacyFlags, ReadingFlags},
    jobs::enroll::enroll_part,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file, a folder, a dataset, - for standard input, an http(s) or s3 URL, lichess:2018-01..2022-12, hf:2022-03, lichess:@NAME or chesscom:@NAME
    #[arg(value_name = "SOURCE", required_unless_present = "data", conflicts_with = "data")]
    sources: Vec<OsString>,
    /// Enrol the players of a folder that `ingest` wrote, in place of sources
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    /// A folder that `train` wrote
    #[arg(long, value_name = "RUN", required_unless_present_any = ["add", "merge"])]
    model: Option<PathBuf>,
    /// The gallery's folder; without --add or --merge, a gallery that is already there is replaced
    #[arg(long, value_name = "GALLERY")]
    out: PathBuf,
    /// Keep the gallery's model and players, and add those whom it lacks
    #[arg(long)]
    add: bool,
    /// Keep the gallery's model and players, add those whom it lacks, and add the new games of those whom it has
    #[arg(long, conflicts_with_all = ["add", "replace", "part"])]
    merge: bool,
    /// With --add: anyone who is already enrolled gets a vector of the new games alone; without it: a repeated command drops added players
    #[arg(long)]
    replace: bool,
    /// Enrol only this player of the sources; may be given many times
    #[arg(long, value_name = "NAME", conflicts_with = "data")]
    player: Vec<String>,
    /// Enrol only players with at least this many games [default: 1]
    #[arg(long, value_name = "N")]
    min_games: Option<u32>,
    /// Use only each player's latest N games
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    latest: Option<u32>,
    /// Ignore each player's first K moves, here and in `identify` [default: 0]
    #[arg(long, value_name = "K")]
    skip_moves: Option<u32>,
    /// Only embed share I of N of the players, counting from 0; the same command without --part then finishes
    #[arg(long, value_name = "I/N")]
    part: Option<Partition>,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    privacy: PrivacyFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.reading, &self.privacy, &self.device])?;
        let Self {
            sources,
            data,
            model,
            out,
            add,
            merge,
            replace,
            player: players,
            min_games,
            latest,
            skip_moves,
            ..
        } = self;
        let request = EnrollRequest {
            sources,
            data,
            model,
            out,
            add,
            merge,
            replace,
            players,
            min_games: min_games.unwrap_or(0),
            latest,
            skip_moves,
        };
        if let Some(part) = self.part {
            let done = enroll_part(&request, part, &options)?;
            let files = counted(done.files, "file");
            let words = format!("This part is done: {files} of vectors in {}", done.gallery.display());
            return common.output().result(&done, || [words]);
        }
        let enrolled = crate::enroll(&request, &options)?;
        common.output().result(&enrolled, || [words(&request, &enrolled)])
    }
}

fn words(request: &EnrollRequest, enrolled: &Enrolled) -> String {
    let Enrolled { players_enrolled, players_known, players_in_gallery, gallery, .. } = enrolled;
    if request.merge {
        let new = counted(players_enrolled - enrolled.players_updated, "new player");
        let updated = counted(enrolled.players_updated, "known player");
        return format!(
            "Merged {new} and the new games of {updated} into {}, which now has {players_in_gallery}.",
            gallery.display()
        );
    }
    let words = format!("Enrolled {} in {}", counted(*players_enrolled, "player"), gallery.display());
    if !request.add {
        let added = players_in_gallery - players_enrolled;
        if added == 0 {
            return words;
        }
        return format!("{words}, and kept {}. --replace drops those.", counted(added, "added player"));
    }
    let fate = if request.replace { "replaced" } else { "left as they were" };
    format!("{words}, which now has {players_in_gallery}. Those already there ({players_known}) were {fate}.")
}
