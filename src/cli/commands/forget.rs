use std::path::PathBuf;

use anyhow::Result;
use chessprint_config::Layers;
use clap::ArgGroup;

use crate::{
    ForgetRequest, Forgetting,
    cli::flags::{Common, Flags},
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("places").required(true).multiple(true))]
pub struct Arguments {
    /// Who is to be removed, and kept out from now on
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// From a folder that `enroll` wrote
    #[arg(long, value_name = "GALLERY", group = "places")]
    gallery: Option<PathBuf>,
    /// From a folder or S3 URL that `ingest` wrote
    #[arg(long, value_name = "DATA", group = "places")]
    data: Option<PathBuf>,
    /// From the reports in a folder or S3 URL that `train` wrote
    #[arg(long, value_name = "RUN", group = "places")]
    model: Option<PathBuf>,
    /// The file with the secret by which the names were replaced, if they were
    #[arg(long, value_name = "KEY_FILE")]
    pseudonymise: Option<String>,
}

impl Flags for Arguments {
    fn apply(&self, layers: &mut Layers) {
        if let Some(file) = &self.pseudonymise {
            layers.set("select.pseudonymise", file, "--pseudonymise");
        }
    }
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self])?;
        let request =
            ForgetRequest { names: self.names, gallery: self.gallery, data: self.data, model: self.model };
        let places = crate::forget(&request, &options)?;
        for place in &places {
            common.output().result(place, || words(place))?;
        }
        if places.iter().all(|place| place.players.is_empty() && place.removed.is_empty()) {
            common
                .output()
                .say("Nobody was found there. Unless they were forgotten before, check the spelling.")?;
        }
        common.output().say("Any other gallery, dataset, run, export or backup is as it was.")
    }
}

fn words(place: &Forgetting) -> Vec<String> {
    let mut lines = vec![format!("In {}:", place.folder)];
    if place.removed.is_empty() {
        lines.push("  nothing needed removing".into());
    }
    lines.extend(place.removed.iter().map(|what| format!("  removed {what}")));
    lines.extend(place.remaining.iter().map(|what| format!("  cannot remove {what}")));
    lines
}
