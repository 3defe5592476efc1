use anyhow::Result;

use crate::{
    Task,
    cli::flags::{Common, DeviceFlags, ReadingFlags, SelectionFlags, TaskArgument, TrainingFlags},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Whose presets apply [default: style, or that of --preset]
    task: Option<TaskArgument>,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    training: TrainingFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let mut options = common.options(&[&self.reading, &self.selection, &self.training, &self.device])?;
        if let Some(task) = self.task {
            options = options.set("task", Task::from(task).name());
        }
        let settings = options.layers.with_task_of_preset().resolve()?;
        let text = settings.to_toml()?;
        common.output().result(&settings, || text.lines().map(String::from))
    }
}
