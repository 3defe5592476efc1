use std::{
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

use indicatif::{HumanBytes, HumanDuration, MultiProgress, ProgressBar, ProgressState, ProgressStyle};

pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// How often a line is logged where there is no terminal to draw on.
const PERIOD: Duration = Duration::from_secs(10);

/// What a [`Progress`] counts.
#[derive(Clone, Copy)]
pub enum Unit {
    /// Shown as KiB, MiB and so on.
    Bytes,
    /// Things with this name, in the plural.
    Items(&'static str),
}

/// A bar with rate and time left on a terminal, and a periodic log line elsewhere.
pub struct Progress {
    bar: ProgressBar,
    unit: Unit,
    last_line: Mutex<Instant>,
}

impl Progress {
    /// Starts at `done` of `total`. A total of 0 is unknown.
    pub fn new(title: &'static str, unit: Unit, done: u64, total: u64) -> Self {
        let figures = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = out.write_str(&figures(unit, state.pos(), total, state.per_sec(), state.eta()));
        };
        let style = ProgressStyle::with_template("{prefix:>8} [{bar:24}] {figures}{wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .with_key("figures", figures)
            .progress_chars("=> ");
        let bar = BARS.add(ProgressBar::new(total).with_style(style).with_prefix(title).with_position(done));
        bar.reset_eta();
        Self { bar, unit, last_line: Mutex::new(Instant::now()) }
    }

    /// Sets the text after the figures.
    pub fn note(&self, text: String) {
        self.bar.set_message(format!(", {text}"));
    }

    /// Counts `amount` more as done.
    pub fn advance(&self, amount: u64) {
        let bar = &self.bar;
        bar.inc(amount);
        if let Ok(mut last_line) = self.last_line.try_lock()
            && last_line.elapsed() >= PERIOD
            && bar.is_hidden()
        {
            *last_line = Instant::now();
            let figures =
                figures(self.unit, bar.position(), bar.length().unwrap_or(0), bar.per_sec(), bar.eta());
            tracing::info!("{}: {figures}{}", bar.prefix(), bar.message());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}

fn figures(unit: Unit, done: u64, total: u64, rate: f64, left: Duration) -> String {
    let (done, whole, rate) = match unit {
        Unit::Bytes => {
            (HumanBytes(done).to_string(), HumanBytes(total).to_string(), HumanBytes(rate as u64).to_string())
        }
        Unit::Items(name) => (done.to_string(), format!("{total} {name}"), format!("{rate:.1}")),
    };
    if total == 0 {
        format!("{done}, {rate}/s")
    } else {
        format!("{done} of {whole}, {rate}/s, {} left", HumanDuration(left))
    }
}
