//! Spans over OTLP, and the `traceparent` by which a trace goes from one process to the next.

use std::{collections::HashMap, env, time::Duration};

use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{Sampler, SdkTracerProvider},
};
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, Registry, filter::Targets};

/// The header that names a span's parent, in the W3C's Trace Context format.
pub const PARENT: &str = "traceparent";
/// The fraction of traces that are kept, unless `OTEL_TRACES_SAMPLER` says otherwise.
const SAMPLE_RATIO: f64 = 0.05;
/// How long a process that is ending waits for the collector.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Sends spans in batches from its own thread. When its queue is full, spans are dropped.
pub(crate) struct Exporter {
    provider: SdkTracerProvider,
    /// For OTLP over gRPC.
    _runtime: tokio::runtime::Runtime,
}

impl Exporter {
    /// `None` if no collector is named.
    pub fn start(service: &'static str) -> Result<Option<Self>, Box<dyn std::error::Error>> {
        if !is_enabled() {
            return Ok(None);
        }
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let exporter = {
            let _entered = runtime.enter();
            opentelemetry_otlp::SpanExporter::builder().build()?
        };
        let service_name = variable("OTEL_SERVICE_NAME").unwrap_or(service.into());
        let resource = Resource::builder().with_service_name(service_name).build();
        let mut builder = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter);
        if variable("OTEL_TRACES_SAMPLER").is_none() {
            let root_sampler = Sampler::TraceIdRatioBased(SAMPLE_RATIO);
            builder = builder.with_sampler(Sampler::ParentBased(Box::new(root_sampler)));
        }
        Ok(Some(Self { provider: builder.build(), _runtime: runtime }))
    }

    /// The layer that hands this program's spans, and no library's, to the exporter.
    pub fn layer(&self) -> impl Layer<Registry> + use<> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.provider.tracer("chessprint"));
        layer
            .with_location(false)
            .with_tracked_inactivity(false)
            .with_filter(Targets::new().with_target("chessprint", Level::TRACE))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.provider.shutdown_with_timeout(SHUTDOWN_TIMEOUT);
    }
}

/// Whether the standard variables name a collector, and do not turn tracing off.
fn is_enabled() -> bool {
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|text| text.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|text| text == "none");
    let has_collector = variable("OTEL_EXPORTER_OTLP_ENDPOINT").is_some()
        || variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some();
    has_collector && !is_off
}

/// An environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|text| !text.is_empty())
}

/// The `traceparent` that makes other spans children of the current one; empty if nothing is traced.
pub fn current() -> String {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(PARENT).unwrap_or_default()
}

/// Makes a span that has not been entered a child of the `traceparent` in `parent`, unless that is empty.
pub fn under(parent: &str, span: Span) -> Span {
    if !parent.is_empty() {
        let headers = HashMap::from([(PARENT.to_owned(), parent.to_owned())]);
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        // It fails only if nothing is traced.
        let _ = span.set_parent(context);
    }
    span
}

/// The id of the trace that this thread is in, for log lines.
pub(crate) fn current_trace_id() -> Option<String> {
    let span = Context::map_current(|context| context.span().span_context().clone());
    span.is_valid().then(|| span.trace_id().to_string())
}
