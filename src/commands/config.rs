use anyhow::Result;

use crate::options::{Common, Computing, Reading, Selecting, Task, Training, adopt};

#[derive(clap::Args)]
pub struct Arguments {
    /// Whose presets apply [default: style]
    task: Option<Task>,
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
        let layers = common.layers(&[&self.reading, &self.selecting, &self.training, &self.computing])?;
        let settings = adopt(&self.task.into_iter().fold(layers, |layers, task| task.over(layers)))?;
        let text = settings.to_toml()?;
        common.output().result(&settings, || text.lines().map(String::from))
    }
}
