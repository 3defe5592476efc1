use std::{
    io::{self, BufRead, Read},
    iter,
    sync::mpsc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};
use chessprint_analysis::moves::{Engine, EngineOptions};
use chessprint_store::Seed;
use serde_json::json;

use super::predict_moves::MoverFlags;
use crate::{
    cli::{flags::Common, output::Output},
    loaded::LoneMover,
};

/// Far more than the moves of the longest possible game.
const MAX_LINE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    mover: MoverFlags,
    /// Draw each move by its chance, in place of the first choice
    #[arg(long)]
    sample: bool,
    /// Take as long over each move as the player might, but never lose on time
    #[arg(long)]
    human_time: bool,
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
        if self.human_time && !model.predictor.model.gives_think_time() {
            tracing::warn!("--human-time does nothing, since this model has not learnt how long moves take");
        }
        let mut options = EngineOptions::default();
        options.samples = self.sample;
        options.takes_human_time = self.human_time;
        options.rating = rating;
        converse(Engine::new(model.predictor, player, options, seed), common.output())
    }
}

/// Another thread reads the commands, so that one may come while the engine takes its time.
fn converse(mut engine: Engine, output: Output) -> Result<()> {
    let (sender, commands) = mpsc::sync_channel(0);
    thread::spawn(move || {
        iter::from_fn(|| read_line().transpose()).try_for_each(|line| sender.send(line).ok())
    });
    let print = |answers: Vec<String>| {
        answers.into_iter().try_for_each(|answer| output.result(&json!({"line": answer}), || [answer]))
    };
    loop {
        let wait = engine.due().map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        match commands.recv_timeout(wait) {
            Ok(command) => match engine.handle_command(command?.trim_start_matches('\u{feff}'))? {
                Some(answers) => print(answers)?,
                None => return Ok(()),
            },
            Err(_) if engine.due().is_some() => print(engine.stop())?,
            Err(_) => return Ok(()),
        }
    }
}

/// `None` at the end of standard input.
fn read_line() -> Result<Option<String>> {
    let mut line = Vec::new();
    let length = io::stdin().lock().take(MAX_LINE).read_until(b'\n', &mut line)?;
    ensure!((length as u64) < MAX_LINE, "a line of UCI may be at most 1 MiB long");
    Ok((length > 0).then(|| String::from_utf8_lossy(&line).into_owned()))
}
