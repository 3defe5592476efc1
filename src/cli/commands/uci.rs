use std::{
    io::{self, BufRead, Read},
    time::SystemTime,
};

use anyhow::{Result, ensure};
use chessprint_analysis::moves::Engine;
use chessprint_store::Seed;
use serde_json::json;

use super::predict_moves::MoverFlags;
use crate::{cli::flags::Common, loaded::LoneMover};

/// Far more than the moves of the longest possible game.
const MAX_LINE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    mover: MoverFlags,
    /// Draw each move by its chance, in place of the first choice
    #[arg(long)]
    sample: bool,
    /// Decides those draws [default: the time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let request = self.mover.request();
        let model = request.open_model(&common.options(&[&self.mover.device])?)?;
        let LoneMover { player, rating } = model.lone_mover(&request.question())?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let seed = Seed(self.seed.unwrap_or(now.as_nanos() as u64));
        let mut engine = Engine::new(model.predictor, player, rating, self.sample, seed);

        while let Some(command) = read_line()? {
            let Some(answers) = engine.handle_command(command.trim_start_matches('\u{feff}'))? else { break };
            for answer in answers {
                common.output().result(&json!({"line": answer}), || [answer])?;
            }
        }
        Ok(())
    }
}

/// `None` at the end of standard input.
fn read_line() -> Result<Option<String>> {
    let mut line = Vec::new();
    let length = io::stdin().lock().take(MAX_LINE).read_until(b'\n', &mut line)?;
    ensure!((length as u64) < MAX_LINE, "a line of UCI may be at most 1 MiB long");
    Ok((length > 0).then(|| String::from_utf8_lossy(&line).into_owned()))
}
