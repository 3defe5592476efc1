//! The metadata of every gRPC call: the caller's version, its token and its trace.

use chessprint_telemetry::traces;
use tonic::{Code, Request, Status, metadata::AsciiMetadataValue, service::Interceptor};

use crate::{Token, VERSION};

const TOKEN_HEADER: &str = "authorization";
const VERSION_HEADER: &str = "chessprint-version";

/// Adds this program's version, the token and the current span to each call.
#[derive(Clone)]
pub struct ClientInterceptor {
    pub(crate) token: Option<Token>,
}

impl Interceptor for ClientInterceptor {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let metadata = request.metadata_mut();
        metadata.insert(VERSION_HEADER, AsciiMetadataValue::from_static(VERSION));
        let parent = traces::current();
        if !parent.is_empty()
            && let Ok(parent) = parent.parse()
        {
            metadata.insert(traces::PARENT, parent);
        }
        if let Some(token) = &self.token {
            metadata.insert(TOKEN_HEADER, token.header());
        }
        Ok(request)
    }
}

/// Refuses calls without the token, and those that name another version.
#[derive(Clone)]
pub(crate) struct ServerInterceptor {
    pub token: Option<Token>,
}

impl Interceptor for ServerInterceptor {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let given =
            request.metadata().get(TOKEN_HEADER).map(AsciiMetadataValue::as_bytes).unwrap_or_default();
        if let Some(token) = &self.token
            && !token.matches(given)
        {
            return Err(Status::unauthenticated("the token is missing or wrong"));
        }
        if let Some(theirs) = request.metadata().get(VERSION_HEADER)
            && theirs != VERSION
        {
            let message = format!("it runs chessprint {VERSION}, and the caller {theirs:?}");
            return Err(Status::failed_precondition(message));
        }
        Ok(request)
    }
}

/// Whether a call was refused for its token.
pub fn is_wrong_token(status: &Status) -> bool {
    status.code() == Code::Unauthenticated
}

/// Makes `span` a child of the one in which the call was made.
pub fn traced<T>(request: &Request<T>, span: tracing::Span) -> tracing::Span {
    let parent = request.metadata().get(traces::PARENT).and_then(|parent| parent.to_str().ok());
    traces::under(parent.unwrap_or(""), span)
}
