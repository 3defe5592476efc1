use anyhow::{Result, anyhow};
use chessprint_telemetry::traces;
use subtle::ConstantTimeEq;
use tonic::{Request, Status, metadata::AsciiMetadataValue, service::Interceptor};

use crate::VERSION;

const HEADER: &str = "authorization";
const VERSION_HEADER: &str = "chessprint-version";

/// The secret that a run's services share, since a cluster's nodes are shared with strangers.
///
/// It has no `Debug` or `Display`, so that it cannot be logged by accident.
#[derive(Clone)]
pub struct Token {
    secret: String,
    header: AsciiMetadataValue,
}

impl Token {
    /// 128 random bits.
    pub fn generate() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Self::parse(&format!("{:032x}", u128::from_le_bytes(bytes)))
            .ok_or_else(|| anyhow!("cannot make a token"))
    }

    /// `None` unless the text, without the space around it, is at least 16 printable ASCII characters.
    pub fn parse(text: &str) -> Option<Self> {
        let secret = Some(text.trim())
            .filter(|text| text.len() >= 16 && text.bytes().all(|byte| byte.is_ascii_graphic()))?;
        let mut header: AsciiMetadataValue = format!("Bearer {secret}").parse().ok()?;
        header.set_sensitive(true);
        Some(Self { secret: secret.into(), header })
    }

    /// Whether this is an `authorization` header with the token, in a time that does not depend on its content.
    pub(crate) fn matches(&self, header: &[u8]) -> bool {
        header.ct_eq(self.header.as_bytes()).into()
    }

    /// For handing to another process.
    pub fn reveal(&self) -> &str {
        &self.secret
    }
}

/// A client's interceptor, which adds its version, the token and the current span to each call.
#[derive(Clone)]
pub struct Present(pub Option<Token>);

impl Interceptor for Present {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(VERSION_HEADER, AsciiMetadataValue::from_static(VERSION));
        if let Some(parent) =
            Some(traces::current()).filter(|parent| !parent.is_empty()).and_then(|parent| parent.parse().ok())
        {
            request.metadata_mut().insert(traces::PARENT, parent);
        }
        if let Some(token) = &self.0 {
            request.metadata_mut().insert(HEADER, token.header.clone());
        }
        Ok(request)
    }
}

/// Makes `span` a child of the one in which the call was made.
pub fn traced<T>(request: &Request<T>, span: tracing::Span) -> tracing::Span {
    traces::under(
        request.metadata().get(traces::PARENT).and_then(|parent| parent.to_str().ok()).unwrap_or(""),
        span,
    )
}

/// A server's interceptor, which refuses calls without the token, and those that name another version.
#[derive(Clone)]
pub struct Check(pub Option<Token>);

impl Interceptor for Check {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let given = request.metadata().get(HEADER).map_or(&[][..], |header| header.as_bytes());
        if self.0.as_ref().is_some_and(|token| !token.matches(given)) {
            return Err(Status::unauthenticated("the token is missing or wrong"));
        }
        match request.metadata().get(VERSION_HEADER) {
            Some(theirs) if theirs != VERSION => Err(Status::failed_precondition(format!(
                "it runs chessprint {VERSION}, and the caller {theirs:?}"
            ))),
            _ => Ok(request),
        }
    }
}
