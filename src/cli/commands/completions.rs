use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::flags::Common;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read it
    shell: Shell,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::cli::Arguments::command(), "chessprint", &mut script);
        common.output().document(&String::from_utf8(script)?)
    }
}
