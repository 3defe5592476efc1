use std::{
    fmt::Display,
    net::{SocketAddr, TcpStream},
    path::PathBuf,
    thread,
    time::Duration,
};

use anyhow::Result;
use chessprint_analysis::style::Gallery;
use chessprint_dataset::MANIFEST;
use chessprint_store::{Location, Run};
use serde_json::json;

use crate::cli::{flags::Common, output::Output};

const RETRY_DELAY: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[group(required = true)]
pub struct Arguments {
    /// Until `ingest` has finished this dataset
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    /// Until this run has its model
    #[arg(long, value_name = "RUN")]
    model: Option<PathBuf>,
    /// Until `enroll` has finished this gallery
    #[arg(long, value_name = "GALLERY")]
    gallery: Option<PathBuf>,
    /// Until a service takes connections here
    #[arg(long, value_name = "IP:PORT")]
    listening: Option<SocketAddr>,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        common.settings(&[])?;
        if let Some(data) = &self.data {
            let manifest = Location::parse(data)?.join(MANIFEST);
            manifest.wait()?;
            print_ready(&manifest, common.output())?;
        }
        if let Some(run) = &self.model {
            let run = Run::at(run)?;
            run.model().wait_until(|| run.is_finished())?;
            print_ready(&run.model(), common.output())?;
        }
        if let Some(gallery) = &self.gallery {
            let manifest = Gallery::manifest_in(&Location::parse(gallery)?);
            manifest.wait()?;
            print_ready(&manifest, common.output())?;
        }
        if let Some(address) = &self.listening {
            while TcpStream::connect(address).is_err() {
                thread::sleep(RETRY_DELAY);
            }
            print_ready(address, common.output())?;
        }
        Ok(())
    }
}

fn print_ready(what: &dyn Display, output: Output) -> Result<()> {
    output.result(&json!({"ready": what.to_string()}), || [format!("{what} is there")])
}
