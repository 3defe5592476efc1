use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use chessprint_analysis::{Earlier, Enrolled, Enrolment, Gallery, ModelFile};
use chessprint_dataset::{Dataset, Source};
use chessprint_ingest::Ingest;
use chessprint_models::Opening;
use chessprint_nn::Backend;
use chessprint_store::{
    Place, Run, Settings, Share,
    folder::{self, Kind},
    misuse,
    settings::Layers,
};
use chessprint_telemetry::counted;
use serde_json::json;

use crate::options::{Common, Computing, Privacy, Reading, adopt};

/// With a number, the name of a temporary dataset in the gallery's folder.
const SPOOL: &str = "games-";

#[derive(clap::Args)]
pub struct Arguments {
    /// A file, a folder, - for standard input, an http(s) or s3 URL, lichess:2018-01..2022-12 or lichess:@NAME
    #[arg(value_name = "SOURCE", required_unless_present = "data", conflicts_with = "data")]
    sources: Vec<OsString>,
    /// Enrol the players of a folder that `ingest` wrote, in place of sources
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    /// A folder that `train` wrote
    #[arg(long, value_name = "RUN", required_unless_present = "add")]
    model: Option<PathBuf>,
    /// The gallery's folder; without --add, a gallery that is already there is replaced
    #[arg(long, value_name = "GALLERY")]
    out: PathBuf,
    /// Keep the gallery's model and players, and add those whom it lacks
    #[arg(long)]
    add: bool,
    /// With --add: anyone who is already enrolled gets a vector of the new games alone
    #[arg(long, requires = "add")]
    replace: bool,
    /// Enrol only this player of the sources; may be given many times
    #[arg(long, value_name = "NAME", conflicts_with = "data")]
    player: Vec<String>,
    /// Enrol only players with at least this many games
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_games: u32,
    /// Use only each player's latest N games
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    latest: Option<u32>,
    /// Ignore each player's first K moves, here and in `identify` [default: 0]
    #[arg(long, value_name = "K")]
    skip_moves: Option<u32>,
    /// Only embed share I of N of the players, counting from 0; the same command without --part then finishes
    #[arg(long, value_name = "I/N")]
    part: Option<Share>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    privacy: Privacy,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let mut everyone = Layers::default();
        for (key, value) in [("select.rule", "all"), ("select.bots", "true"), ("select.self_play", "true")] {
            everyone.set(key, value, "enroll");
        }
        everyone.set_list("select.players", &self.player, "--player");
        let settings =
            adopt(&everyone.under(common.layers(&[&self.reading, &self.privacy, &self.computing])?))?;
        if self.data.is_some()
            && !(settings.select.exclude.is_empty() && settings.select.pseudonymise.is_empty())
        {
            misuse!("select.exclude and select.pseudonymise do not change a dataset: give them to `ingest`");
        }
        let backend = Backend::open(&settings.runtime)?;
        let given = self.model.as_ref().map(|run| ModelFile::of(&Run::open(run)?, backend)).transpose()?;
        let earlier = self.add.then(|| Gallery::open(&self.out, backend)).transpose()?;
        let Some(file) = given.as_ref().or(earlier.as_ref().map(|gallery| &gallery.file)) else {
            misuse!("a new gallery needs --model")
        };
        let skip_moves = self.skip_moves.or(earlier.as_ref().map(Gallery::skip_moves)).unwrap_or(0);
        if earlier.as_ref().is_some_and(|gallery| !gallery.takes(file, skip_moves)) {
            misuse!("{} was made with another --model or --skip-moves: leave those out", self.out.display());
        }
        if ![0, Opening::MOVES.into()].contains(&skip_moves) {
            tracing::warn!(
                "probabilities are fitted for skipping 0 or {} moves, and are rough otherwise",
                Opening::MOVES
            );
        }
        let folder = earlier.as_ref().and_then(|gallery| gallery.folder().path()).unwrap_or(&self.out);
        let mut claim = folder::claim(folder, Kind::Gallery)?;
        if self.part.is_some() {
            claim.share();
        }

        // Sources become a dataset for the while, which drops duplicates and bounds the memory.
        let spool = folder.join(format!("{SPOOL}{}", self.part.unwrap_or(Share::ALL).index()));
        let (dataset, mut row) = self.dataset(&spool, &settings)?;
        let latest = self.latest.unwrap_or(u32::MAX);
        let enrolment =
            Enrolment { file, dataset: &dataset, folder, skip_moves, min_games: self.min_games, latest };
        let done = self.enrol(&enrolment, earlier.as_ref(), &mut row);
        drop(dataset);
        // The last command also removes what stopped parts have left.
        let is_over = |path: &PathBuf| *path == spool || self.part.is_none();
        spools(folder)?.into_iter().filter(is_over).try_for_each(fs::remove_dir_all)?;
        let words = done?;
        common.output().result(&row, || [words])
    }

    /// The players, and what there is to report of reading them.
    fn dataset(&self, spool: &Path, settings: &Settings) -> Result<(Dataset, serde_json::Value)> {
        let skipped = match &self.data {
            Some(_) => Default::default(),
            None => {
                Ingest::new(&Source::resolve(&self.sources, &settings.sources)?, settings, spool)?
                    .run()?
                    .skipped
            }
        };
        let dataset = Dataset::open(self.data.as_deref().unwrap_or(spool))?;
        let row = json!({"players_seen": dataset.counts().len(), "skipped": skipped});
        Ok((dataset, row))
    }

    /// Adds the outcome to `row`, and returns it in words.
    fn enrol(
        &self,
        enrolment: &Enrolment<'_>,
        earlier: Option<&Gallery>,
        row: &mut serde_json::Value,
    ) -> Result<String> {
        let folder = enrolment.folder.display();
        if let Some(share) = self.part {
            let files = enrolment.prepare(share)?.len();
            row["files"] = files.into();
            return Ok(format!("This part is done: {} of vectors in {folder}", counted(files, "file")));
        }
        let Enrolled { players, known, in_gallery } = enrolment.finish(match earlier {
            Some(gallery) if self.replace => Earlier::Updated(gallery),
            Some(gallery) => Earlier::Kept(gallery),
            None => Earlier::Dropped,
        })?;
        (row["players_enrolled"], row["players_known"]) = (players.into(), known.into());
        row["players_in_gallery"] = in_gallery.into();
        let words = format!("Enrolled {} in {folder}", counted(players, "player"));
        let fate = if self.replace { "replaced" } else { "left as they were" };
        Ok(match earlier {
            Some(_) => {
                format!("{words}, which now has {in_gallery}. Those already there ({known}) were {fate}.")
            }
            None => words,
        })
    }
}

/// The temporary datasets in a gallery's folder.
fn spools(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = Place::on_disk(folder).list()?.into_iter();
    let numbered =
        names.filter(|name| name.strip_prefix(SPOOL).is_some_and(|rest| rest.parse::<usize>().is_ok()));
    Ok(numbered
        .map(|name| folder.join(name))
        .filter(|path| path.join(Kind::Data.marker()).exists())
        .collect())
}
