use std::{
    fmt,
    io::{self, IsTerminal, Write},
};

use indicatif::ProgressDrawTarget;
use serde_json::{Map, Value};
use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{
    EnvFilter, Layer,
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::{FmtSpan, Writer},
        time::{FormatTime, SystemTime},
    },
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use crate::{
    printable,
    progress::BARS,
    traces::{self, Exporter},
};

/// Dropping it sends the last spans.
pub struct Telemetry {
    is_json: bool,
    _exporter: Option<Exporter>,
}

/// Starts logging and progress bars, and tracing as `service` if the `OTEL_*` variables name a collector.
///
/// `CHESSPRINT_LOG` is a `tracing` filter; setting it also shows spans and how long each took.
/// `CHESSPRINT_LOG_FORMAT=json` makes each line an object.
pub fn init(service: &'static str) -> Telemetry {
    BARS.set_draw_target(ProgressDrawTarget::stderr());
    let is_json =
        std::env::var("CHESSPRINT_LOG_FORMAT").is_ok_and(|format| format.eq_ignore_ascii_case("json"));
    let (lines, filter) =
        (tracing_subscriber::fmt::layer().with_ansi(false), EnvFilter::try_from_env("CHESSPRINT_LOG").ok());
    let lines = match (is_json, &filter) {
        (true, _) => lines.with_writer(io::stderr).log_internal_errors(false).event_format(Json).boxed(),
        (_, Some(_)) => lines.with_writer(|| Line).with_span_events(FmtSpan::CLOSE).boxed(),
        _ if io::stderr().is_terminal() => {
            lines.with_writer(|| Line).with_target(false).without_time().boxed()
        }
        _ => lines.with_writer(|| Line).with_target(false).boxed(),
    };
    let filter = filter.unwrap_or_else(|| EnvFilter::new("warn,chessprint=info"));
    let (exporter, fault) =
        Exporter::start(service).map_or_else(|fault| (None, Some(fault)), |exporter| (exporter, None));
    tracing_subscriber::registry()
        .with(exporter.as_ref().map(Exporter::layer))
        .with(lines.with_filter(filter))
        .init();
    if let Some(fault) = fault {
        tracing::warn!("no traces will be sent: {fault}");
    }
    Telemetry { is_json, _exporter: exporter }
}

impl Telemetry {
    /// Writes why the process ends, as one line that no filter hides.
    pub fn last_word(&self, label: &str, text: &str) {
        let line = match self.is_json {
            true => Value::Object(json_line(&label.to_uppercase(), text)).to_string(),
            false => format!("{label}: {}", printable(text)),
        };
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

struct Json;

fn json_line(level: &str, message: &str) -> Map<String, Value> {
    let mut time = String::new();
    let _ = SystemTime.format_time(&mut Writer::new(&mut time));
    let fields = [("time", time), ("level", level.into()), ("message", message.into())].into_iter();
    fields
        .chain(traces::current_id().map(|id| ("trace_id", id)))
        .map(|(key, text)| (key.into(), text.into()))
        .collect()
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Json
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = json_line(event.metadata().level().as_str(), "");
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            drop(line.insert(field.name().into(), format!("{value:?}").into()))
        });
        writeln!(writer, "{}", Value::Object(line))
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
