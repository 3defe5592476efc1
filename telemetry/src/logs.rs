use std::io::{self, IsTerminal, Write};

use tracing_subscriber::{EnvFilter, fmt::format::FmtSpan};

use crate::{printable, progress::BARS};

/// Starts logging. `CHESSPRINT_LOG` is a `tracing` filter; setting it also shows times, spans and
/// how long each span took.
pub fn init() {
    let builder = tracing_subscriber::fmt().with_writer(|| Line).with_ansi(false);
    match EnvFilter::try_from_env("CHESSPRINT_LOG") {
        Ok(filter) => builder.with_env_filter(filter).with_span_events(FmtSpan::CLOSE).init(),
        Err(_) => {
            let plain = builder.with_env_filter("warn,chessprint=info").with_target(false);
            if io::stderr().is_terminal() { plain.without_time().init() } else { plain.init() }
        }
    }
}

/// Takes one whole event at a time, and writes it as one line above the progress bars.
struct Line;

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = format!("{}\n", printable(text.trim_end()));
        // A closed standard error is no reason to stop working.
        let _ = BARS.suspend(|| io::stderr().write_all(line.as_bytes()));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
