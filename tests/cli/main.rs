//! Tests of the binary, as users run it.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

#[cfg(feature = "cuda")]
mod cuda;
mod failures;
mod identification;
mod networks;
mod reading;
mod remote;
mod selection;
mod server;
mod services;
mod stages;
mod support;
mod training;
