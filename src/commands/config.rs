use anyhow::Result;

use crate::options::{Common, Computing, Reading, Selecting, Training};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    selecting: Selecting,
    #[command(flatten)]
    training: Training,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let settings = common.settings(&[&self.reading, &self.selecting, &self.training, &self.computing])?;
        let text = settings.to_toml()?;
        common.output().result(&settings, || text.lines().map(String::from))
    }
}
