//! Log lines on standard error, as text or as JSON.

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

/// The filter if `CHESSPRINT_LOG` gives none.
const DEFAULT_FILTER: &str = "warn,chessprint=info";

/// The process's logging and tracing. Dropping it sends the last spans.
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
    let user_filter = EnvFilter::try_from_env("CHESSPRINT_LOG").ok();
    let logs = log_layer(is_json, user_filter);

    let started = Exporter::start(service);
    let exporter = started.as_ref().ok().and_then(Option::as_ref);
    tracing_subscriber::registry().with(exporter.map(Exporter::layer)).with(logs).init();
    // Only now can a failure be logged.
    if let Err(error) = &started {
        tracing::warn!("no traces will be sent: {error}");
    }
    Telemetry { is_json, _exporter: started.ok().flatten() }
}

/// The layer that writes events to standard error.
fn log_layer<S>(is_json: bool, user_filter: Option<EnvFilter>) -> impl Layer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let layer = tracing_subscriber::fmt::layer().with_ansi(false);
    let layer = if is_json {
        layer.with_writer(io::stderr).log_internal_errors(false).event_format(JsonFormat).boxed()
    } else if user_filter.is_some() {
        layer.with_writer(|| LineWriter).with_span_events(FmtSpan::CLOSE).boxed()
    } else if io::stderr().is_terminal() {
        layer.with_writer(|| LineWriter).with_target(false).without_time().boxed()
    } else {
        layer.with_writer(|| LineWriter).with_target(false).boxed()
    };
    layer.with_filter(user_filter.unwrap_or_else(|| EnvFilter::new(DEFAULT_FILTER)))
}

impl Telemetry {
    /// Writes why the process ends, as one line that no filter hides.
    pub fn log_exit(&self, label: &str, text: &str) {
        let line = if self.is_json {
            Value::Object(json_line(&label.to_uppercase(), text)).to_string()
        } else {
            format!("{label}: {}", printable(text))
        };
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

/// The fields that every line of JSON starts with.
fn json_line(level: &str, message: &str) -> Map<String, Value> {
    let mut time = String::new();
    let _ = SystemTime.format_time(&mut Writer::new(&mut time));
    let mut line = Map::new();
    line.insert("time".into(), time.into());
    line.insert("level".into(), level.into());
    line.insert("message".into(), message.into());
    if let Some(trace_id) = traces::current_trace_id() {
        line.insert("trace_id".into(), trace_id.into());
    }
    line
}

/// Formats each event as one JSON object on one line.
struct JsonFormat;

impl<S, N> FormatEvent<S, N> for JsonFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        // The message is one of the event's fields, and replaces this empty one.
        let mut line = json_line(event.metadata().level().as_str(), "");
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            line.insert(field.name().into(), format!("{value:?}").into());
        });
        writeln!(writer, "{}", Value::Object(line))
    }
}

/// Takes one whole event at a time, and writes it as one line above the progress bars.
struct LineWriter;

impl Write for LineWriter {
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
