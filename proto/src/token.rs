//! The bearer token by which a run's services know each other.

use anyhow::{Result, anyhow};
use subtle::ConstantTimeEq;
use tonic::metadata::AsciiMetadataValue;

const MIN_LENGTH: usize = 16;

/// The secret that a run's services share, since a cluster's nodes are shared with strangers.
///
/// It has no `Debug` or `Display`, so that it cannot be logged by accident.
#[derive(Clone)]
pub struct Token {
    secret: String,
    /// The value of the `authorization` header.
    header: AsciiMetadataValue,
}

impl Token {
    /// A new token of 128 random bits.
    pub fn generate() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        let hex = format!("{:032x}", u128::from_le_bytes(bytes));
        Self::parse(&hex).ok_or_else(|| anyhow!("cannot make a token"))
    }

    /// `None` unless the text, without the space around it, is at least 16 printable ASCII characters.
    pub fn parse(text: &str) -> Option<Self> {
        let secret = text.trim();
        if secret.len() < MIN_LENGTH || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return None;
        }
        let mut header: AsciiMetadataValue = format!("Bearer {secret}").parse().ok()?;
        header.set_sensitive(true);
        Some(Self { secret: secret.into(), header })
    }

    /// Whether this is an `authorization` header with the token, in a time that does not depend on its content.
    pub(crate) fn matches(&self, header: &[u8]) -> bool {
        header.ct_eq(self.header.as_bytes()).into()
    }

    /// The `authorization` header that a client sends.
    pub(crate) fn header(&self) -> AsciiMetadataValue {
        self.header.clone()
    }

    /// The secret as text, for handing to another process.
    pub fn reveal(&self) -> &str {
        &self.secret
    }
}
