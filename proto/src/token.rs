use anyhow::{Result, anyhow};
use subtle::ConstantTimeEq;
use tonic::{Request, Status, metadata::AsciiMetadataValue, service::Interceptor};

const HEADER: &str = "authorization";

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

    /// For handing to another process.
    pub fn reveal(&self) -> &str {
        &self.secret
    }
}

/// A client's interceptor, which adds the token to each call.
#[derive(Clone)]
pub struct Present(pub Token);

impl Interceptor for Present {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(HEADER, self.0.header.clone());
        Ok(request)
    }
}

/// A server's interceptor, which refuses calls without the token.
#[derive(Clone)]
pub struct Check(pub Token);

impl Interceptor for Check {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let given = request.metadata().get(HEADER).map_or(&[][..], |header| header.as_bytes());
        let matches = bool::from(given.ct_eq(self.0.header.as_bytes()));
        if matches { Ok(request) } else { Err(Status::unauthenticated("the token is missing or wrong")) }
    }
}
