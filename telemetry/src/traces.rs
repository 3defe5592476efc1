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

/// The name of the header.
pub const PARENT: &str = "traceparent";
/// The share of traces that are kept, unless `OTEL_TRACES_SAMPLER` says otherwise.
const SAMPLED: f64 = 0.05;
/// How long a process that is ending waits for the collector.
const LAST_FLUSH: Duration = Duration::from_secs(1);

/// Sends spans in batches from its own thread. When its queue is full, spans are dropped.
pub(crate) struct Exporter {
    provider: SdkTracerProvider,
    /// For OTLP over gRPC.
    _network: tokio::runtime::Runtime,
}

impl Exporter {
    /// `None` if no collector is named.
    pub fn start(service: &'static str) -> Result<Option<Self>, Box<dyn std::error::Error>> {
        let variable = |name: &str| env::var(format!("OTEL_{name}")).ok().filter(|text| !text.is_empty());
        let is_off = variable("SDK_DISABLED").is_some_and(|text| text.eq_ignore_ascii_case("true"))
            || variable("TRACES_EXPORTER").is_some_and(|text| text == "none");
        if is_off
            || variable("EXPORTER_OTLP_ENDPOINT").or(variable("EXPORTER_OTLP_TRACES_ENDPOINT")).is_none()
        {
            return Ok(None);
        }
        let network = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let exporter = {
            let _inside = network.enter();
            opentelemetry_otlp::SpanExporter::builder().build()?
        };
        let resource =
            Resource::builder().with_service_name(variable("SERVICE_NAME").unwrap_or(service.into()));
        let mut provider =
            SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter);
        if variable("TRACES_SAMPLER").is_none() {
            provider =
                provider.with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(SAMPLED))));
        }
        Ok(Some(Self { provider: provider.build(), _network: network }))
    }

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
        let _ = self.provider.shutdown_with_timeout(LAST_FLUSH);
    }
}

/// The current span as a parent for others; empty if nothing is traced.
pub fn current() -> String {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(PARENT).unwrap_or_default()
}

/// Makes a span that has not been entered a child of `parent`, if that is one.
pub fn under(parent: &str, span: Span) -> Span {
    if !parent.is_empty() {
        let headers = HashMap::from([(PARENT.to_owned(), parent.to_owned())]);
        // It fails only if nothing is traced.
        let _ =
            span.set_parent(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers));
    }
    span
}

pub(crate) fn current_id() -> Option<String> {
    Context::map_current(|context| {
        Some(context.span().span_context().clone())
            .filter(|span| span.is_valid())
            .map(|span| span.trace_id().to_string())
    })
}
