use std::{
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

use indicatif::{
    HumanBytes, HumanDuration, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle,
};

use crate::{Cancelled, Monitor, ProgressReport};

/// Hidden until [`init`](crate::init) is called, which only the command line does.
pub(crate) static BARS: LazyLock<MultiProgress> =
    LazyLock::new(|| MultiProgress::with_draw_target(ProgressDrawTarget::hidden()));

/// How often a line is logged where no bar is drawn.
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// For a service, whose jobs are too many and too short for bars.
pub fn hide_progress_bars() {
    BARS.set_draw_target(ProgressDrawTarget::hidden());
}

/// What a [`Progress`] counts.
#[derive(Clone, Copy)]
pub enum Unit {
    /// Shown as KiB, MiB and so on.
    Bytes,
    /// Things with this name, in the plural.
    Items(&'static str),
}

/// One stage of a job: a bar on a terminal, a periodic log line elsewhere, and reports to the job's [`Monitor`].
pub struct Progress {
    bar: ProgressBar,
    stage: &'static str,
    unit: Unit,
    total: u64,
    monitor: Monitor,
    last_logged: Mutex<Instant>,
}

impl Progress {
    /// Starts at `done` of `total`. A total of 0 is unknown.
    pub fn new(stage: &'static str, unit: Unit, done: u64, total: u64) -> Self {
        let write_figures = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = out.write_str(&figures(unit, state.pos(), total, state.per_sec(), state.eta()));
        };
        let style = ProgressStyle::with_template("{prefix:>8} [{bar:24}] {figures}{wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .with_key("figures", write_figures)
            .progress_chars("=> ");
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden());
        let bar = BARS.add(bar.with_style(style).with_prefix(stage).with_position(done));
        // The tick shows the estimator the starting position, so that it is not taken for a burst of work.
        bar.tick();
        bar.reset_eta();
        Self { bar, stage, unit, total, monitor: Monitor::current(), last_logged: Mutex::new(Instant::now()) }
    }

    /// Sets the text after the figures.
    pub fn note(&self, text: String) {
        self.bar.set_message(format!(", {text}"));
    }

    /// Counts `amount` more as done, and fails if the job has been cancelled.
    pub fn advance(&self, amount: u64) -> Result<(), Cancelled> {
        self.add(amount);
        self.check()
    }

    /// Counts `amount` more as done, in a place where the job cannot stop.
    pub fn add(&self, amount: u64) {
        self.bar.inc(amount);
        if let Some(on_progress) = &self.monitor.on_progress {
            on_progress(self.report());
        }
        if let Ok(mut last_logged) = self.last_logged.try_lock()
            && last_logged.elapsed() >= LOG_PERIOD
            && self.bar.is_hidden()
        {
            *last_logged = Instant::now();
            let figures =
                figures(self.unit, self.bar.position(), self.total, self.bar.per_sec(), self.bar.eta());
            tracing::info!("{}: {figures}{}", self.stage, self.bar.message());
        }
    }

    /// Fails if the job has been cancelled.
    pub fn check(&self) -> Result<(), Cancelled> {
        self.monitor.check()
    }

    fn report(&self) -> ProgressReport {
        let unit = match self.unit {
            Unit::Bytes => "bytes",
            Unit::Items(name) => name,
        };
        let total = (self.total > 0).then_some(self.total);
        ProgressReport { stage: self.stage, unit, done: self.bar.position(), total }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}

/// Such as `12 of 600 steps, 3.5/s, 3 minutes left`.
fn figures(unit: Unit, done: u64, total: u64, rate: f64, left: Duration) -> String {
    let left = HumanDuration(left);
    match (unit, total) {
        (Unit::Bytes, 0) => format!("{}, {}/s", HumanBytes(done), HumanBytes(rate as u64)),
        (Unit::Bytes, _) => {
            format!(
                "{} of {}, {}/s, {left} left",
                HumanBytes(done),
                HumanBytes(total),
                HumanBytes(rate as u64)
            )
        }
        (Unit::Items(_), 0) => format!("{done}, {rate:.1}/s"),
        (Unit::Items(name), _) => format!("{done} of {total} {name}, {rate:.1}/s, {left} left"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_done_before_the_start_is_not_in_the_rate() {
        let progress = Progress::new("train", Unit::Items("steps"), 1_000_000, 2_000_000);
        std::thread::sleep(Duration::from_millis(10));
        progress.add(1);
        progress.bar.tick();
        // One step in at least 10 ms, however slow the machine.
        assert!(progress.bar.per_sec() < 200.0, "{}", progress.bar.per_sec());
    }
}
