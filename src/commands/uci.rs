use std::{
    io::{self, BufRead, Read},
    time::SystemTime,
};

use anyhow::{Result, ensure};
use chessprint_analysis::moves::Engine;
use chessprint_store::Seed;
use serde_json::json;

use super::predict_moves::Mover;
use crate::options::Common;

/// Far more than the moves of the longest possible game.
const MAX_LINE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    mover: Mover,
    /// Draw each move by its chance, in place of the first choice
    #[arg(long)]
    sample: bool,
    /// Decides those draws [default: the time]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (_, predictor, cast) = self.mover.open(common, &[])?;
        let (persona, rating) = self.mover.alone(&cast);
        let seed = self
            .seed
            .unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64);
        let (mut engine, mut line) =
            (Engine::new(predictor, persona, rating, self.sample, Seed(seed)), Vec::new());
        while io::stdin().lock().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
            ensure!((line.len() as u64) < MAX_LINE, "a line of UCI may be at most 1 MiB long");
            let Some(answers) = engine.hear(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}'))?
            else {
                break;
            };
            answers
                .into_iter()
                .try_for_each(|answer| common.output().result(&json!({"line": answer}), || [answer]))?;
            line.clear();
        }
        Ok(())
    }
}
